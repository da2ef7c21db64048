"""Charts as inline SVG. They know nothing of reports.

Marks are placed in percent and text is sized in pixels, so a chart fills any width and stays legible.
A mark's `style` is its classes in style.css, joined by dots: `idea.faint`.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from markupsafe import Markup

from bench.report.render.page.axes import Axis
from bench.report.render.page.markup import joined, tag

_LETTER_PIXELS = 7


@dataclass(frozen=True)
class Line:
    """Broken wherever a value is not finite."""

    xs: Sequence[float]
    ys: Sequence[float]
    style: str


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    style: str
    tooltip: str = ""
    radius: float = 4.5


@dataclass(frozen=True)
class Band:
    """A range of x, over the whole height."""

    low: float
    high: float
    style: str


@dataclass(frozen=True)
class Label:
    """Text that starts at a point, and is cut off at the chart's edge."""

    x: float
    y: float
    text: str


Mark: TypeAlias = Line | Dot | Band | Label


def upright(at: float, y: Axis, style: str) -> Line:
    return Line([at, at], [y.start, y.end], style)


def chart(x: Axis, y: Axis, marks: Iterable[Mark], description: str, height: int = 220) -> Markup:
    """Later marks cover earlier ones. `description` is what a screen reader says."""
    grid = [upright(tick, y, "grid") for tick in x.ticks]
    grid += [Line([x.start, x.end], [tick, tick], "grid") for tick in y.ticks]
    labels = [
        tag("text", text, x=f"{x.place(at):.2f}%", y="100%", dy=17, text_anchor="middle")
        for at, text in x.ticks.items()
    ]
    labels += [
        tag("text", text, x=-8, y=f"{100 - y.place(at):.2f}%", dy=4, text_anchor="end")
        for at, text in y.ticks.items()
    ]
    drawn = (_drawn(mark, x, y) for mark in itertools.chain(grid, marks))
    picture = tag("svg", drawn, labels, width="100%", height=height, role="img", aria_label=description)
    gutter = 12 + _LETTER_PIXELS * max(map(len, y.ticks.values()), default=0)
    return tag(
        "div.chart",
        y.title and tag("p.y-title", _title(y)),
        tag("div.plot", picture, x.title and tag("p.x-title", _title(x)), style=f"padding-left:{gutter}px"),
    )


def bars(entries: Sequence[tuple[str, float, str, str]]) -> Markup:
    """From rows of a name, a size, that size in words, and a style. Bars start at zero."""
    longest = max((size for _, size, _, _ in entries), default=0)
    if not longest > 0:
        return Markup()
    return joined(
        tag(
            "div.bar",
            tag("span", name),
            tag("b", text),
            tag(f"i.{style}", style=f"width:{100 * max(size, 0) / longest:.1f}%"),
        )
        for name, size, text, style in entries
    )


def _title(axis: Axis) -> str:
    return f"{axis.title} (log scale)" if axis.log else axis.title


def _drawn(mark: Mark, x: Axis, y: Axis) -> Markup:
    if isinstance(mark, Line):
        return _path(mark, x, y)
    if isinstance(mark, Band):
        low, high = x.place(mark.low), x.place(mark.high)
        return tag(f"rect.{mark.style}", x=f"{low:.2f}%", width=f"{max(high - low, 0):.2f}%", height="100%")
    if not (math.isfinite(mark.x) and math.isfinite(mark.y)):
        return Markup()
    across, down = f"{x.place(mark.x):.2f}%", f"{100 - y.place(mark.y):.2f}%"
    if isinstance(mark, Label):
        return tag("svg.clipped", tag("text.label", mark.text, x=across, y=down, dx=4, dy=4))
    tooltip = mark.tooltip and tag("title", mark.tooltip)
    return tag(f"circle.{mark.style}", tooltip, cx=across, cy=down, r=mark.radius)


def _path(line: Line, x: Axis, y: Axis) -> Markup:
    steps, command = [], "M"
    for across, up in zip(line.xs, line.ys, strict=True):
        if math.isfinite(across) and math.isfinite(up):
            steps.append(f"{command}{10 * x.place(across):.0f} {1000 - 10 * y.place(up):.0f}")
            command = "L"
        else:
            command = "M"
    # A path takes no percentages, so it gets a frame of its own that stretches.
    path = tag(f"path.{line.style}", d="".join(steps))
    return tag("svg", path, viewBox="0 0 1000 1000", preserveAspectRatio="none") if steps else Markup()
