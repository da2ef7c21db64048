"""A suite's page: the verdict across tracks, and a picture of where the idea helps and harms."""

import functools
from collections.abc import Container, Iterator
from importlib import resources

from markupsafe import Markup

from bench.core.text import link_to, p_text, percent, shortened
from bench.report.fields import number_at, scores_at
from bench.report.files import PAGE
from bench.report.render.page import axes, markup
from bench.report.render.page.chart import Dot, Label, Line, Mark, chart, upright
from bench.report.render.page.markup import Content, figure, legend, section, table, tag
from bench.workflows.suite import words
from bench.workflows.suite.words import SuiteView

TONES = {"helps": "good", "harms": "bad", "neutral": "ink", "invalid": "bad", "failed": "bad"}

_LONGEST_LABEL = 18
_ROW_PIXELS = 34


def as_document(view: SuiteView, linked: Container[str]) -> str:
    """`linked` holds the tracks that have a saved page to point to."""
    return str(markup.document(f"{view.title}: {view.verdict}", _sections(view, linked)))


def as_fragment(view: SuiteView) -> str:
    return str(markup.fragment(_sections(view, linked=())))


@functools.cache
def styles(package: str) -> Markup:
    """A package's additions to the report's style sheet."""
    return tag("style", Markup(resources.files(package).joinpath("style.css").read_text(encoding="utf-8")))


def pill(verdict: str, text: str) -> Markup:
    return tag(f"span.pill.{TONES.get(verdict, 'muted')}", text)


def _sections(view: SuiteView, linked: Container[str]) -> list[Content]:
    header, *rows = words.track_table(view)
    cells = [
        [
            tag("a", track, href=link_to(track, PAGE)) if track in linked else track,
            pill(str(view.tracks[track].get("practical_verdict")), verdict),
            *figures,
        ]
        for track, verdict, *figures in rows
    ]
    scores = words.score_table(view)
    return [
        styles(__package__),
        _verdict(view),
        section("Where it helps and harms", _picture(view)),
        section("Tracks", tag("div.tight", table([header, *cells]), table(scores) if scores[1:] else None)),
        section("Warnings", _warnings(view)),
        section("Method and limits", tag("ul", (tag("li", sentence) for sentence in words.method(view)))),
        section("Repeat it", tag("pre", words.how_to_run(view))),
    ]


def _verdict(view: SuiteView) -> Markup:
    lines = [(label, text, "bad" * (label == "Failed on")) for label, text in words.findings(view)]
    lines += [("In doubt", text, "warn") for text in words.brief_notices(view, view.doubts)]
    if others := dict.fromkeys(str(warning.get("code")) for warning in view.other_warnings):
        lines.append(("Warnings", f"{', '.join(others)}; see below.", "warn"))
    tiles = [
        (percent(number_at(view.aggregate, "gain")), "mean gain over the baselines"),
        (p_text(number_at(view.aggregate, "p_value")), "p, two-sided"),
        (f"{len(view.tracks_that('helps'))} of {len(view.tracks)}", "tracks won, after Holm"),
        (f"{len(view.tracks_that('harms'))} of {len(view.tracks)}", "tracks lost, after Holm"),
    ]
    badge = tag(f"span.badge.{TONES.get(view.verdict, 'warn')}", view.verdict)
    return tag(
        "header",
        tag("p.setup", badge, tag("span", words.setup(view))),
        tag("h1", words.headline(view)),
        tag("div.tiles", (tag("div", tag("b", value), tag("span", meaning)) for value, meaning in tiles))
        if scores_at(view.aggregate)
        else None,
        tag("dl", ([tag(f"dt.{tone}", label), tag("dd", text)] for label, text, tone in lines)),
    )


def _picture(view: SuiteView) -> Markup:
    if not scores_at(view.aggregate):
        return Markup()
    names = [shortened(track, _LONGEST_LABEL) for track in view.tracks]
    y = axes.rows([*names, "", "mean"])
    drawn = [scores_at(entry, "per_seed_gains") for entry in view.tracks.values()]
    x = axes.fitted([0, *(100 * gain for gains in drawn for gain in gains)], "gain over the baseline, in %")
    marks: list[Mark] = [upright(0, y, "rule")]
    for row, (entry, gains) in enumerate(zip(view.tracks.values(), drawn, strict=True)):
        verdict = str(entry.get("practical_verdict"))
        if not gains:
            marks.append(Label(x.start, row, f"{verdict}: no scores"))
        marks += _estimate(row, verdict, gains, number_at(entry, "gain"), scores_at(entry, "gain_ci95"))
    mean, ends = number_at(view.aggregate, "gain"), scores_at(view.aggregate, "ci95")
    marks += _estimate(len(names) + 1, view.verdict, scores_at(view.aggregate), mean, ends)
    shown = {view.verdict, *(str(entry.get("practical_verdict")) for entry in view.tracks.values())}
    kinds = [kind for kind in ("helps", "harms", "neutral", "inconclusive") if kind in shown]
    return figure(
        "The gain on each track",
        [
            legend((TONES.get(kind, "muted"), kind) for kind in kinds),
            chart(x, y, marks, "Each track's gain, and their mean", _ROW_PIXELS * (len(names) + 2)),
        ],
        "Right of the line, the idea is better. Small dots are seeds, and the bar is the 95% interval of "
        "their mean. A track's colour is its verdict after Holm's correction.",
    )


def _estimate(
    row: int, verdict: str, gains: list[float], mean: float | None, ends: list[float]
) -> Iterator[Mark]:
    tone = TONES.get(verdict, "muted")
    yield from (Dot(100 * gain, row + 0.27, f"{tone}.faint", percent(gain), 2.5) for gain in gains)
    if ends:
        yield Line([100 * ends[0], 100 * ends[-1]], [row, row], f"{tone}.interval")
    if mean is not None:
        yield Dot(100 * mean, row, tone, f"{verdict}: {words.gain_of(mean, ends)}", 5.5)


def _warnings(view: SuiteView) -> Content:
    notes = [
        tag(
            "p.warning",
            tag("code", str(warning.get("code"))),
            tag("span.pill.warn", "casts doubt on the win") if warning in view.doubts else None,
            tag("span.message", words.notice(view, warning)),
        )
        for warning in (*view.doubts, *view.other_warnings)
    ]
    return notes or (tag("p", "No warnings.") if scores_at(view.aggregate) else None)
