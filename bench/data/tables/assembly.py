"""Builds a `DataTable` from a header and rows of cells, whatever their format was."""

import array
import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.dtypes import StringDType

from bench.core.errors import InputError
from bench.data.tables.header import HEAD_ROWS, Header, RawRow, extent
from bench.data.tables.numbers import has_digit, is_number
from bench.data.tables.table import DataTable

MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000
COMMENT = re.compile(r"\s*(#+|//)(\s|$)")  # without the space, it may be a cell such as #ff0000
_CELLS_PER_BLOCK = 2_000  # rows that live long as Python lists cost memory and garbage collection


def assemble(source: str, header: Header, body: Iterable[RawRow], width: int) -> DataTable:
    """Builds a table from rows of `width` cells. One with more or fewer may have shifted and is refused."""
    blocks, misfits, numbers = [], [], array.array("q")
    rows, empty_rows, comments = iter(body), [], []
    while block := list(itertools.islice(rows, 1 + _CELLS_PER_BLOCK // width)):
        fitting = []
        for number, cells in block:
            if len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip()):
                fitting.append(cells[:width])
                numbers.append(number)
            elif cells and cells[0].startswith(("#", "//")) and "\n" not in "".join(cells):
                comments.append(number)
            elif "".join(cells).strip():
                misfits.append(RawRow(number, cells))
            elif len(cells) > 1:  # not a blank line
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
    marked = np.strings.startswith(grid[:, 0], "#") | np.strings.startswith(grid[:, 0], "//")
    # A row with a field for each column is data, unless it is a numbered row that was commented out.
    labels = grid[keep & ~marked, 0][:HEAD_ROWS].tolist() if marked.any() else []
    is_numbered = bool(labels) and all(has_digit(label[:2]) for label in labels)
    for at in np.flatnonzero(marked):
        if (is_numbered and COMMENT.match(grid[at, 0])) or (width > 1 and not filled[at, 1:].any()):
            comments.append(numbers[at])
            keep[at] = False
    if not keep.any():
        raise InputError(f"{source} has no rows of data below its header.")

    remarks = [row.number for row in misfits]
    used = [index for index, name in enumerate(names) if name or filled[:, index].any()]
    if len(used) < width:
        grid = grid[:, used]
    return DataTable(
        source=source,
        names=tuple(names[index] or f"column{position}" for position, index in enumerate(used, start=1)),
        cells=grid if keep.all() else grid[keep],
        rows=row_numbers[keep],
        left_out=note("a comment", sorted(comments)) + note("text below the table", remarks),
        empty_rows=tuple(sorted(empty_rows)),
        header=header.row,
        titles=note("above the table", header.above),
        index=("column1",) if header.names and not names[used[0]] else (),  # as pandas and R write it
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
        f"{source}, row {row.number}: expected {width} fields, but found {len(row.cells)}. {advice} "
        "If the layout was misread, set `separator` or `header`."
    )
