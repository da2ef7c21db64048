"""Charts as data: axes and marks. They know nothing of reports, or of how they are drawn.

A mark's `style` is a colour and its variants, joined by dots: `idea.faint`. style.css lists them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

LOG_FROM = 20  # the ratio of the ends beyond which a linear axis would hide the small values
_MARGIN = 0.06
_LARGEST = 1e300
_MOST_TICKS = 5
_LABEL = 0.4  # half the height of a label, in rows


@dataclass(frozen=True)
class Axis:
    start: float
    end: float
    ticks: Mapping[float, str]
    title: str = ""
    log: bool = False

    @property
    def has_rows(self) -> bool:
        """Whether the axis only sets marks apart in rows, and measures nothing."""
        return self.start > self.end

    def place(self, value: float) -> float:
        """A value's position, from 0 at the start to 100 at the end. Values beyond an end are clipped."""
        if self.log and value <= 0:
            return 0.0
        at, start, end = (math.log10(v) if self.log else v for v in (value, self.start, self.end))
        return min(max(100 * (at - start) / (end - start), 0.0), 100.0)


@dataclass(frozen=True)
class Tag:
    """What a mark stands for, in the table of a plot's numbers."""

    kind: str = ""  # by default the mark's shape
    series: str = ""  # by default what the legend calls its style
    seed: int | None = None
    setting: str = ""
    has_y: bool = True  # false where it is drawn at an edge for want of a value


@dataclass(frozen=True)
class _Tagged:
    tag: Tag | None = field(default=Tag(), kw_only=True)  # None where it only repeats other marks


@dataclass(frozen=True)
class Line(_Tagged):
    """A line, broken wherever a value is not finite."""

    xs: Sequence[float]
    ys: Sequence[float]
    style: str


@dataclass(frozen=True)
class Dot(_Tagged):
    x: float
    y: float
    style: str
    tooltip: str = ""
    radius: float = 4.5


@dataclass(frozen=True)
class Band(_Tagged):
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


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    marks: Sequence[Mark]  # later ones cover earlier ones
    description: str  # what a screen reader says
    height: int = 220  # in pixels


@dataclass(frozen=True)
class Bar:
    """One of a set of bars that start at zero."""

    name: str
    size: float
    text: str  # the size in words
    style: str


def upright(at: float, y: Axis, style: str, *, sparing: Iterable[float] = ()) -> Line:
    """A line over the whole height, but for the rows in `sparing`, which hold a label."""
    gaps = [end for row in sorted(sparing, reverse=True) for end in (row + _LABEL, math.nan, row - _LABEL)]
    heights = [y.start, *gaps, y.end]
    # No stub is left above a label in the first row.
    heights = heights[:-3] if gaps and gaps[-1] - y.end < _LABEL else heights
    return Line([at] * len(heights), heights, style)


def titled(axis: Axis, otherwise: str = "") -> str:
    return f"{axis.title or otherwise}{' (log scale)' * axis.log}"


def fitted_axis(values: Iterable[float], title: str = "", *, log: bool | None = None) -> Axis:
    """An axis for the finite values. It is logarithmic if they are positive and far apart, or if asked."""
    finite = [value for value in values if abs(value) < _LARGEST] or [0.0]
    low, high = min(finite), max(finite)
    if low > 1 / _LARGEST and (high / low > LOG_FROM if log is None else log):
        start, end = (10 ** min(exponent, 305) for exponent in _padded(math.log10(low), math.log10(high)))
        start = max(start, 1e-305)
        return Axis(start, end, _log_ticks(start, end), title, log=True)
    start, end = _padded(low, high)
    return Axis(start, end, _even_ticks(start, end), title)


def counting_axis(last: int, title: str) -> Axis:
    """An axis for steps or positions, from 0 to `last`."""
    ticks = {tick: f"{tick:,.0f}" for tick in _even_ticks(0, max(last, 1)) if tick == round(tick)}
    return Axis(0, max(last, 1), ticks, title)


def row_axis(labels: list[str], title: str = "") -> Axis:
    """An axis of labelled rows, with row 0 on top. An empty label gives its row no tick."""
    return Axis(len(labels) - 0.4, -0.6, {row: label for row, label in enumerate(labels) if label}, title)


def _padded(low: float, high: float) -> tuple[float, float]:
    size = max(abs(low), abs(high))
    distinct = high - low > max(1e-9 * size, 1 / _LARGEST)
    margin = _MARGIN * (high - low) if distinct else 0.1 * size if size > 1 / _LARGEST else 1
    return low - margin, high + margin


def _even_ticks(start: float, end: float) -> dict[float, str]:
    unit = 10.0 ** math.floor(math.log10((end - start) / _MOST_TICKS))
    step = next(
        unit * factor for factor in (1, 2, 5, 10, 20) if (end - start) / (unit * factor) <= _MOST_TICKS
    )
    ticks = [step * count for count in range(math.ceil(start / step), math.floor(end / step) + 1)]
    labels = {tick: _label(tick, max(abs(start), abs(end))) for tick in ticks}
    # Long labels would run into each other on a phone.
    crowded = len(labels) * max(map(len, labels.values()), default=0) > 36
    return {tick: labels[tick] for tick in (ticks[::2] if crowded else ticks)}


def _log_ticks(start: float, end: float) -> dict[float, str]:
    decades = range(math.floor(math.log10(start)), math.floor(math.log10(end)) + 1)
    for factors in ((1, 2, 5), (1, 3), (1,)):
        ticks = [f * 10.0**decade for decade in decades for f in factors if start <= f * 10.0**decade <= end]
        if len(ticks) <= _MOST_TICKS:
            break
    if len(ticks) < 2:
        return _even_ticks(start, end)
    size = ticks[0] if ticks[0] < 1e-3 else ticks[-1]
    return {tick: _label(tick, size) for tick in ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]}


def _label(tick: float, size: float) -> str:
    """A tick's label. `size` decides the notation, so that a whole axis uses the same one."""
    if tick == 0:
        return "0"
    if 0.999e-3 <= size < 1e5:
        return f"{tick:.12f}".rstrip("0").rstrip(".") if abs(tick) < 1 else f"{tick:,.12g}"
    mantissa, exponent = f"{tick:.11e}".split("e")
    digits = mantissa.rstrip("0").rstrip(".")
    return f"{digits}e{int(exponent)}" if int(exponent) else digits
