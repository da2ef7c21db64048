"""From a header and rows of cells, in whichever format they came, to a `DataTable`."""

import array
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.dtypes import StringDType

from bench.core.errors import InputError
from bench.data.tables.header import Header, RawRow, extent
from bench.data.tables.numbers import is_number
from bench.data.tables.table import DataTable

MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000
_CELLS_PER_BLOCK = 2_000  # rows that live long as Python lists cost memory and garbage collection


def assemble(source: str, header: Header, body: Iterable[RawRow], width: int) -> DataTable:
    """Builds a table from rows of `width` cells. One with more or fewer may have shifted and is refused."""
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
    if header.is_unlike_data:  # files that were joined end to end
        repeats = keep & np.logical_and.reduce([grid[:, index] == name for index, name in enumerate(names)])
        left_out += note("the header again", row_numbers[repeats].tolist())
        keep &= ~repeats
    if not keep.any():
        raise InputError(f"{source} has no rows of data below its header.")

    used = [index for index, name in enumerate(names) if name or filled[:, index].any()]
    if len(used) < width:
        grid = grid[:, used]
    lower = [[*row.cells, *[""] * width] for row in header.lower_rows]
    return DataTable(
        source=source,
        names=tuple(names[index] or f"column{position}" for position, index in enumerate(used, start=1)),
        cells=grid if keep.all() else grid[keep],
        rows=row_numbers[keep],
        left_out=left_out,
        empty_rows=tuple(sorted(empty_rows)),
        subheads=tuple(" ".join(cells[index] for cells in lower).strip() for index in used),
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
