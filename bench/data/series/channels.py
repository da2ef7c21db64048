"""Which columns are measured, and their values."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.warning import ResultWarning
from bench.data.arrays.markers import marker_warnings
from bench.data.arrays.validation import LARGEST, precision_warnings
from bench.data.markers import Markers
from bench.data.tables.numbers import any_reading, is_missing, is_number
from bench.data.tables.table import DataTable

_SAMPLE = 50  # filled cells that tell what a column holds
_MOST_WARNINGS = 5  # of one kind, since hundreds of channels may share a fault


def without_markers(table: DataTable, names: Sequence[str], markers: Markers) -> DataTable:
    """The table with the words that mark a missing value erased from these columns."""
    markers.require_columns(table)
    words = {at: markers.words(name) for at, name in enumerate(table.names) if name in names}
    if not any(words.values()):
        return table
    cells = table.cells.copy()
    for column, own in words.items():
        for word in own:
            cells[np.strings.lower(cells[:, column]) == word, column] = ""
    return replace(table, cells=cells)


def all_channels(table: DataTable, taken: Sequence[str]) -> tuple[str, ...]:
    """The mostly numeric columns that are not `taken`, except a first one that counts in equal steps."""

    def is_channel(at: int) -> bool:
        cells = table.cells[:, at]
        sample = [text for text in cells[cells != ""][:_SAMPLE].tolist() if not is_missing(text)]
        return 2 * sum(map(is_number, sample)) > len(sample) and not (at == 0 and _counts(sample))

    channels = tuple(
        name for at, name in enumerate(table.names) if name not in (*taken, *table.index) and is_channel(at)
    )
    if not channels:
        raise InputError(f"{table.source} has no column of numbers for track.target=all.")
    return channels


def read_values(table: DataTable, names: Sequence[str], markers: Markers) -> NDArray[np.float64]:
    """The values of these columns, as (rows, columns), with NaN where one is missing."""
    return np.stack([_read_column(table, name, markers.numbers(name)) for name in names], axis=1)


def value_warnings(
    table: DataTable, names: Sequence[str], values: NDArray[np.float64], markers: Markers
) -> list[ResultWarning]:
    """Refuses a marker that the user has not named, and warns of lone extremes and of lost precision."""
    warnings: list[ResultWarning] = []
    for name, column in zip(names, values.T, strict=True):
        place, advice = partial(table.place, name=name), partial(markers.advice, name)
        for warning in (
            *([] if markers.keeps(name) else marker_warnings(column, place, advice)),
            *precision_warnings(f"The column {name!r}", column),
        ):
            if sum(each.code == warning.code for each in warnings) < _MOST_WARNINGS:
                warnings.append(warning)
    return warnings


def _counts(cells: Sequence[str]) -> bool:
    steps = np.diff([number for number in map(any_reading, cells) if number is not None])
    return len(steps) > 1 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-6, atol=0)


def _read_column(table: DataTable, name: str, markers: Sequence[float]) -> NDArray[np.float64]:
    values = table.numbers(name, missing_option="track.missing")
    values[np.isin(values, markers) | np.isnan(values)] = np.nan  # one NaN, whatever its sign was
    if (beyond := np.abs(values) > LARGEST).any():
        at = int(beyond.argmax())
        raise InputError(
            f"{table.place(at, name)}: {values[at]:g} is beyond the limit of {LARGEST:g}. Rescale the "
            f"column or, if this marks a missing value, set track.missing={values[at]}."
        )
    if np.isnan(values).all():
        raise InputError(f"{table.source}: the column {name!r} has no values.")
    return values + 0.0  # -0.0 is 0.0
