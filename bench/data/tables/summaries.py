"""Rows that sum up the others, such as a mean or a total, found by their arithmetic and by their labels."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.tables.assembly import note
from bench.data.tables.numbers import Texts
from bench.data.tables.table import DataTable

Floats = NDArray[np.float64]

COINCIDENCE = 1e-3  # a match that is less likely than this by chance is taken for a summary
_LEAST_ROWS = 3  # that a summary without a label sums up
_MOST_SUMMARIES = 6  # in one block
_ROWS_FOR_DIGITS = 50
_FLOAT32_ROUNDING = 1e-6
_WORDS = re.compile(
    r"(grand |sub)?(totals?|sum|mean|average|avg|median|std|stdev|stddev|std\.? dev|sd|sem|min|max|overall)"
    r"( ?(±|\+/-) ?\w+)?( ?\(.*\))?[.:]?"
)
_STATISTICS: Mapping[str, Callable[[Floats], float]] = {
    "mean": lambda values: values.mean(),
    "sum": lambda values: values.sum(),
    "standard deviation": lambda values: values.std(ddof=1),
    "population deviation": lambda values: values.std(),
    "standard error": lambda values: values.std(ddof=1) / math.sqrt(len(values)),
    "variance": lambda values: values.var(ddof=1),
    "median": lambda values: float(np.median(values)),
    "minimum": lambda values: values.min(),
    "maximum": lambda values: values.max(),
    "count": len,
}
_TELLING = ("mean", "sum")  # a real row is often the median or the maximum of the others


@dataclass(frozen=True, eq=False)
class Cells:
    """Some of one column's cells, as written and as numbers."""

    texts: Texts
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Cells":
        return Cells(self.texts[rows], self.values[rows])

    @cached_property
    def finite(self) -> Floats:
        return self.values[np.isfinite(self.values)]

    @cached_property
    def resolution(self) -> float:
        """The finest digit that is written."""
        top = self[:_ROWS_FOR_DIGITS]
        return min(map(_last_digit, top.texts.tolist(), top.values.tolist()))


@dataclass(frozen=True)
class Match:
    """Rows that are statistics of the others, in every column."""

    rows: slice
    statistic: str
    chance: float  # roughly, that real rows would come as close


def is_summary_word(cell: str) -> bool:
    return bool(_WORDS.fullmatch(cell.lower()))


def odd_labels(labels: Sequence[str]) -> NDArray[np.bool_]:
    """Which labels are unlike the rest, where at least half differ only in their digits, as seeds do."""
    shapes = [re.sub(r"-?\d+(?:[.,]0*$)?", "0", label.lower()) for label in labels]
    usual, count = Counter(shapes).most_common(1)[0] if shapes else ("", 0)
    is_numbering = "0" in usual and count >= max(2, min(len(shapes) / 2, len(shapes) - _MOST_SUMMARIES))
    return np.array([is_numbering and shape != usual for shape in shapes], dtype=bool)


def statistic_of(row: Sequence[Cells], others: Sequence[Cells]) -> tuple[str, float] | None:
    """Which statistic of the `others` a row's cells are, one in each column, and the chance of that.

    A column with a gap cannot speak against it: the summary may be NaN there, or take in a crashed run's 0.
    """
    for statistic in _STATISTICS:
        chances = []
        for cell, column in zip(row, others, strict=True):
            if (own := _chance(cell, column, statistic)) is not None:
                chances.append(own)
            elif len(column.finite) == len(column):
                break
        else:
            if chances:
                return statistic, math.prod(chances)
    return None


def summary_block(columns: Sequence[Cells]) -> Match | None:
    """The last rows or the first, if each is a statistic of the rest and one is their mean or sum."""
    return min(_matches(columns), key=lambda match: match.chance, default=None)


def without_summary(table: DataTable, values: Mapping[str, Floats]) -> DataTable:
    """The table less any rows at its end or start that surely sum up these columns."""
    match = summary_block([Cells(table.texts(name), column) for name, column in values.items()])
    if match is None or match.chance > COINCIDENCE:
        return table
    keep = np.ones(len(table), dtype=bool)
    keep[match.rows] = False
    left_out = note(f"a summary, with the {match.statistic} of the other rows", table.rows[~keep].tolist())
    return replace(table.select(keep), left_out=table.left_out + left_out)


def _matches(columns: Sequence[Cells]) -> Iterator[Match]:
    most = min(_MOST_SUMMARIES, min(map(len, columns)) - _LEAST_ROWS)
    for count in range(1, most + 1):
        for block, rest in ((slice(-count, None), slice(-count)), (slice(count), slice(count, None))):
            others, found = [column[rest] for column in columns], {}
            for at in range(count):
                match = statistic_of([column[block][at : at + 1] for column in columns], others)
                if match is None or match[0] in found:
                    break
                found[match[0]] = match[1]
            else:
                if telling := [statistic for statistic in _TELLING if statistic in found]:
                    yield Match(block, telling[0], math.prod(found.values()))


def _chance(cell: Cells, others: Cells, statistic: str) -> float | None:
    """That a real value would lie this near to the statistic. None if rounding cannot explain the gap."""
    value, known = float(cell.values[0]), others.finite
    if len(known) < 2 or not math.isfinite(value):
        return None
    with np.errstate(all="ignore"):
        gap = abs(value - _STATISTICS[statistic](known))
    rounding = cell.resolution / 2 + _FLOAT32_ROUNDING * abs(value)
    # The statistic may be of values with more digits than are shown: allow 2.6 deviations of their rounding.
    unseen = others.resolution * len(known) ** (0.5 if statistic == "sum" else -0.5) * 0.75
    if not gap <= rounding + unseen:
        return None
    if not (spread := float(known.std(ddof=1))):
        return 1.0 if value == known[0] else 0.0
    density = 0.4 / spread / (1 + np.square((value - known.mean()) / spread))
    finer = 0.1 if cell.resolution < others.resolution / 2 else 1.0  # a real row has the others' digits
    return min(1.0, max(2 * max(gap, rounding) * density * finer, float(np.mean(known == value))))


def _last_digit(text: str, value: float) -> float:
    """What one unit of a number's last digit is worth, however the number is spelt."""
    digits = re.sub(r"\D", "", text.lower().partition("e")[0])
    if not math.isfinite(value) or not digits:
        return math.inf
    return abs(value) / float(digits) if value and float(digits) else 10.0 ** (1 - len(digits))
