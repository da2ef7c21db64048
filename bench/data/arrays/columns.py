"""Tables as inputs: columns of numbers, dates and categories, any of which may have gaps."""

import datetime
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.warning import ResultWarning
from bench.data.arrays.inputs import Encoding, Inputs
from bench.data.arrays.scaling import Scale, fixed_encoder
from bench.data.arrays.splits import Ids
from bench.data.arrays.validation import MOST_VALUES, as_numbers
from bench.data.tables.assembly import listed
from bench.data.tables.table import folded

Kind: TypeAlias = Literal["numbers", "dates", "categories"]

MOST_CATEGORIES = 100  # of one column, that get a feature each
_MOST_NAMED = 40  # columns in a sentence
_GAPS = ("", "nan", "<NA>", "NaT")  # as pandas and NumPy print them


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    kind: Kind
    cells: NDArray[Any]  # numbers, or days since 1970, with NaN for a gap; or labels, with ""
    ignores_case: bool = False

    def key(self, label: str) -> str:
        return folded(label) if self.ignores_case else label

    @cached_property
    def codes(self) -> Mapping[str, int]:
        """A number for each category, counting up in order of first appearance."""
        keys = dict.fromkeys(self.key(label) for label in dict.fromkeys(self.cells.tolist()) if label)
        return {key: code for code, key in enumerate(keys)}

    @cached_property
    def values(self) -> NDArray[np.float64]:
        return self.coded(self.cells)

    def coded(self, cells: NDArray[Any]) -> NDArray[np.float64]:
        """Cells as numbers, with NaN for a gap, and -1 for a category that this column lacks."""
        if self.kind != "categories":
            return cells
        labels = cells.tolist()
        codes = {label: self.codes.get(self.key(label), -1) if label else np.nan for label in set(labels)}
        return np.fromiter(map(codes.__getitem__, labels), float, len(labels))

    def followed_by(self, other: "Column") -> "Column":
        return replace(self, cells=np.concatenate([self.cells, other.cells]))


def is_frame(x: Any) -> bool:
    return hasattr(x, "columns") and hasattr(x, "dtypes")


def _is_categorical(series: Any) -> bool:
    return str(getattr(series, "dtype", "")).lower().startswith(("categor", "enum"))


def frame_columns(frames: Sequence[Any]) -> list[Column]:
    """Of x, followed by the test's x if there is one."""
    first, *others = frames
    names = Counter(map(str, first.columns))
    if not names:
        raise InputError("x has no columns.")
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(f"x has more than one column named {listed(repeated)}. Rename all but one.")
    if len(first) * len(names) > MOST_VALUES:
        raise InputError(f"x has {len(first) * len(names):,} values, above the limit of {MOST_VALUES:,}.")
    columns = [_column(str(name), first[name]) for name in first.columns]
    for other in others:
        columns = [own.followed_by(new) for own, new in zip(columns, _like(columns, other), strict=True)]
    return columns


def _like(columns: Sequence[Column], frame: Any) -> list[Column]:
    """The columns of another frame, or of a dict, that have these names."""
    if not (is_frame(frame) or isinstance(frame, Mapping)):
        raise InputError(f"Expected a DataFrame, or a dict of its columns, not a {type(frame).__name__}.")
    names = {str(name): name for name in (frame.columns if is_frame(frame) else frame)}
    if absent := [column.name for column in columns if column.name not in names]:
        raise InputError(f"The new examples lack the columns {listed(absent)}.")
    found = [_column(column.name, frame[names[column.name]], column.kind) for column in columns]
    if len(counts := {len(column.cells) for column in found}) > 1 or 0 in counts:
        raise InputError(
            f"Each column must have a row for each example, but their rows are {sorted(counts)}."
        )
    return found


def _column(name: str, series: Any, kind: Kind | None = None) -> Column:
    array, place = np.asarray(series), f"x[{name!r}]"
    kind = kind or ("categories" if _is_categorical(series) else None)
    if array.ndim != 1:
        raise InputError(f"{place} must have one value in each row, not the shape {array.shape}.")
    if kind != "categories" and array.dtype.kind in "biufc":
        return Column(name, "numbers", as_numbers(place, array).astype(float))
    if kind != "categories" and array.dtype.kind in "mM":
        is_date = array.dtype.kind == "M"
        days = (array - np.datetime64("1970-01-01") if is_date else array) / np.timedelta64(1, "D")
        return Column(name, "dates" if is_date else "numbers", days)
    cells = [None if cell is None or str(cell) in _GAPS else cell for cell in array.tolist()]
    first = next((cell for cell in cells if cell is not None), None)
    kind = kind or _kind_of(first, cells)
    convert: Any = {"numbers": float, "dates": _days, "categories": _label}[kind]
    converted = []
    for row, cell in enumerate(cells):
        try:
            converted.append(("" if kind == "categories" else np.nan) if cell is None else convert(cell))
        except (TypeError, ValueError):
            raise InputError(
                f"{place} holds {kind}, but its row {row}, counted from 0, is {cell!r:.60}. Write None for "
                'a gap, or make the column categories with astype("category").'
            ) from None
    if kind == "categories":
        return Column(name, kind, np.array(converted, object))
    return Column(name, kind, as_numbers(place, np.array(converted)))


