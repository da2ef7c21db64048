"""From rows of cells, whichever format they came in, to a `Table`."""

import array
import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.dtypes import StringDType

from bench.core.errors import InputError
from bench.data.tables.header import Header, Row, extent
from bench.data.tables.numbers import is_number
from bench.data.tables.table import Table

MAX_CELLS = 100_000_000
_CELLS_PER_BLOCK = 2_000  # rows that live long as Python lists cost memory and garbage collection
_UNIT = re.compile(r"\(.*\)|\[.*\]|[%-]?")


def assemble(source: str, header: Header, body: Iterable[Row], width: int) -> Table:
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
                misfits.append(Row(number, cells))
            elif cells:  # a blank line has none
                empty_rows.append(number)
        if misfits and (not _is_remark(misfits[-1]) or (numbers and numbers[-1] > misfits[0].number)):
            raise _misfit(source, misfits[0], width)
        if len(numbers) * width > MAX_CELLS:
            raise InputError(f"{source} has more than the limit of {MAX_CELLS:,} cells.")
        blocks.append(np.strings.strip(np.array(fitting, dtype=StringDType()).reshape(-1, width)))
    if not all(map(_is_remark, misfits)):
        raise _misfit(source, misfits[0], width)

    names = [*header.names[:width], *[""] * (width - len(header.names))]
    grid = np.concatenate(blocks) if blocks else np.empty((0, width), dtype=StringDType())
    filled, row_numbers = grid != "", np.array(numbers, dtype=np.int64)
    keep = filled.any(axis=1)
    empty_rows += row_numbers[~keep].tolist()
    left_out = note("text below the table", [row.number for row in misfits])
    if any(name and not is_number(name) for name in names):  # files that were joined end to end
        repeats = keep & np.logical_and.reduce([grid[:, index] == name for index, name in enumerate(names)])
        left_out += note("the header again", row_numbers[repeats].tolist())
        keep &= ~repeats
    if keep.any() and all(
        _UNIT.fullmatch(cell) and not re.search(r"^.\d", cell) for cell in grid[keep.argmax()]
    ):
        left_out += note("units", [row_numbers[keep.argmax()]])
        keep[keep.argmax()] = False
    if not keep.any():
        raise InputError(f"{source} has no rows of data below its header.")

    used = [index for index, name in enumerate(names) if name or filled[:, index].any()]
    if len(used) < width:
        grid = grid[:, used]
    return Table(
        source=source,
        names=tuple(names[index] or f"column{position}" for position, index in enumerate(used, start=1)),
        cells=grid if keep.all() else grid[keep],
        rows=row_numbers[keep],
        left_out=left_out,
        empty_rows=tuple(sorted(empty_rows)),
    )


def note(what: str, rows: Sequence[int]) -> tuple[str, ...]:
    """One entry of `Table.left_out`, or none without rows."""
    if not rows:
        return ()
    shown = ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8:,} more" if len(rows) > 8 else "")
    return (f"Left out {'rows' if len(rows) > 1 else 'row'} {shown}: {what}.",)


def _is_remark(row: Row) -> bool:
    return not any(is_number(cell.strip()) for cell in row.cells) or (
        extent(row.cells) == 1 and " " in row.cells[0].strip()
    )


def _misfit(source: str, row: Row, width: int) -> InputError:
    advice = (
        "Quote any value that holds the separator, such as a decimal comma, and name every column."
        if len(row.cells) > width
        else "Give every column a value or NA, or start the line with # to leave it out."
    )
    return InputError(
        f"{source}, row {row.number}: expected {width} fields, but found {len(row.cells)}. {advice}"
    )
