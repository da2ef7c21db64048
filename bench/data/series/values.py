"""A column of measurements, with NaN for what is missing, and doubts about what may be."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.warning import ResultWarning
from bench.data.arrays.markers import likely_markers
from bench.data.arrays.scaling import LARGEST
from bench.data.tables.table import Table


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


def marker_notices(table: Table, name: str, values: NDArray[np.float64]) -> list[ResultWarning]:
    return likely_markers(
        values, lambda at: table.place(at, name), "If it marks a missing value, set track.missing={}."
    )
