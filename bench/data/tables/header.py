"""Finds a table's header among its first rows. DuckDB and frictionless mistake a padded title for one.

Columns are asked for by name, so a header that is found wrongly ends in an unknown column, not in a verdict.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import NamedTuple

from bench.core.errors import InputError
from bench.data.tables.numbers import is_missing, is_number
from bench.data.tables.table import folded

HEAD_ROWS = 300  # how many filled rows are looked at
_SAMPLE = 20  # the last of these, which show what a row of data looks like


class RawRow(NamedTuple):
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Header:
    names: list[str]  # empty where the file has no header
    row: int | None  # as `DataTable.header`
    body_starts: int  # the first row number below it
    length: int  # the usual number of cells in a row of data
    above: Sequence[int] = ()  # the rows of titles


def extent(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def first_rows(rows: Iterable[RawRow]) -> list[RawRow]:
    stripped = (RawRow(number, [cell.strip() for cell in cells]) for number, cells in rows)
    return list(itertools.islice((row for row in stripped if any(row.cells)), HEAD_ROWS))


def find_header(
    head: Sequence[RawRow], source: str, expected: Sequence[str], given: bool | int | None
) -> Header:
    """Finds the header: a row of words above the first row of numbers, or else the first full row.

    Args:
        expected: The names asked for, which choose among such rows. They are never looked for in the data.
        given: The header's row, or whether there is a header, where the user said so.
    """
    # Rows with numbers show the shape of the data, unless they are few. Titles are in the first half.
    sample = [row.cells for row in head if any(map(is_number, row.cells[:_SAMPLE]))]
    sample = sample if 4 * len(sample) > len(head) else [row.cells for row in head]
    sample = sample[(len(sample) - 1) // 2 :][-_SAMPLE:]
    length, span = median_high(map(len, sample)), median_high(map(extent, sample))
    columns = itertools.zip_longest(*sample, fillvalue="")
    numeric = [at for at, cells in enumerate(columns) if _share_of_numbers(cells) >= 0.5]

    def has_numbers(row: RawRow) -> bool:
        cells = [cell for at in numeric for cell in row.cells[at : at + 1]]
        return len(row.cells) == length and _share_of_numbers(cells) == 1

    def is_data(row: RawRow) -> bool:
        return has_numbers(row) and extent(row.cells) >= span

    wanted, wide = set(map(folded, expected)), [row for row in head if 2 * extent(row.cells) > span]
    worded = wide[: next((at for at, row in enumerate(wide) if is_data(row)), 0)]
    # R gives its column of row names no name, so its header is one cell short.
    pairs = itertools.pairwise(wide)
    short = [row for row, below in pairs if len(row.cells) == length - 1 and below.number == row.number + 1]
    top = next((row for row in wide if extent(row.cells) + (row in short) >= span), head[0])
    later = [row.cells for row in head if row.number > top.number]
    unique = [cell for at, cell in enumerate(top.cells) if all(own[at : at + 1] != [cell] for own in later)]

    if given is not None and not isinstance(given, bool):
        if (top := next((row for row in head if row.number == given), top)).number != given:
            raise InputError(f"{source}: header={given} is not one of its first {HEAD_ROWS} filled rows.")
    elif given is False or (given is None and is_data(top) and not _names_columns(top, unique, wanted)):
        fitting = (row for row in head if has_numbers(row) or (row in wide and len(row.cells) == length))
        start = next(fitting, top).number
        return Header([], 0, start, length, [row.number for row in head if row.number < start])
    elif worded:
        named = (row for row in worded if wanted and wanted <= set(map(folded, row.cells)))
        blocks = {row.number: row.number - at for at, row in enumerate(head)}  # a blank line ends a title
        top = next(named, None) or max(worded, key=lambda row: (_words(row, length), blocks[row.number]))
    elif given is None and not unique and not is_data(top):
        raise InputError(
            f"{source}: each cell of row {top.number} occurs again in its column, so that row may be data. "
            "Set `header` to true if it names the columns. Set it to false (--no-header) if it is data, and "
            "call the columns column1, column2 and so on."
        )
    above = [row.number for row in head if row.number < top.number]
    return Header(top.cells, top.number, top.number + 1, length, above)


def _share_of_numbers(cells: Sequence[str]) -> float:
    filled = [cell for cell in cells if not is_missing(cell)]
    return sum(map(is_number, filled)) / max(len(filled), 1)


def _words(row: RawRow, length: int) -> int:
    """The number of cells with words, in a row that is no longer than the data's."""
    return sum(bool(cell) and not is_number(cell) for cell in row.cells) * (extent(row.cells) <= length)


def _names_columns(row: RawRow, unique: Sequence[str], wanted: set[str]) -> bool:
    """Whether a first row of numbers has the names asked for, such as learning rates, or pandas' 0, 1, 2."""
    filled = list(filter(None, row.cells))
    counts = filled == list(map(str, range(len(filled))))
    return bool(wanted) and wanted <= set(map(folded, filled if counts else unique))
