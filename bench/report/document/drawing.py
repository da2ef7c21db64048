"""Draws one plot for a paper's column. Only this module imports matplotlib, and never pyplot.

Each style has a marker and a dash of its own, so nothing rests on colour. Artists hold the true values, and
take their font from the user's settings, so a plot can be restyled and added to.
"""

import io
import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text

from bench.core.text import plain, shortened
from bench.report.document.blocks import Figure
from bench.report.document.charts import Axis, Band, Bar, Chart, Dot, Label, Line, Mark, titled

_WIDTH = 3.25  # inches: a column at ICML and CVPR
_POINTS = 8  # the size of the text
_LETTERS = 48  # how many fit across the plot
_INCHES_PER_PIXEL, _INCHES_PER_LINE = 0.0075, 0.15
_INK, _MUTED, _GRID = "#1a1f27", "#5d6673", "#e2e5ea"
# Type 3, matplotlib's default, is refused by publishers. It reads these only as it saves.
_SAVING: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.hashsalt": "pairedbench"}
_AS_TYPED = {"parse_math": False, "usetex": False}  # a name with dollar signs is not a formula
_LEGEND: dict[str, Any] = {
    "loc": "outside upper center",
    "fontsize": _POINTS - 1,
    "labelcolor": _INK,
    "frameon": False,
    "borderaxespad": 0.1,
    "columnspacing": 1.0,
    "handletextpad": 0.4,
    "labelspacing": 0.3,
}


class _Look(NamedTuple):
    colour: str
    marker: str
    dashes: tuple[float, ...] = ()


# The colours are those of the light page, in style.css.
LOOKS = {
    "idea": _Look("#2563d9", "o"),
    "baseline": _Look("#dd7a14", "s", (4, 1.5)),
    "matched": _Look("#8a4b21", "^", (5, 1.2, 1, 1.2)),
    "matched-2": _Look("#c2479a", "v", (5, 1.2, 1, 1.2, 1, 1.2)),
    "matched-3": _Look("#7d8590", "P", (8, 2.5)),
    "recipe": _Look("#6f45c9", "X", (2, 2.5)),
    "ablation": _Look("#1aa3b0", "D", (1, 1.2)),
    "good": _Look("#0f7a55", "^"),
    "bad": _Look("#c0303c", "v"),
    "warn": _Look("#8f6200", "s"),
    "muted": _Look(_MUTED, "o"),
    "ink": _Look(_INK, "D"),
    "target": _Look(_INK, "*"),
}
_STROKES: dict[str, dict[str, Any]] = {
    "rule": {"linewidth": 0.7},
    "link": {"linewidth": 1.0, "alpha": 0.4},
    "faint": {"linewidth": 0.4, "alpha": 0.25, "linestyle": "-"},
    "interval": {"linewidth": 2.0, "linestyle": "-", "solid_capstyle": "butt"},
    "bound": {"linewidth": 0.8, "linestyle": (0, (2.5, 2.5))},
    "target": {"linewidth": 3.0, "alpha": 0.3},
}
_FILLS: dict[str, dict[str, Any]] = {
    "faint": {"alpha": 0.4},
    "sample": {"alpha": 0.8},
    "hollow": {"markerfacecolor": "white", "markeredgecolor": "auto", "markeredgewidth": 0.8},
    "ring": {"marker": "o", "markerfacecolor": "none", "markeredgecolor": "auto", "markeredgewidth": 0.8},
}


class PaperFigure(matplotlib.figure.Figure):
    """A matplotlib figure that always embeds its fonts, and shows in a notebook without pyplot."""

    def savefig(self, *args: Any, **options: Any) -> None:
        if matplotlib.rcParams["savefig.dpi"] == "figure":
            options.setdefault("dpi", 300)
        with matplotlib.rc_context(_SAVING):
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=160)
        return picture.getvalue()


