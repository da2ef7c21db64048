"""Signs that time does not run down the rows: it runs up them, or across the columns."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.text import plain, quoted
from bench.core.warning import ResultWarning
from bench.data.series.dates import is_date
from bench.data.tables.assembly import listed
from bench.data.tables.numbers import any_reading, has_digit, is_missing, is_number
from bench.data.tables.table import DataTable

_BLOCKS, _ROWS_PER_BLOCK = 20, 20  # that show which way a column runs
_FALLS_PER_RISE = 50  # of numbers, so that one row out of place hides nothing
_FALLS_PER_RISE_IN_TEXT = 5  # where a day or a month starts again
_LEAST_TIMES = 3


def falling_columns(
    table: DataTable, names: Sequence[str], order: NDArray[np.intp], groups: NDArray[np.int64]
) -> list[str]:
    """The columns in `names` that decrease within each group, in `order`, as a reversed time column does.

    Text is judged by its digits, so that a date needs no known spelling to be noticed.
    """
    starts = np.linspace(0, max(0, len(table) - _ROWS_PER_BLOCK), _BLOCKS).astype(int)
    sample = np.unique(np.minimum(starts[:, None] + np.arange(_ROWS_PER_BLOCK), len(table) - 1))
    rows = order[sample]
    return [
        name
        for at, name in enumerate(table.names)
        if name in names and _falls(table.cells[rows, at].tolist(), groups[rows].tolist())
    ]


def ask_for_the_time(table: DataTable, name: str) -> InputError:
    option = quoted(plain(f"track.time={name}"))
    return InputError(
        f"{table.source}: the column {name!r} is decreasing, so the file may have its newest row first. If "
        f"this is the time, set {option}. If the oldest row is first, set track.time=null."
    )


def falling_warning(name: str, time: Sequence[str]) -> ResultWarning:
    order = f"the order of {listed(time)}" if time else "the file's order"
    message = f"The column {name!r} is decreasing, in {order}. If it is the time, the series runs backwards."
    return ResultWarning("falling_column", f"{message} Then set track.time to it.")


def require_series_in_columns(table: DataTable) -> None:
    """Refuses a table with a row for each series, whose names are times."""
    first_row = table.cells[0].tolist()
    for heads in (table.names, first_row):  # years pass for data, so they may not have become the names
        times = [head for head in heads if _is_time(head)]
        is_ordered = not all(map(str.isdecimal, times)) or len(set(np.diff(list(map(int, times))))) == 1
        is_labelled = not is_number(first_row[0]) or heads is table.names
        if is_labelled and is_ordered and len(set(times)) >= max(_LEAST_TIMES, len(heads) / 2):
            raise InputError(
                f"{table.source} has times across the top: {listed(times, 3)}. Each series must be a column, "
                "with a row for each time: transpose the table. If the rows are in time order after all, set "
                "track.time=null."
            )


def _is_time(text: str) -> bool:
    if year := re.fullmatch(r"\D{0,2}(\d{4})(\s.*)?", text):
        return 1700 <= int(year[1]) <= 2200
    return has_digit(text) and not is_number(text) and is_date(text)


def _falls(cells: list[str], groups: list[int]) -> bool:
    def mostly(keys: list[Any], ratio: int) -> bool:
        known = [(group, key) for group, key in zip(groups, keys, strict=True) if key is not None]
        steps = [(one, other) for (own, one), (later, other) in itertools.pairwise(known) if own == later]
        falls, rises = sum(one > other for one, other in steps), sum(one < other for one, other in steps)
        return falls >= 2 and falls > ratio * rises

    numbers = list(map(any_reading, cells))
    if 2 * (len(cells) - numbers.count(None)) > sum(not is_missing(cell) for cell in cells):
        return mostly(numbers, _FALLS_PER_RISE)
    digits = [[int(run) for run in re.findall(r"\d{1,30}", cell[:100])] or None for cell in cells]
    last_first = [each and each[::-1] for each in digits]
    return mostly(digits, _FALLS_PER_RISE_IN_TEXT) or mostly(last_first, _FALLS_PER_RISE_IN_TEXT)
