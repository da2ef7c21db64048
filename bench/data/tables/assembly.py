"""From rows of cells, in whichever format they came, to a `DataTable`: finds the header, then the body."""

import array
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.dtypes import StringDType

from bench.core.errors import InputError
from bench.data.tables.numbers import has_digit, is_missing, is_number
from bench.data.tables.table import DataTable, folded

HEAD_ROWS = 300  # how many rows are looked at to tell the layout
MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000
_CELLS_PER_BLOCK = 2_000  # rows that live long as Python lists cost memory and garbage collection
_UNIT = re.compile(r"\(.*\)|\[.*\]|[%-]?")


class RawRow(NamedTuple):
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Header:
    names: list[str]  # empty where the file has no header
    body_starts: int  # the first row number below it
    lower_rows: tuple[RawRow, ...] = ()  # of a header in several rows, those below the names


def extent(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def usual_length(head: Sequence[RawRow]) -> int:
    """The number of cells in a row of data. Rows with numbers in them decide, the later ones first."""
    lengths = [len(row.cells) for row in head if any(map(is_number, row.cells))]
    return Counter(reversed(lengths or [len(row.cells) for row in head])).most_common(1)[0][0]


def find_header(head: Sequence[RawRow], expected: Sequence[str]) -> Header:
    """Above the data, the last row with all `expected` names; failing that, the first of the fullest."""
    first_data = _first_data(head)
    wanted = set(map(folded, expected))
    # Names may be numbers, such as learning rates, so the first row that looks like data is asked too.
    named = [row for row in head[: first_data + 1] if wanted and wanted <= set(map(folded, row.cells))]
    if not named and first_data == 0:
        return Header([], head[0].number)
    top = named[-1] if named else max(head[:first_data], key=lambda row: sum(map(bool, row.cells)))
    lower = _lower_rows(top, head[head.index(top) + 1 : first_data], head[first_data:], wanted)
    return Header(_joined_names(top.cells, lower), (top, *lower)[-1].number + 1, lower)


def _lower_rows(
    top: RawRow, between: Sequence[RawRow], data: Sequence[RawRow], wanted: set[str]
) -> tuple[RawRow, ...]:
    """The rows under the names that lack the date or number with which every row of data begins."""
    labels = [row.cells[0] for row in data if any(map(is_number, row.cells))]
    if not labels or not all(map(has_digit, labels)):
        return ()
    if folded(top.cells[0]) in wanted and is_number(labels[0]):  # a value, so its row may be data gone wrong
        return ()

    def is_lower(row: RawRow) -> bool:
        return (
            len(row.cells) == len(top.cells)
            and not has_digit(row.cells[0])
            and not any(map(is_number, row.cells))
        )

    return tuple(itertools.takewhile(is_lower, between))


def _joined_names(names: list[str], lower: Sequence[RawRow]) -> list[str]:
    """A name that repeats takes on the words below it. As in pandas, a lone word names the first column."""
    counts, levels = Counter(names), [row.cells for row in lower if extent(row.cells) > 1]
    joined = [
        " ".join(filter(None, [name, *(cells[at] for cells in levels)])) if counts[name] > 1 else name
        for at, name in enumerate(names)
    ]
    return [lower[-1].cells[0], *joined[1:]] if levels and extent(lower[-1].cells) == 1 else joined


def _first_data(head: Sequence[RawRow]) -> int:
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


def _names_follow(rows: Sequence[RawRow], numeric: Sequence[int]) -> bool:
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


def assemble(source: str, header: Header, body: Iterable[RawRow], width: int) -> DataTable:
    """Rows must have `width` cells. One more or fewer may have shifted the rest, so it is refused."""
    blocks, misfits, numbers = [], [], array.array("q")
    empty_rows = []
    rows = iter(body)
    while block := list(itertools.islice(rows, 1 + _CELLS_PER_BLOCK // width)):
        fitting = []
        for number, cells in block:
            if len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip()):
                fitting.append(cells[:width])
                numbers.append(number)
            elif "".join(cells).strip():
                misfits.append(RawRow(number, cells))
            elif cells:  # a blank line has none
                empty_rows.append(number)
        if misfits and (not _is_remark(misfits[-1]) or (numbers and numbers[-1] > misfits[0].number)):
            raise _misfit(source, misfits[0], width)
        require_size(len(numbers), width, source)
        blocks.append(np.strings.strip(np.array(fitting, dtype=StringDType()).reshape(-1, width)))
    if not all(map(_is_remark, misfits)):
        raise _misfit(source, misfits[0], width)

    names = [*header.names[:width], *[""] * (width - len(header.names))]
    grid = np.concatenate(blocks) if blocks else np.empty((0, width), dtype=StringDType())
    filled, row_numbers = grid != "", np.array(numbers, dtype=np.int64)
    keep = filled.any(axis=1)
    empty_rows += row_numbers[~keep].tolist()
    left_out = note("more of the header", [row.number for row in header.lower_rows])
    left_out += note("text below the table", [row.number for row in misfits])
    lower = [[*row.cells, *[""] * width] for row in header.lower_rows]
    if any(name and not is_number(name) for name in names):  # files that were joined end to end
        repeats = keep & np.logical_and.reduce([grid[:, index] == name for index, name in enumerate(names)])
        left_out += note("the header again", row_numbers[repeats].tolist())
        keep &= ~repeats
    if keep.any() and all(
        _UNIT.fullmatch(cell) and not re.search(r"^.\d", cell) for cell in grid[keep.argmax()]
    ):
        left_out += note("units", [row_numbers[keep.argmax()]])
        lower.append(grid[keep.argmax()].tolist())
        keep[keep.argmax()] = False
    if not keep.any():
        raise InputError(f"{source} has no rows of data below its header.")

    used = [index for index, name in enumerate(names) if name or filled[:, index].any()]
    if len(used) < width:
        grid = grid[:, used]
    return DataTable(
        source=source,
        names=tuple(names[index] or f"column{position}" for position, index in enumerate(used, start=1)),
        cells=grid if keep.all() else grid[keep],
        rows=row_numbers[keep],
        left_out=left_out,
        empty_rows=tuple(sorted(empty_rows)),
        subheads=tuple(" ".join(cells[index] for cells in lower).strip() for index in used),
    )


def require_size(rows: int, columns: int, source: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{source} has {rows:,} rows, above the limit of {MAX_ROWS:,}. Give a part of it.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{source} has more than the limit of {MAX_CELLS:,} cells. Give a part of it.")


def note(what: str, rows: Sequence[int]) -> tuple[str, ...]:
    """One entry of `DataTable.left_out`, or none without rows."""
    if not rows:
        return ()
    return (f"Left out {'rows' if len(rows) > 1 else 'row'} {listed(rows, 8)}: {what}.",)


def listed(items: Sequence[object], most: int = 20) -> str:
    """Names in quotes, or numbers, between commas. Those after the first `most` are only counted."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(repr(item) if isinstance(item, str) else str(item) for item in items[:most]) + rest


def _is_remark(row: RawRow) -> bool:
    return not any(is_number(cell.strip()) for cell in row.cells) or (
        extent(row.cells) == 1 and " " in row.cells[0].strip()
    )


def _misfit(source: str, row: RawRow, width: int) -> InputError:
    advice = (
        "Quote any value that holds the separator, such as a decimal comma, and name every column."
        if len(row.cells) > width
        else "Give every column a value or NA, or start the line with # to leave it out."
    )
    return InputError(
        f"{source}, row {row.number}: expected {width} fields, but found {len(row.cells)}. {advice}"
    )
