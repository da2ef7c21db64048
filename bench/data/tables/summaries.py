"""Finds summary rows, such as a total. A clear label is trusted; matching arithmetic is only a hint."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.data.tables.assembly import listed, note
from bench.data.tables.numbers import Texts, has_digit, is_number
from bench.data.tables.table import DataTable

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_LEAST_ROWS = 3  # that a summary sums up
_MOST_SUMMARIES = 8  # rows in one block, as many as pandas' describe has
_ROWS_FOR_DIGITS = 50
_WORD = r"(grand |sub)?({})( ?(±|\+/-) ?\w+)?( ?\(.*\))?[.:]?"
_CENTRAL = re.compile(_WORD.format("totals?|sum|mean|average|avg|overall"), re.IGNORECASE)
_OTHER = re.compile(_WORD.format(r"median|std|stdev|std\.? ?dev|sd|sem|min|max|count"), re.IGNORECASE)
_STATISTICS: Mapping[str, Callable[[Floats], float]] = {
    "mean": lambda values: values.mean(),
    "sum": lambda values: values.sum(),
    "standard deviation": lambda values: values.std(ddof=1),
    "population deviation": lambda values: values.std(),
    "standard error": lambda values: values.std(ddof=1) / math.sqrt(len(values)),
    "median": lambda values: float(np.median(values)),
    "minimum": lambda values: values.min(),
    "maximum": lambda values: values.max(),
}


def labelled_summaries(labels: Sequence[str], ends_table: bool = True) -> Mask:
    """A mask of the labels that clearly name a summary.

    Among numbered rows, any word such as "mean" or "max" counts. Among words, such as names or ways of
    pooling, only a last block with a mean or a total counts, and only where these rows end the table.
    """
    central = np.array([bool(_CENTRAL.fullmatch(label)) for label in labels], dtype=bool)
    found = central | np.array([bool(_OTHER.fullmatch(label)) for label in labels], dtype=bool)
    if {"min", "max"} <= set(labels):
        found |= np.isin(labels, ("25%", "50%", "75%"))
    counts = Counter(labels)
    found &= np.array([counts[label] == 1 for label in labels], dtype=bool)
    others = [label for label, is_found in zip(labels, found, strict=True) if not is_found]
    if 2 * sum(has_digit(label) or not label for label in others) > len(others):
        return found
    last_block = np.logical_and.accumulate(found[::-1])[::-1]
    return last_block & (ends_table and (central & last_block).any())


def possible_summary(columns: Sequence[tuple[Texts, Floats]]) -> tuple[slice, str] | None:
    """The last or first rows and their statistic, if they begin with the mean or sum of the other rows.

    Each further row in the block must be another statistic, such as the median.
    """
    most = min(_MOST_SUMMARIES, min(len(values) for _, values in columns) - _LEAST_ROWS)
    for count in range(most, 0, -1):
        for block, rest in ((slice(-count, None), slice(-count)), (slice(count), slice(count, None))):
            found: list[str] = []
            for at in range(count):
                fitting = (
                    name
                    for name in _STATISTICS
                    if name not in found
                    and all(
                        _is_statistic(name, texts[block][at], values[block][at], texts[rest], values[rest])
                        for texts, values in columns
                    )
                )
                if (name := next(fitting, None)) is None:
                    break
                found.append(name)
            varies = len(found) == count and any(np.ptp(values[rest]) != 0 for _, values in columns)
            if varies and found[0] in ("mean", "sum"):
                return block, found[0]
    return None


def without_rows(table: DataTable, rows: Sequence[int], reason: str) -> DataTable:
    """The table without these rows of the file, and with a note that names them."""
    dropped = np.isin(table.rows, rows)
    if not dropped.any():
        return table
    if dropped.all():
        raise InputError(f"{table.source} has no row left. Left out: {reason}.")
    return replace(
        table.select(~dropped), left_out=table.left_out + note(reason, table.rows[dropped].tolist())
    )


def without_named_summaries(table: DataTable, rows: Sequence[int]) -> DataTable:
    if absent := [row for row in rows if row not in table.rows]:
        raise InputError(
            f"{table.source} has no data in row {absent[0]}, which is given as a summary. Rows are counted "
            f"as in an editor: the data is in rows {table.rows[0]} to {table.rows[-1]}."
        )
    return without_rows(table, rows, "a summary, as given")


def without_footer(table: DataTable) -> DataTable:
    """The table without its last rows, if their label is a word such as Total that no other row has."""
    cells = table.cells[:, int(np.argmax([bool(cell) and not is_number(cell) for cell in table.cells[-1]]))]
    labels = cells[-_ROWS_FOR_DIGITS:].tolist()
    found = np.logical_and.accumulate(labelled_summaries(labels)[::-1])[::-1]
    if any((cells == label).sum() > 1 for label in np.array(labels)[found].tolist()):
        return table
    return without_rows(table, table.rows[-len(labels) :][found].tolist(), "a summary")


def with_summary_noted(table: DataTable, numbers: Mapping[str, Floats]) -> DataTable:
    """The table with a note on a possible summary row. One outside the data's range is refused.

    Such a row would distort every score.
    """
    # A summary leaves out a column that it makes no sense for, such as an id.
    for end in (-1, 0):
        filled = [(table.texts(name), own) for name, own in numbers.items() if not np.isnan(own[end])]
        if not filled or (found := possible_summary(filled)) is None:
            continue
        block, statistic = found
        if all(np.isin(values[block], np.delete(values, block)).all() for _, values in filled):
            continue  # values that other rows have too meet the mean by chance
        rows = table.rows[block].tolist()
        claim = f"Row {rows[0]} holds the {statistic} of the other rows"
        for _, values in filled:
            rest = np.delete(values, block)
            if values[block].min() < np.nanmin(rest) or values[block].max() > np.nanmax(rest):
                raise InputError(
                    f"{table.source}: {claim.lower()}, so row {listed(rows)} may be a summary. If so, set "
                    f"track.summary_rows=[{','.join(map(str, rows))}]. If not, set track.summary_rows=[]."
                )
        assumed = f"{claim}, and was read as data. If it is a summary, set track.summary_rows."
        return replace(table, left_out=(*table.left_out, assumed))
    return table


def _is_statistic(name: str, text: str, value: float, other_texts: Texts, others: Floats) -> bool:
    """Whether a cell is this statistic of the other cells, up to rounding."""
    known = others[np.isfinite(others)]
    if len(known) < 2 or not math.isfinite(value):
        return False
    digit = min(map(_last_digit, other_texts[:_ROWS_FOR_DIGITS].tolist(), others[:_ROWS_FOR_DIGITS].tolist()))
    # A statistic may be of values with more digits than are shown: allow 2.6 deviations of their rounding.
    unseen = 0.75 * digit * len(known) ** (0.5 if name == "sum" else -0.5) if math.isfinite(digit) else 0
    with np.errstate(all="ignore"):
        gap = abs(value - _STATISTICS[name](known))
    return gap <= _last_digit(text, value) / 2 + 1e-6 * abs(value) + unseen


def _last_digit(text: str, value: float) -> float:
    """What one unit of a number's last digit is worth, however the number is spelt."""
    digits = re.sub(r"\D", "", text.lower().partition("e")[0])
    if not math.isfinite(value) or not digits:
        return math.inf
    return abs(value) / float(digits) if value and float(digits) else 10.0 ** (1 - len(digits))
