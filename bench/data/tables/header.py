"""Finds a table's header by the shape of its first rows.

Columns are asked for by name, so a header that is found wrongly ends in an unknown column, not in a verdict.
"""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bench.core.errors import InputError
from bench.data.tables.numbers import has_digit, is_missing, is_number
from bench.data.tables.table import folded

HEAD_ROWS = 300  # how many filled rows are looked at
_CELLS_FOR_KINDS = 50_000
_UNIT = re.compile(r"\(\D.*\)|\[\D.*\]|[%-]?")


class RawRow(NamedTuple):
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Header:
    names: list[str]  # empty where the file has no header
    row: int | None  # as `DataTable.header`
    body_starts: int  # the first row number below it
    above: Sequence[int] = ()  # the rows of titles and comments
    lower_rows: Sequence[RawRow] = ()  # of a header in several rows, those below the names
    is_unlike_data: bool = False  # whether it has words where the data has numbers


def extent(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def usual_length(head: Sequence[RawRow]) -> int:
    """The number of cells in a row of data. Rows with numbers in them decide, the later ones first."""
    lengths = [len(row.cells) for row in head if any(map(is_number, row.cells))]
    return Counter(reversed(lengths or [len(row.cells) for row in head])).most_common(1)[0][0]


def find_header(
    head: Sequence[RawRow], source: str, expected: Sequence[str], given: bool | int | None
) -> Header:
    """The header is the row with the most words above the first row of numbers, or else the first full row.

    Args:
        expected: the names asked for. They tell whether a first row of numbers holds names, and which row
            of a header in several rows is meant. They are never looked for among the data.
        given: the header's row, or whether there is a header, where the user said so.
    """
    length, wanted = usual_length(head), set(map(folded, expected))
    usual = [row for row in head if len(row.cells) == length]
    numeric = _numeric_columns(usual)
    span = statistics.median_high(extent(row.cells) for row in usual)
    full = (row for row in usual if extent(row.cells) >= span and _is_data(row, numeric))
    data = list(itertools.islice(full, max(20, _CELLS_FOR_KINDS // length)))
    wide = [row for row in head if 2 * extent(row.cells) > span]
    first = next((row for row in wide if extent(row.cells) >= span - (len(row.cells) == length - 1)), head[0])
    worded = [row for row in wide if data and row.number < data[0].number and not _is_data(row, numeric)]

    top: RawRow | None = first
    if given is not None and not isinstance(given, bool):
        if (top := next((row for row in head if row.number == given), None)) is None:
            raise InputError(f"{source}: header={given} is not one of its first {HEAD_ROWS} filled rows.")
    elif worded:
        # A blank line sets a title apart, so among equals the first row of the last block wins.
        blocks = {row.number: row.number - at for at, row in enumerate(head)}
        top = max(worded, key=lambda row: (extent(row.cells) <= length, _words(row), blocks[row.number]))
    elif given is None and data and not _holds_names(first, head, wanted):
        top = None
    elif given is None and not data and all(_recurring(first, head)):
        raise InputError(
            f"{source}: each cell of row {first.number} occurs again in its column, so that row may be data. "
            "Set `header` to true if it names the columns. Set it to false (--no-header) if it is data, and "
            "call the columns column1, column2 and so on."
        )
    if top is None or given is False:
        start = next((row for row in usual if row in wide or _is_data(row, numeric)), usual[0]).number
        return Header([], 0, start, [row.number for row in head if row.number < start])
    lower = _lower_rows(top, head, data, numeric, wanted)
    above = [row.number for row in head if row.number < top.number]
    is_unlike_data = bool(data) and not _is_data(top, numeric)
    return Header(
        _names(top, lower, wanted), top.number, (top, *lower)[-1].number + 1, above, lower, is_unlike_data
    )


def _numeric_columns(rows: Sequence[RawRow]) -> list[int]:
    """The columns that mostly hold numbers. Rows without any, such as a header, count less."""
    sample = rows[-max(20, _CELLS_FOR_KINDS // len(rows[0].cells)) :]
    numbers = np.array([list(map(is_number, row.cells)) for row in sample])
    filled = ~np.array([list(map(is_missing, row.cells)) for row in sample])
    count, beside_numbers = numbers.sum(axis=0), filled[numbers.any(axis=1)].sum(axis=0)
    return np.flatnonzero((2 * count > beside_numbers) & (4 * count > filled.sum(axis=0))).tolist()


def _is_data(row: RawRow, numeric: Sequence[int]) -> bool:
    """Whether a row has numbers, and no words, in the columns of numbers."""
    cells = [cell for column in numeric for cell in row.cells[column : column + 1] if not is_missing(cell)]
    return bool(cells) and all(map(is_number, cells))


def _words(row: RawRow) -> int:
    return sum(bool(cell) and not is_number(cell) for cell in row.cells)


def _recurring(row: RawRow, head: Sequence[RawRow]) -> list[bool]:
    """For each cell of a row, whether a later row has it in the same column."""
    later = [other.cells for other in head if other.number > row.number]
    return [any(cells[at : at + 1] == [cell] for cells in later) for at, cell in enumerate(row.cells)]


def _holds_names(row: RawRow, head: Sequence[RawRow], wanted: set[str]) -> bool:
    """Whether a first row of numbers names the columns, as learning rates do, or pandas' 0, 1, 2."""
    names = {folded(cell) for cell, again in zip(row.cells, _recurring(row, head), strict=True) if not again}
    filled = list(filter(None, row.cells))
    counts = filled == list(map(str, range(len(filled))))
    return bool(wanted) and wanted <= (set(filled) if counts else names)


def _lower_rows(
    top: RawRow, head: Sequence[RawRow], data: Sequence[RawRow], numeric: Sequence[int], wanted: set[str]
) -> list[RawRow]:
    """The rows under the names that hold units, or that have nothing in common with the rows of data."""
    first = [row.cells[0] for row in data]
    # A word in a first column of values is a faulty cell, as in a first run that crashed.
    are_labels = all(map(has_digit, first)) and not (0 in numeric and folded(top.cells[0]) in wanted)

    def is_lower(row: RawRow) -> bool:
        if not data or len(row.cells) != len(top.cells) or any(map(is_number, row.cells)):
            return False
        return all(map(_UNIT.fullmatch, row.cells)) or (
            are_labels
            and not has_digit(row.cells[0])
            and not all(is_missing(row.cells[at]) for at in (0, *numeric) if at < len(row.cells))
            and not any(cell and again for cell, again in zip(row.cells, _recurring(row, data), strict=True))
        )

    return list(itertools.takewhile(is_lower, head[head.index(top) + 1 :]))


def _names(top: RawRow, lower: Sequence[RawRow], wanted: set[str]) -> list[str]:
    """The columns' names, from a header in one or more rows. One that repeats takes on the words below."""
    fitting = [row for row in (top, *lower) if wanted <= set(map(folded, row.cells))]
    if fitting and fitting[0] is not top:
        return fitting[0].cells
    counts, levels = Counter(top.cells), [row.cells for row in lower if extent(row.cells) > 1]
    names = [
        " ".join(filter(None, [name, *below])) if counts[name] > 1 else name
        for name, *below in zip(top.cells, *levels, strict=True)
    ]
    # As in pandas, a lone word names the first column.
    return [lower[-1].cells[0], *names[1:]] if levels and extent(lower[-1].cells) == 1 else names