def draw(figure: Figure, legend: Sequence[tuple[str, str]]) -> matplotlib.figure.Figure:
    """Draws a plot with no heading, as a paper has its own caption. The title labels an untitled axis."""
    sheet, drawing = PaperFigure(layout="constrained", facecolor="white"), figure.drawing
    axes = sheet.add_subplot(facecolor="white")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set(color=_MUTED, linewidth=0.6)
    axes.tick_params(labelsize=_POINTS - 1, labelcolor=_INK, color=_MUTED, length=2.5, width=0.6, pad=2)
    if isinstance(drawing, Chart):
        height = _INCHES_PER_PIXEL * drawing.height
        _chart(axes, drawing, figure.title, height)
        height += _legend(sheet, drawing.marks, legend)
    else:
        height = 0.3 * len(drawing) - 0.1
        _bars(axes, drawing, figure.title)
    sheet.set_size_inches(_WIDTH, height + 0.3 + _INCHES_PER_LINE * len(axes.get_xlabel().splitlines()))
    for text in sheet.findobj(Text):
        text.set(**_AS_TYPED)
    return sheet


def _chart(axes: Axes, chart: Chart, title: str, height: float) -> None:
    x, y = chart.x, chart.y
    axes.set(xscale="log" if x.log else "linear", yscale="log" if y.log else "linear")
    axes.set(xlim=(x.start, x.end), ylim=(y.start, y.end), axisbelow=True)
    for drawn, axis in ((axes.xaxis, x), (axes.yaxis, y)):
        drawn.set_ticks(list(axis.ticks), [_text(label) for label in axis.ticks.values()])
        drawn.set_ticks([], minor=True)
    axes.grid(False)
    # A grid would cross the labels between the rows.
    if not (y.has_rows and any(isinstance(mark, Label) for mark in chart.marks)):
        axes.grid(True, axis="x" if y.has_rows else "both", color=_GRID, linewidth=0.5)
    axes.set_xlabel(_text(titled(x, title)), fontsize=_POINTS, color=_INK)
    if y.has_rows:
        axes.spines["left"].set_visible(False)
        axes.tick_params(axis="y", length=0)
    else:
        axes.set_ylabel(_text(titled(y, title), max(round(18 * height), 12)), fontsize=_POINTS, color=_INK)
    for order, mark in enumerate(chart.marks):
        _mark(axes, mark, x, y).set(zorder=3 + order / len(chart.marks), in_layout=False)


def _mark(axes: Axes, mark: Mark, x: Axis, y: Axis) -> Artist:
    if isinstance(mark, Band):
        low, high = _inside([mark.low, mark.high], x)
        return axes.axvspan(low, high, **_shade(mark.style))
    if isinstance(mark, Line):
        return axes.add_line(Line2D(_inside(mark.xs, x), _inside(mark.ys, y), **_stroke(mark.style)))
    across, up = _inside([mark.x], x), _inside([mark.y], y)
    if isinstance(mark, Dot):
        return axes.add_line(Line2D(across, up, linestyle="", clip_on=False, **_marker(mark)))
    place: dict[str, Any] = {"xytext": (2, 0), "textcoords": "offset points", "va": "center"}
    label = shortened(_glyphs(mark.text), _LETTERS)
    return axes.annotate(label, (across[0], up[0]), fontsize=_POINTS - 1, color=_INK, clip_on=True, **place)


def _inside(values: Sequence[float], axis: Axis) -> np.ndarray:
    """Values clipped to the axis, as on the page, with NaN for any that is not finite."""
    given, (low, high) = np.asarray(values, float), sorted((axis.start, axis.end))
    return np.where(np.isfinite(given), given.clip(low, high), np.nan)


def _look(style: str) -> _Look:
    return LOOKS.get(style.partition(".")[0], LOOKS["muted"])


