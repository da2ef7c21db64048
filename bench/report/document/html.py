"""Writes a document as one web page, with no script and nothing to fetch.

A plain string is always escaped, so only `Markup` can add structure to a page. In a chart, marks are placed
in percent and text is sized in pixels, so that it fills any width and stays legible.
"""

import functools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import TypeAlias

from markupsafe import Markup, escape

from bench.core.text import plain
from bench.report.document.blocks import (
    TONES,
    Block,
    Bullets,
    Cell,
    Code,
    Detail,
    Document,
    Figure,
    Figures,
    Header,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    labelled_once,
    text_of,
)
from bench.report.document.charts import Axis, Band, Bar, Chart, Label, Line, Mark, titled, upright
from bench.report.document.markdown import link_to

Content: TypeAlias = "str | Iterable[Content] | None"

# Should any text ever get past escaping, the browser still runs nothing and fetches nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
# Browsers take the minus of 1e-4 for a hyphen, and end a line after it.
_WITH_EXPONENT = re.compile(r"([+-]?\b\d+(?:\.\d+)?e[+-]\d+\b)")
_RUNNING_TEXT = ("p", "dd", "li", "td", "span", "b")
_LETTER_PIXELS = 7


def write(document: Document) -> str:
    page = Markup(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" content="{}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">{}</head>\n'
        '<body style="margin:0;display:grid;min-height:100vh">{}</body></html>\n'
    )
    return str(page.format(_POLICY, _tag("title", document.title), Markup(fragment(document))))


def fragment(document: Document) -> str:
    """The document as one element for a notebook. Its styles apply inside that element alone."""
    # The last two classes keep MathJax from typesetting a name that has dollar signs.
    frame = Markup('<div class="pb-report tex2jax_ignore mathjax_ignore"><style>{}</style>{}</div>')
    return str(frame.format(_styles(), _tag("div.page", _blocks(document.blocks))))


