"""Checks a user's values, turns them into numbers with NaN for what is missing, and warns of odd ones."""

import math
from collections.abc import Sequence
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bench.core.errors import InputError, require_choice
from bench.core.track import Task
from bench.core.warning import ResultWarning

MOST_VALUES = 250_000_000  # 1 GB in float32
MOST_GUESSED_CLASSES = 20
LARGEST = 1e15  # sums of squares of larger values overflow in float32
_COARSEST_ROUNDING = 1e-3  # of a column's spread


def as_array(name: str, given: ArrayLike) -> NDArray[Any]:
    require_few_values(name, given)
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{name} is not one array. Its examples must all have one shape. ({error})"
        ) from None
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} must be an array with one row per example, not {given!r:.60}.")
    require_few_values(name, array)
    masked = np.ma.getmaskarray(given) if isinstance(given, np.ma.MaskedArray) else np.False_
    if array.dtype.kind == "f" and not _holds_whole_values(given):
        return np.where(masked, np.nan, array) if masked.any() else array
    if array.dtype.kind == "f":  # pandas makes floats of integers and categories where one is missing
        masked, array = np.isnan(array), np.asarray(cast(Any, given).astype(object))
    # As objects, labels stay labels beside a missing one.
    return np.where(masked, cast(Any, None), array.astype(object)) if masked.any() else array


def _holds_whole_values(given: object) -> bool:
    dtype = getattr(given, "dtype", None)
    return str(dtype) == "category" or getattr(dtype, "kind", "f") in "biu"


def require_few_values(name: str, given: object) -> None:
    if (size := math.prod(getattr(given, "shape", ()))) > MOST_VALUES:
        raise InputError(f"{name} has {size:,} values, above the limit of {MOST_VALUES:,}.")


def joined(name: str, parts: Sequence[ArrayLike]) -> NDArray[Any]:
    """The parts as one new array: the user's own examples, then the test's if there are any."""
    columns = [list(getattr(part, "columns", ())) for part in parts]
    if all(columns) and columns[0] != columns[-1]:
        raise InputError(
            f"{name} has the columns {columns[0]}, but {columns[-1]} in `test`. Put them in one order."
        )
    arrays = list(map(as_array, (name, f"The test's {name}"), parts))
    if arrays[0].shape[1:] != arrays[-1].shape[1:]:
        raise InputError(
            f"An example of {name} has the shape {arrays[0].shape[1:]}, but {arrays[-1].shape[1:]} in `test`."
        )
    try:
        return np.concatenate(arrays)
    except TypeError:
        raise InputError("`test` must hold the same kinds of value as x and y.") from None


def as_numbers(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    try:
        values = array if array.dtype == np.float32 else array.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must hold numbers, with NaN where one is missing: {error}.") from None
    if len(beyond := np.argwhere(np.abs(values) > LARGEST)):
        raise InputError(
            f"{name}{beyond[0].tolist()} is {values[tuple(beyond[0])]:g}, beyond the limit of {LARGEST:g}. "
            "Rescale it, or write NaN for a missing value."
        )
    return values


def holds_labels(y: NDArray[Any], task: Task | None) -> bool:
    if task is not None:
        require_choice("task", task, get_args(Task))
        return task == "classification"
    if y.dtype.kind == "O":
        known = [value for value in y.flat if value is not None]
        if not all(type(value) is int for value in known):
            return any(isinstance(value, str | bool) for value in known)
        y = np.array(known)
    if y.dtype.kind in "iu" and (distinct := len(np.unique(y))) > MOST_GUESSED_CLASSES:
        raise InputError(
            f"y holds {distinct:,} different integers, which could be labels or amounts. "
            'Pass task="classification" or task="regression".'
        )
    return y.dtype.kind in "biuUST"


def as_labels(y: NDArray[Any]) -> tuple[list[str], NDArray[np.float64]]:
    """The names of the classes in sorted order, and each label's number among them, or NaN."""
    texts = y.astype(str)
    known = ~np.isin(texts, ("nan", "<NA>", "")) & np.array([value is not None for value in y.flat]).reshape(
        y.shape
    )
    classes, numbers = np.unique((texts if y.dtype.kind == "O" else y)[known], return_inverse=True)
    if len(classes) < 2:
        only = f": every label is {str(classes[0])!r:.60}" if len(classes) else ""
        raise InputError(f"y holds fewer than two classes{only}, so there is nothing to tell apart.")
    labels = np.full(y.shape, np.nan)
    labels[known] = numbers
    return classes.astype(str).tolist(), labels


def as_groups(groups: ArrayLike, count: int, with_test: int) -> NDArray[np.intp]:
    labels = as_array("groups", groups)
    if labels.shape not in ((count,), (with_test,)):
        raise InputError(f"groups must hold one label for each of {count:,} examples, not {labels.shape}.")
    return np.unique(labels.astype(str), return_inverse=True)[1]


def column_warnings(name: str, values: NDArray[Any]) -> list[ResultWarning]:
    """The warnings about the precision of each column along the last axis."""
    columns = values.reshape(-1, values.shape[-1]).T
    return [each for at, own in enumerate(columns) for each in precision_warnings(f"{name}[..., {at}]", own)]


def precision_warnings(name: str, values: NDArray[Any]) -> list[ResultWarning]:
    """Warns of a column whose variation is lost when it is stored in float32."""
    known = values[~np.isnan(values)].astype(np.float64)
    if not known.size or known.min() == known.max():
        return []
    rounding = np.abs(known.astype(np.float32) - known).max()
    if rounding <= _COARSEST_ROUNDING * known.std() and known.std() > 1 / LARGEST:
        return []
    message = (
        f"{name} varies by about {known.std():.2g} around {known.mean():.9g}, which float32 cannot "
        "resolve well. Subtract a constant from it, or change its unit."
    )
    return [ResultWarning("lost_precision", message)]