def _kind_of(first: Any, cells: Sequence[Any]) -> Kind:
    """Text is categories, unless most of it spells numbers."""
    if isinstance(first, datetime.date):
        return "dates"
    counts = Counter(str(cell) for cell in cells if cell is not None)
    numbers = sum(count for text, count in counts.items() if _spells_number(text))
    return "numbers" if 2 * numbers >= counts.total() else "categories"


def _spells_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return "_" not in text  # which Python reads as a mark between thousands


def _days(moment: Any) -> float:
    if getattr(moment, "tzinfo", None):
        return moment.timestamp() / 86_400
    return float((np.datetime64(moment, "us") - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


def _label(cell: Any) -> str:
    """pandas makes floats of whole numbers where one is missing."""
    if isinstance(cell, list | tuple | dict | np.ndarray):
        raise TypeError(cell)
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def table_inputs(columns: Sequence[Column], warnings: Sequence[ResultWarning] = ()) -> Inputs:
    """An example is a sequence of one step, with a number or a category's code for each column."""
    values = _stacked([column.values for column in columns])

    def read(frame: Any) -> NDArray[Any]:
        return _stacked(
            [own.coded(new.cells) for own, new in zip(columns, _like(columns, frame), strict=True)]
        )

    return Inputs(
        values=values,
        about=f"that are rows of {len(columns):,} column{'s' * (len(columns) > 1)}",
        baseline="mlp",
        fit=lambda train: replace(_fitted(columns, values[train, 0]), read=read),
        complete=np.ones(len(values), bool),
        missing={column.name: int(np.isnan(column.values).sum()) for column in columns},
        warnings=warnings,
    )


def _stacked(columns: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
    return np.stack(columns, axis=1, dtype=np.float32)[:, None]


def _fitted(columns: Sequence[Column], train: NDArray[Any]) -> Encoding:
    """Features: each number standardised, 0 in a gap; a flag for each common category, and for each gap."""
    gaps = np.isnan(train)
    varies = np.fmax.reduce(train) > np.fmin.reduce(train)
    kept = {at: _common(train[:, at]) for at, column in enumerate(columns) if column.kind == "categories"}
    numbers = np.array([at for at in np.flatnonzero(varies) if at not in kept], int)
    flagged = np.array([at for at, codes in kept.items() if varies[at] for _ in codes], int)
    codes = np.array([code for at, own in kept.items() if varies[at] for code in own], np.float32)
    gappy = np.flatnonzero(gaps.any(0) & ~gaps.all(0))
    if not (used := {*numbers, *flagged, *gappy}):
        raise InputError("No column varies in the training rows, or repeats a category, so none is of use.")
    scale = Scale.of(train[:, numbers]) if len(numbers) else Scale(*np.ones((2, 0), np.float32))

    def encode(x: Array) -> Array:
        amounts = jnp.nan_to_num(scale.standardise(x[:, numbers]))
        return jnp.concatenate([amounts, x[:, flagged] == codes, jnp.isnan(x[:, gappy])], axis=1)

    def named(places: Any) -> str:
        names = [f"{columns[at].name!r:.60}" + (f" ({len(kept[at])})" if at in kept else "") for at in places]
        return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (
            len(names) > _MOST_NAMED
        )

    readings = {
        "Numbers": [at for at in numbers if columns[at].kind == "numbers"],
        "Dates, as a count of days": [at for at in numbers if columns[at].kind == "dates"],
        "Categories, with a flag for each that training repeats": sorted(set(flagged)),
        "With gaps, which are flagged, and filled with the training mean if numbers": list(gappy),
        "Not used, as constant or never repeated in training": sorted(set(range(len(columns))) - used),
    }
    covered = {
        at: np.isin(train[:, at], own).sum() / max((~gaps[:, at]).sum(), 1) for at, own in kept.items()
    }
    return Encoding(
        fixed_encoder(encode),
        features=encode,
        summary=[f"{how}: {named(places)}." for how, places in readings.items() if places],
        warnings=[
            _too_varied(columns[at], part) for at, part in covered.items() if varies[at] and 0 < part < 0.5
        ],
    )


def _common(values: NDArray[Any]) -> Ids:
    """The commonest categories that occur at least twice. Ties go by the training rows' order."""
    codes, first, counts = np.unique(values[~np.isnan(values)], return_index=True, return_counts=True)
    order = np.lexsort((first, -counts))[:MOST_CATEGORIES]
    return codes[order[counts[order] > 1]].astype(np.intp)


def _too_varied(column: Column, covered: float) -> ResultWarning:
    example = next(filter(None, column.cells))
    message = (
        f"The column {column.name!r:.60}, with cells such as {example!r:.40}, was read as categories, and "
        f"only {covered:.0%} of its training rows have a common one. Write amounts as plain numbers."
    )
    return ResultWarning("ambiguous_input", message)
