"""Finds the row that names the columns, below whatever titles and export details come first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bench.data.tables.numbers import is_missing, is_number
from bench.data.tables.table import folded

HEAD_ROWS = 300  # how many rows are looked at to tell the layout


class Row(NamedTuple):
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Header:
    names: list[str]  # empty where the file has no header
    body_starts: int  # the first row number below it


def extent(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def usual_length(head: Sequence[Row]) -> int:
    """The number of cells in a row of data. Rows with numbers in them decide, the later ones first."""
    lengths = [len(row.cells) for row in head if any(map(is_number, row.cells))]
    return Counter(reversed(lengths or [len(row.cells) for row in head])).most_common(1)[0][0]


def find_header(head: Sequence[Row], expected: Sequence[str]) -> Header:
    """Above the data, the last row with all `expected` names; failing that, the first of the fullest."""
    first_data = _first_data(head)
    wanted = set(map(folded, expected))
    # Names may be numbers, such as learning rates, so the first row that looks like data is asked too.
    named = [row for row in head[: first_data + 1] if wanted and wanted <= set(map(folded, row.cells))]
    if named:
        return Header(named[-1].cells, named[-1].number + 1)
    if first_data == 0:
        return Header([], head[0].number)
    fullest = max(head[:first_data], key=lambda row: sum(map(bool, row.cells)))
    return Header(fullest.cells, fullest.number + 1)


def _first_data(head: Sequence[Row]) -> int:
    """The first row with numbers, and no words, in the columns that mostly hold numbers."""
    length = usual_length(head)
    body = [row.cells for row in head if len(row.cells) == length and any(map(is_number, row.cells))]
    numeric = [
        index
        for index, column in enumerate(zip(*body, strict=True))
        if 2 * sum(map(is_number, column)) > sum(not is_missing(cell) for cell in column)
    ]
    for index, row in enumerate(head):
        cells = [
            cell for column in numeric for cell in row.cells[column : column + 1] if not is_missing(cell)
        ]
        # "Runs, 8" above a table has a number and no word in those columns, but fills few of them.
        if cells and all(map(is_number, cells)) and not _names_follow(head[index : index + 10], numeric):
            return index
    return min(1, len(head))


def _names_follow(rows: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether the first of these rows is a detail above a fuller row of nothing but names."""
    first, *later = rows
    if is_number(first.cells[0]):
        return False
    return any(
        sum(map(bool, row.cells)) > sum(map(bool, first.cells))
        and extent(row.cells) > numeric[-1]
        and not any(is_number(cell) or (cell and is_missing(cell)) for cell in row.cells)
        for row in later
    )
