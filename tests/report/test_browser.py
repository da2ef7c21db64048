"""The page in a real browser."""

import shutil

import pytest

from tests.report.support import HOSTILE, KINDS, named
from tests.support import a_win

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
# Tick labels that leave the window, run into each other, or are too small to read.
BAD_LABELS = """[...document.querySelectorAll('.pb-plot > svg')].flatMap(chart => {
    const boxes = [...chart.querySelectorAll(':scope > text')].map(t => [t, t.getBoundingClientRect()]);
    const meet = (a, b) => a.left < b.right && b.left < a.right && Math.abs(a.top - b.top) < a.height - 2;
    return boxes.filter(([, box], place) => box.left < 0 || box.right > innerWidth || box.height < 11
        || boxes.slice(0, place).some(([, other]) => meet(box, other))).map(([t]) => t.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=CHROMIUM)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    opened = browser.new_page(offline=True)
    yield opened
    opened.close()


@pytest.mark.slow
def test_every_kind_of_report_fits_a_desktop_and_a_phone_and_fetches_nothing(page, tmp_path):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))  # bad SVG, or a blocked fetch
    addresses = [(make().save(tmp_path / kind) / "report.html").as_uri() for kind, make in KINDS.items()]
    for kind, address in zip(KINDS, addresses, strict=True):
        page.goto(address)
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert (kind, width, page.evaluate(OVERFLOW), page.evaluate(BAD_LABELS)) == (kind, width, 0, [])
    assert (requests, complaints) == (addresses, [])


def test_names_stay_text_in_a_notebook_where_no_policy_guards_them(page):
    page.set_content(named(HOSTILE)._repr_html_())
    assert page.evaluate("[window.ran, document.querySelectorAll('script, img').length]") == [None, 0]
    shown = page.inner_text("body")
    for place in (
        "idea",
        "baseline",
        "ablation",
        "track",
        "metric",
        "signature",
        "column",
        "claim",
        "command",
    ):
        assert f"{place} {HOSTILE}" in shown


def test_no_line_ends_inside_a_number_with_an_exponent(page):
    page.set_content(named("1.23e-4 " * 60)._repr_html_())
    pieces = """() => {
        const counts = [], walker = document.createTreeWalker(document.querySelector('dl'), 4);
        while (walker.nextNode()) for (const found of walker.currentNode.data.matchAll(/1.23e-4/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, found.index);
            range.setEnd(walker.currentNode, found.index + 7);
            counts.push(range.getClientRects().length);
        }
        return counts;
    }"""
    for width in range(340, 400, 12):
        page.set_viewport_size({"width": width, "height": 800})
        assert set(page.evaluate(pieces)) == {1}


def test_the_page_leaves_a_notebook_s_own_looks_alone(page):
    cell = """<div id="cell"><h1>a</h1><h2>b</h2><p>c</p><table><tr><td>d</td></tr></table><pre>e</pre>
        <svg><circle r="3"/><path d="M0 0L1 1"/><text>f</text></svg></div>"""
    looks = """[document.body, ...document.querySelectorAll('#cell *')].map(element => {
        const style = getComputedStyle(element);
        const keys = [...style].filter(key => !/^height|block-size|origin/.test(key));
        return keys.map(key => style.getPropertyValue(key)).join();
    })"""
    page.set_content(cell)
    before = page.evaluate(looks)
    page.set_content(cell + a_win()._repr_html_())
    assert page.evaluate(looks) == before


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_the_page_follows_the_reader_s_colour_scheme(page, scheme, is_dark):
    page.emulate_media(color_scheme=scheme)
    page.set_content(a_win()._repr_html_())
    red = "key => parseInt(getComputedStyle(document.querySelector('.pb-report'))[key].slice(4))"
    paper, ink = (page.evaluate(red, key) for key in ("backgroundColor", "color"))
    assert (ink - paper if is_dark else paper - ink) > 180


def test_a_seed_s_dot_lies_at_its_score_on_the_drawn_axis(page):
    report = KINDS["negative"]()
    page.set_content(report._repr_html_())
    centres = """query => [...document.querySelector('.pb-plot').querySelectorAll(query)].map(element => {
        const box = element.getBoundingClientRect();
        return [element.textContent, box.left + box.width / 2];
    })"""
    (first, left), *_, (last, right) = page.evaluate(centres, "text[text-anchor=middle]")
    low, high = (float(label.replace(",", "")) for label in (first, last))
    dots = page.evaluate(centres, "circle.pb-baseline")[:8]
    read_off = [low + (x - left) / (right - left) * (high - low) for _, x in dots]
    assert read_off == pytest.approx(report.to_dict()["baseline"]["per_seed"], abs=5e-4)