def _tag(name: str, *children: Content, **attributes: object) -> Markup:
    """`_tag("p.note.wide", "text", aria_label="x")` is `<p class="note wide" aria-label="x">text</p>`."""
    element, *classes = name.split(".")
    # A prefix, so that the styles of a notebook around the page do not catch these classes.
    attributes = {"class": " ".join(f"pb-{each}" for each in classes if each) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{escape(plain(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    body = _joined(map(_unbroken, children) if element in _RUNNING_TEXT else children)
    return Markup(f"<{element}{written}>{body}</{element}>")


def _unbroken(content: Content) -> Content:
    if isinstance(content, Markup) or not isinstance(content, str):
        return content
    parts = _WITH_EXPONENT.split(content)
    return [_tag("span.whole", escape(part)) if at % 2 else part for at, part in enumerate(parts)]


def _joined(content: Content) -> Markup:
    if content is None or isinstance(content, Markup):
        return content or Markup()
    return escape(plain(content)) if isinstance(content, str) else Markup().join(map(_joined, content))


@functools.cache
def _styles() -> Markup:
    return Markup(resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8"))


def _blocks(blocks: Iterable[Block]) -> Markup:
    return _joined(map(_block, blocks))


def _block(block: Block) -> Content:
    match block:
        case Header():
            return _header(block)
        case Section(title, blocks, folded) if body := _blocks(blocks):
            return (
                _tag("details", _tag("summary", title), body)
                if folded
                else _tag("section", _tag("h2", title), body)
            )
        case Detail(blocks):
            return _blocks(blocks)
        case Paragraph(text, tone) if text:
            return _tag(f"p.text.{tone}", text)
        case Code():
            return _tag("pre", Markup("\n").join(block.lines))
        case Bullets(items) if rows := [item for item in items if isinstance(item, Row)]:
            return _tag(
                "dl",
                ([_tag(f"dt.{row.tone}", row.label), _tag("dd", row.text)] for row in labelled_once(rows)),
            )
        case Bullets(items) if items:
            return _tag("ul", (_tag("li", str(item)) for item in items))
        case Table(rows, caption) if len(rows) > 1:
            return [_table(block), caption and _tag("p.note", caption)]
        case Figures(figures, legend, note) if drawn := _joined(map(_figure, filter(None, figures))):
            keys = _joined(_tag("span", _tag(f"i.{style}"), text) for style, text in legend)
            return [
                keys and _tag("p.legend", keys),
                _tag("div.columns", drawn),
                note and _tag("p.note", note),
            ]
    return None


def _header(header: Header) -> Markup:
    badge = header.verdict and _tag(f"span.badge.{TONES.get(header.verdict, 'warn')}", header.verdict)
    tiles = _joined(_tag("div", _tag("b", value), _tag("span", meaning)) for value, meaning in header.tiles)
    return _tag(
        "header",
        _tag("p.setup", badge, _tag("span", header.subtitle)),
        _tag("h1", header.headline),
        tiles and _tag("div.tiles", tiles),
    )


def _table(table: Table) -> Markup:
    """A table, which scrolls by itself if it is wider than the page."""
    header, *body = table.rows
    titles = (_breakable(title) if table.matrix else title for title in map(text_of, header))
    head = _tag("tr", (_tag("th", title, scope="col") for title in titles))
    rows = (_tag("tr", _matrix_row(row) if table.matrix else map(_cell, row)) for row in body)
    grid = _tag("table", _tag("thead", head), _tag("tbody", rows))
    return _tag("div.scroll.matrix" if table.matrix else "div.scroll", grid, tabindex=0)


def _cell(cell: Cell) -> Markup:
    if isinstance(cell, str):
        return _tag("td", cell.replace(" ± ", "\xa0±\xa0"))
    return _tag("td", _tag(f"span.toned.{cell.tone}", _linked(cell)), title=cell.tooltip or None)


def _matrix_row(row: Sequence[Cell]) -> Iterator[Markup]:
    yield _tag("th", _breakable(text_of(row[0])), scope="row")
    for cell in row[1:]:
        if isinstance(cell, Span):
            yield _tag(
                f"td.{cell.tone}", _linked(cell), style=f"--shade:{cell.shade:.0%}", title=cell.tooltip
            )
        else:
            yield _cell(cell)


def _linked(span: Span) -> Content:
    return span.text if span.link is None else _tag("a", span.text, href=link_to(span.link, "report.html"))


def _breakable(name: str) -> Content:
    """A name that may wrap after an underscore."""
    *parts, last = name.split("_")
    return [*([f"{part}_", Markup("<wbr>")] for part in parts), last]


def _figure(figure: Figure) -> Markup:
    drawing, badge = figure.drawing, figure.badge
    drawn = _chart(drawing) if isinstance(drawing, Chart) else _bars(drawing)
    # An axis with a title says so there.
    is_log = isinstance(drawing, Chart) and any(
        axis.log and not axis.title for axis in (drawing.x, drawing.y)
    )
    caption = [
        figure.title,
        _tag(f"span.{badge.tone}", badge.text) if badge else None,
        _tag("small", "log scale" * is_log),
    ]
    return drawn and _tag(
        "figure", _tag("figcaption", caption), drawn, figure.note and _tag("p.note", figure.note)
    )


def _bars(bars: Sequence[Bar]) -> Markup:
    longest = max((bar.size for bar in bars), default=0)
    return _joined(
        _tag(
            "div.bar",
            _tag("span", bar.name),
            _tag("b", bar.text),
            _tag(f"i.{bar.style}", style=f"width:{max(bar.size, 0) / longest:.1%}"),
        )
        for bar in (bars if longest > 0 else ())
    )


def _chart(chart: Chart) -> Markup:
    x, y = chart.x, chart.y
    labelled = [mark.y for mark in chart.marks if isinstance(mark, Label) and y.has_rows]
    grid = [upright(tick, y, "grid", sparing=labelled) for tick in x.ticks]
    grid += [Line([x.start, x.end], [tick, tick], "grid") for tick in y.ticks]
    labels = [
        _tag("text", text, x=f"{x.place(at):.2f}%", y="100%", dy=17, text_anchor="middle")
        for at, text in x.ticks.items()
    ]
    labels += [
        _tag("text", text, x=-8, y=f"{100 - y.place(at):.2f}%", dy=4, text_anchor="end")
        for at, text in y.ticks.items()
    ]
    drawn = (_mark(mark, x, y) for mark in [*grid, *chart.marks])
    picture = _tag(
        "svg", drawn, labels, width="100%", height=chart.height, role="img", aria_label=chart.description
    )
    gutter = 12 + _LETTER_PIXELS * max(map(len, y.ticks.values()), default=0)
    return _tag(
        "div.chart",
        y.title and _tag("p.y-title", titled(y)),
        _tag("div.plot", picture, x.title and _tag("p.x-title", titled(x)), style=f"padding-left:{gutter}px"),
    )


def _mark(mark: Mark, x: Axis, y: Axis) -> Markup:
    if isinstance(mark, Line):
        return _path(mark, x, y)
    if isinstance(mark, Band):
        low, high = x.place(mark.low), x.place(mark.high)
        return _tag(f"rect.{mark.style}", x=f"{low:.2f}%", width=f"{max(high - low, 0):.2f}%", height="100%")
    if not (math.isfinite(mark.x) and math.isfinite(mark.y)):
        return Markup()
    across, down = f"{x.place(mark.x):.2f}%", f"{100 - y.place(mark.y):.2f}%"
    if isinstance(mark, Label):
        return _tag("svg.clipped", _tag("text.label", mark.text, x=across, y=down, dx=4, dy=4))
    tooltip = mark.tooltip and _tag("title", mark.tooltip)
    return _tag(f"circle.{mark.style}", tooltip, cx=across, cy=down, r=mark.radius)


def _path(line: Line, x: Axis, y: Axis) -> Markup:
    steps, command = [], "M"
    for across, up in zip(line.xs, line.ys, strict=True):
        if math.isfinite(across) and math.isfinite(up):
            steps.append(f"{command}{10 * x.place(across):.0f} {1000 - 10 * y.place(up):.0f}")
            command = "L"
        else:
            command = "M"
    # A path takes no percentages, so it gets a frame of its own that stretches.
    path = _tag(f"path.{line.style}", d="".join(steps))
    return _tag("svg", path, viewBox="0 0 1000 1000", preserveAspectRatio="none") if steps else Markup()
