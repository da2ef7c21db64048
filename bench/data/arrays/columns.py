"""Tables as inputs: columns of numbers, dates and categories, any of which may have gaps."""

import datetime
import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.track import Fold
from bench.core.warning import ResultWarning
from bench.data.arrays.inputs import Encoding, Inputs
from bench.data.arrays.scaling import Scale, fixed_encoder, of_fold, varies
from bench.data.arrays.splits import Ids
from bench.data.arrays.validation import MOST_VALUES, as_numbers
from bench.data.tables.assembly import listed
from bench.data.tables.table import folded

Kind: TypeAlias = Literal["numbers", "dates", "categories"]

MOST_CATEGORIES = 100  # of one column, that get a feature each
_MOST_NAMED = 40  # columns in a sentence
_CODE = re.compile(r"[^\W\d_].*\d.*|\d{4,}[A-Z]{1,2}")  # matches a code, but not an amount with its unit
_NULLS = ("nan", "<NA>", "NaT")  # as pandas and NumPy print them


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    kind: Kind
    cells: NDArray[Any]  # numbers, or days since 1970, with NaN for a gap; or labels, with ""
    ignores_case: bool = False
    is_declared: bool = False  # whether the user said that it holds categories

    def key(self, label: str) -> str:
        return folded(label) if self.ignores_case else label

    @functools.cached_property
    def codes(self) -> Mapping[str, int]:
        """A number for each category, counting up in order of first appearance."""
        keys = dict.fromkeys(self.key(label) for label in dict.fromkeys(self.cells.tolist()) if label)
        return {key: code for code, key in enumerate(keys)}

    @functools.cached_property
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
    """The columns of the frame x, with the rows of the test's x appended if there is one."""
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
    """The columns of another frame, or of a dict, that have the same names as `columns`."""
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
    cells = [None if _is_null(cell) else cell for cell in array.tolist()]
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
        return Column(name, kind, np.array(converted, object), is_declared=_is_categorical(series))
    return Column(name, kind, as_numbers(place, np.array(converted)))


def _is_null(cell: Any) -> bool:
    """Whether a cell is empty or one of a frame's own nulls. The text "nan" is not a null."""
    return not cell if isinstance(cell, str) else cell is None or str(cell) in _NULLS


def _kind_of(first: Any, cells: Sequence[Any]) -> Kind:
    """The kind of a column of objects. Text is categories, unless it mostly spells numbers and not codes."""
    if isinstance(first, datetime.date):
        return "dates"
    if isinstance(first, str) and all(str(cell).isalnum() for cell in cells if cell is not None):
        return "categories"
    counts = Counter(str(cell) for cell in cells if cell is not None)
    numbers = sum(count for text, count in counts.items() if _spells_number(text))
    return (
        "numbers" if 2 * numbers >= counts.total() and not are_codes(counts, _spells_number) else "categories"
    )


def are_codes(texts: Collection[str], is_number: Callable[[str], bool]) -> bool:
    """Whether distinct cells are codes, such as 1016 beside K/7 1028, and not amounts with a stray word."""
    others = [text for text in texts if not is_number(text)]
    is_whole = all(text.isdigit() for text in texts if is_number(text))
    return is_whole and sum(bool(_CODE.fullmatch(text)) for text in others) >= max(3, len(others) / 2)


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
    """A cell as a category. 3.0 becomes 3, since pandas turns integers into floats where one is missing."""
    if isinstance(cell, list | tuple | dict | np.ndarray):
        raise TypeError(cell)
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def table_inputs(columns: Sequence[Column], warnings: Sequence[ResultWarning] = ()) -> Inputs:
    """A table's inputs. Each row is a sequence of one step, with a number or category code per column."""
    values = _stacked([column.values for column in columns])

    def read(frame: Any) -> NDArray[Any]:
        return _stacked(
            [own.coded(new.cells) for own, new in zip(columns, _like(columns, frame), strict=True)]
        )

    def without(names: Container[str]) -> Inputs:
        return table_inputs([column for column in columns if column.name not in names], warnings)

    return Inputs(
        values=values,
        about=f"that are rows of {len(columns):,} column{'s' * (len(columns) > 1)}",
        baseline="mlp",
        fit=lambda trains: _fitted(columns, values[:, 0], trains, read),
        complete=np.ones(len(values), bool),
        missing={column.name: int(np.isnan(column.values).sum()) for column in columns},
        warnings=warnings,
        without=without,
        as_seen=_stacked([_without_single_categories(column) for column in columns]),
    )