def _varied(style: str, usual: dict[str, Any], variants: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return usual | {key: value for part in style.split(".") for key, value in variants.get(part, {}).items()}


def _stroke(style: str) -> dict[str, Any]:
    colour, _, dashes = _look(style)
    usual = {"color": colour, "linewidth": 1.2, "linestyle": (0, dashes) if dashes else "-"}
    return _varied(style, usual, _STROKES)


def _marker(dot: Dot) -> dict[str, Any]:
    colour, marker, _ = _look(dot.style)
    size = dot.radius * {"s": 0.95, "D": 0.85, "o": 1.05}.get(marker, 1.2)  # so that all look equally large
    usual = {"marker": marker, "markersize": size, "markeredgecolor": "white", "markeredgewidth": 0.3}
    return _varied(dot.style, {"color": colour, **usual}, _FILLS)


def _shade(style: str) -> dict[str, Any]:
    return {"facecolor": _look(style).colour, "alpha": 0.15, "linewidth": 0}


def _legend(sheet: PaperFigure, marks: Sequence[Mark], legend: Sequence[tuple[str, str]]) -> float:
    """Draws the legend in as few rows as fit the width, and returns its height in inches."""
    keys = [(key, _text(meaning)) for style, meaning in legend for key in _key(style, marks)]
    has_lines = any(isinstance(key, Line2D) and key.get_linestyle() != "None" for key, _ in keys)
    for rows in range(1, len(keys) + 1):
        drawn = sheet.legend(
            [key for key, _ in keys],
            ["key"] * len(keys),  # matplotlib would pass over a name that starts with an underscore
            ncols=math.ceil(len(keys) / rows),
            handlelength=2.6 if has_lines else 1.2,
            **_LEGEND,
        )
        for text, (_, meaning) in zip(drawn.get_texts(), keys, strict=True):
            text.set(text=meaning, **_AS_TYPED)
        width, height = (pixels / sheet.dpi for pixels in drawn.get_window_extent().size)
        if width < _WIDTH - 0.1 or rows == len(keys):
            return height
        drawn.remove()
    return 0.0


def _key(style: str, marks: Sequence[Mark]) -> Iterator[Artist]:
    """A sample of the marks in this style, if there are any: a legend may be shared by several plots."""
    colour, _, variant = style.partition(".")
    # A muted key explains a variant in every colour.
    wanted = {variant} if colour == "muted" and variant in _FILLS else set(style.split("."))
    found = {
        type(mark)
        for mark in marks
        if not isinstance(mark, Label) and wanted <= set(mark.style.split(".")) <= {*wanted, *_also(wanted)}
    }
    if Band in found:
        yield Patch(**_shade(style))
    elif found:
        is_bar = any(isinstance(mark, Line) and mark.style == f"{style}.interval" for mark in marks)
        line = _stroke(style + ".interval" * is_bar) if Line in found else {"linestyle": ""}
        dot = _marker(Dot(0, 0, style, radius=7 if variant == "ring" else 4.5)) if Dot in found else {}
        yield Line2D([], [], **(line | dot))


def _also(wanted: set[str]) -> Iterator[str]:
    """The further parts that a mark's style may have and still match a legend entry."""
    return itertools.chain(LOOKS, () if wanted & set(_FILLS) else ("", "hollow", "sample", "interval"))


def _bars(axes: Axes, bars: Sequence[Bar], title: str) -> None:
    rows, sizes = range(len(bars)), [max(bar.size, 0) for bar in bars]
    drawn = axes.barh(rows, sizes, 0.55, color=[_look(bar.style).colour for bar in bars])
    axes.bar_label(drawn, [_text(bar.text) for bar in bars], padding=3, fontsize=_POINTS - 1, color=_INK)
    axes.set_yticks(rows, [_text(bar.name, 20) for bar in bars])
    axes.set(xticks=[], xlim=(0, 1.75 * max(sizes)), ylim=(len(bars) - 0.5, -0.5))
    axes.set_xlabel(_text(title), fontsize=_POINTS, color=_INK)
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.grid(False)


def _text(text: str, letters: int = _LETTERS - 8) -> str:
    """Text wrapped and shortened to two lines at most."""
    whole = _glyphs(text)
    wrapped = (textwrap.wrap(shortened(whole, most), letters) for most in range(2 * letters, 0, -1))
    return "\n".join(next(lines for lines in wrapped if len(lines) <= 2))


def _glyphs(text: str) -> str:
    """Text with each letter that the fonts lack written as its code, as in LaTeX, and not as a box."""
    families = (font_manager.FontProperties(family=[name]) for name in matplotlib.rcParams["font.family"])
    fonts = [font_manager.get_font(font_manager.findfont(family)) for family in families]
    return "".join(
        sign if any(font.get_char_index(ord(sign)) for font in fonts) else f"U+{ord(sign):04X}"
        for sign in plain(text)
    )
