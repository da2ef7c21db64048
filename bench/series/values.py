"""A column of measurements, with NaN for what is missing, and doubts about what may be."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bench.errors import InputError
from bench.own.scaling import LARGEST
from bench.report.notice import Notice
from bench.tables.table import Table

_NINES = re.compile(r"-?9{3,}(\.9*)?|-9\.9+|-99(\.9+)?|-0\.99+|-?3276[78]|65535")


def read_values(table: Table, name: str, markers: tuple[str, ...]) -> NDArray[np.float64]:
    numbers, words = [], []
    for marker in markers:
        try:
            numbers.append(float(marker))
        except ValueError:
            words.append(marker.lower())
    if words:
        cells, column = table.cells.copy(), table.position(name)
        lowered = np.strings.lower(cells[:, column])
        cells[np.logical_or.reduce([lowered == word for word in words]), column] = ""
        table = replace(table, cells=cells)
    values = table.numbers(name)
    values[np.isin(values, numbers) | np.isnan(values)] = np.nan  # one NaN, whatever its sign was
    if (beyond := np.abs(values) > LARGEST).any():
        at = int(beyond.argmax())
        raise InputError(
            f"{table.place(at, name)}: {values[at]:g} is beyond the limit of {LARGEST:g}. Rescale the "
            f"column or, if this marks a missing value, set track.missing={values[at]}."
        )
    if np.isnan(values).all():
        raise InputError(f"{table.source}: the column {name!r} has no values.")
    return values + 0.0  # -0.0 is 0.0


def marker_notices(table: Table, name: str, values: NDArray[np.float64]) -> list[Notice]:
    """A marker is the least or greatest value, stands apart from the rest, and repeats or is all nines."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < 5:
        return []
    notices = []
    for end, others in ((0, levels[1:]), (-1, levels[:-1])):
        value, count, text = levels[end], counts[end], f"{levels[end]:.12g}"
        distance, span = np.abs(others - value).min(), np.ptp(others)
        alone_below_zero = value < 0 <= others.min() and value.is_integer() and count > 1
        stands_apart = distance > span / 2 and (count > 2 or _NINES.fullmatch(text))
        if stands_apart or alone_below_zero:
            message = (
                f"{table.place(int((values == value).argmax()), name)}: {text} occurs {count:,} "
                f"time{'s' * (int(count) > 1)} in this column, whose other values lie from {others[0]:g} to "
                f"{others[-1]:g}. It was read as a number. "
                f"If it marks a missing value, set track.missing={text}."
            )
            notices.append(Notice("likely_marker", message))
    return notices