def _without_single_categories(column: Column) -> NDArray[Any]:
    """A column's values as a model sees them: categories that occur once get no feature, so look alike."""
    if column.kind != "categories":
        return column.values
    _, which, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    return np.where((counts[which] == 1) & ~np.isnan(column.values), -1, column.values)


def _stacked(columns: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
    return np.stack(columns, axis=1, dtype=np.float32)[:, None]


def _fitted(
    columns: Sequence[Column], table: NDArray[Any], trains: Sequence[Ids], read: Callable[[Any], Any]
) -> Callable[[Fold], Encoding]:
    """Fits the features: standardised numbers (0 in a gap), and flags for common categories and for gaps.

    All folds have the same features. One that a fold's training rows do not call for stays 0 in that fold.
    """
    is_varied = np.array([varies(table[train], table) for train in trains])
    has_gaps = np.array([(gaps := np.isnan(table[train])).any(0) & ~gaps.all(0) for train in trains])
    categories = [at for at, column in enumerate(columns) if column.kind == "categories"]
    common = {at: _common_by_fold(table[:, at], trains, is_varied[:, at]) for at in categories}
    numbers = np.array([at for at in np.flatnonzero(is_varied.any(0)) if at not in common], np.intp)
    flagged = np.array([at for at, own in common.items() for _ in range(own.shape[1])], np.intp)
    codes = np.concatenate([np.zeros((len(trains), 0)), *common.values()], axis=1, dtype=np.float32)
    gappy = np.flatnonzero(has_gaps.any(0))
    if not (used := {*numbers, *flagged, *gappy}):
        raise InputError("No column varies in the training rows, or repeats a category, so none is of use.")
    scale_of = Scale.by_fold(table[:, numbers], trains) if len(numbers) else None

    def encode(fold: Fold, x: Array) -> Array:
        parts = []
        if scale_of:
            amounts = jnp.nan_to_num(scale_of(fold).standardise(_taken(x, numbers)))
            parts.append(jnp.where(of_fold(is_varied[:, numbers], fold), amounts, 0))
        if len(flagged):
            parts.append(_taken(x, flagged) == of_fold(codes, fold))
        if len(gappy):
            parts.append(jnp.isnan(_taken(x, gappy)) & of_fold(has_gaps[:, gappy], fold))
        return jnp.concatenate(parts, axis=1, dtype=x.dtype)

    def named(places: Any) -> str:
        names = [
            f"{columns[at].name!r:.60}" + (f" ({common[at].shape[1]})" if at in common else "")
            for at in places
        ]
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
    train = table[trains[0]]
    covered = {
        at: np.isin(train[:, at], own[0]).sum() / max((~np.isnan(train[:, at])).sum(), 1)
        for at, own in common.items()
    }
    summary = [f"{how}: {named(places)}." for how, places in readings.items() if places]
    warnings = [_too_varied(columns[at], part) for at, part in covered.items() if 0 < part < 0.5]
    warnings += [
        each for at in categories if not columns[at].is_declared for each in _mostly_digits(columns[at])
    ]

    def encoding(fold: Fold) -> Encoding:
        features = functools.partial(encode, fold)
        return Encoding(fixed_encoder(features), features, read, summary=summary, warnings=warnings)

    return encoding


def _taken(x: Array, columns: Ids) -> Array:
    """Selects columns with int32 indices, so that the type is the same in a signature's float64 mode."""
    return jnp.asarray(x)[:, columns.astype(np.int32)]


def _common_by_fold(values: NDArray[Any], trains: Sequence[Ids], is_varied: NDArray[Any]) -> NDArray[Any]:
    """A row of each fold's common categories, padded with NaN, which equals no code."""
    rows: list[Any] = [
        _common(values[train]) if is_used else [] for train, is_used in zip(trains, is_varied, strict=True)
    ]
    most = max(map(len, rows))
    return np.array([[*row, *[np.nan] * (most - len(row))] for row in rows])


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


def _mostly_digits(column: Column) -> list[ResultWarning]:
    labels = Counter(filter(None, column.cells.tolist()))
    others = [text for text in labels if not text.isdigit()]
    if not others or 2 * sum(map(labels.__getitem__, others)) >= labels.total():
        return []
    message = (
        f"Most cells of the column {column.name!r:.60} are numbers, but it was read as categories, since it "
        f"has codes such as {others[0]!r:.40}."
    )
    return [ResultWarning("ambiguous_input", message)]
