"""What a track needs to know about its inputs, and readers for arrays, images and dicts of arrays."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.model import Model
from bench.core.track import Fold
from bench.core.types import PyTree
from bench.core.warning import ResultWarning
from bench.data.arrays.scaling import Scale, fixed_encoder
from bench.data.arrays.splits import Ids, Mask
from bench.data.arrays.validation import as_array, as_numbers, column_warnings, joined
from bench.data.references import RIDGE_FEATURES

Shape = tuple[int, ...]  # of one example

_PIXELS_PER_STEP = 64  # that cost a small network about as much as one time step does


@dataclass(frozen=True)
class Encoding:
    """The preprocessing fitted to the training rows. `encoder`, `read` and `length_of` are as in `Track`."""

    encoder: Callable[[int], Model]
    features: Callable[[PyTree], Array] | None = None  # of an example or a position, for a linear reference
    read: Callable[[Any], PyTree] | None = None
    length_of: Callable[[Array], Array] | None = None
    vocabulary: int | None = None
    summary: Sequence[str] = ()
    warnings: Sequence[ResultWarning] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Inputs:
    """Every example's input, those of a separate test set last."""

    values: PyTree  # as a batch holds them, with a row for each example
    about: str  # completes "Read 100 examples"
    baseline: str
    fit: Callable[[Sequence[Ids]], Callable[[Fold], Encoding]]  # given the training rows of each fold
    complete: Mask
    missing: Mapping[str, int]
    time: int | None = None  # where a target may follow the input step by step
    lengths: Ids | None = None  # where there is padding
    cost: int = 1  # of an example, in time steps
    warnings: Sequence[ResultWarning] = ()
    without: Callable[[Container[str]], "Inputs"] | None = None  # leaves out columns, where there are any
    as_seen: PyTree = None  # in place of `values`, where a model cannot tell some of those apart


def sequence_shape(shape: Shape) -> tuple[int, int]:
    """An example's shape as (time, features). Flat features are a sequence of one step."""
    if len(shape) not in (1, 2) or 0 in shape:
        raise InputError(
            "One example of x must have the shape (time, features) or (features,), or in from_arrays "
            f"(height, width, channels), not {shape}. Give a single feature an axis of its own with "
            "x[..., None], and flatten any further axes."
        )
    return (1, *shape)[-2], shape[-1]


def standardising(scale: Scale) -> Encoding:
    features = len(scale.mean)

    def encode(example: Array) -> Array:
        if example.shape[-1] != features:
            raise InputError(f"Expected {features} features, but an example has the shape {example.shape}.")
        return scale.standardise(jnp.atleast_2d(example))

    return Encoding(fixed_encoder(encode))


def fitted_scale(
    values: NDArray[Any], encoding: Callable[[Scale], Encoding] = standardising
) -> Callable[[Sequence[Ids]], Callable[[Fold], Encoding]]:
    """The `fit` of inputs that need nothing but their scale."""

    def fit(trains: Sequence[Ids]) -> Callable[[Fold], Encoding]:
        scale = Scale.by_fold(values, trains)
        return lambda fold: encoding(scale(fold))

    return fit


def array_inputs(array: NDArray[Any]) -> Inputs:
    shape = sequence_shape(array.shape[1:])
    exact = as_numbers("x", array).reshape(-1, *shape)
    values = exact.astype(np.float32)

    def without(names: Container[str]) -> Inputs:
        """The inputs with these columns set to 0. They stay, so that a predictor takes the user's array."""
        is_used = np.array([str(at) not in names for at in range(shape[1])])
        rest = np.where(is_used, values, 0)

        def encoding(scale: Scale) -> Encoding:
            masked = fixed_encoder(lambda x: jnp.where(is_used, scale.standardise(jnp.atleast_2d(x)), 0))
            return Encoding(masked)

        return replace(inputs, values=rest, fit=fitted_scale(rest, encoding), complete=_complete(rest))

    inputs = Inputs(
        values=values,
        about=f"of the shape (time, features) = {shape}",
        baseline="mlp" if array.ndim == 2 else "rnn_small",
        fit=fitted_scale(values),
        complete=_complete(values),
        missing={"x": int(np.isnan(values).sum())},
        time=shape[0] if array.ndim == 3 else None,
        cost=shape[0],
        warnings=column_warnings("x", exact),
        without=without,
    )
    return inputs


def image_inputs(array: NDArray[Any]) -> Inputs:
    values = as_numbers("x", array).astype(np.float32, copy=False)
    height, width, channels = shape = values.shape[1:]
    shrink = max(1, math.sqrt(math.prod(shape) / RIDGE_FEATURES))
    thumbnail = (max(1, int(height / shrink)), max(1, int(width / shrink)), channels)
    message = (
        f"x was read as images of {height} by {width} pixels with {channels} channels. If the channels "
        "come first, pass x.transpose(0, 2, 3, 1)."
    )

    def encoding(scale: Scale) -> Encoding:
        return Encoding(
            standardising(scale).encoder,
            features=lambda image: jax.image.resize(image, thumbnail, "linear"),
            read=lambda new: _like(values, "x", new),
        )

    return Inputs(
        values=values,
        about=f"that are images of the shape (height, width, channels) = {shape}",
        baseline="cnn",
        fit=fitted_scale(values, encoding),
        complete=_complete(values),
        missing={"x": int(np.isnan(values).sum())},
        cost=max(1, height * width // _PIXELS_PER_STEP),
        warnings=[ResultWarning("ambiguous_input", message)] if height <= 4 < channels else [],
    )


def dict_inputs(parts: Sequence[Any]) -> Inputs:
    """The inputs of a dict of arrays. `parts` are x, and the test's x if there is one."""
    names = list(parts[0])
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"A dict of arrays needs names that are text, but its keys are {names!r:.60}.")
    for part in parts:
        _require_entries(part, names)
    values = {name: _entry(name, [part[name] for part in parts]) for name in sorted(names)}

    scaled = [name for name, entry in values.items() if _holds_amounts(entry)]

    def fit(trains: Sequence[Ids]) -> Callable[[Fold], Encoding]:
        columns = {name: values[name] if values[name].ndim > 1 else values[name][:, None] for name in scaled}
        scales = {name: Scale.by_fold(entry, trains) for name, entry in columns.items()}
        return lambda fold: encoding({name: scale(fold) for name, scale in scales.items()})

    def encoding(scales: Mapping[str, Scale]) -> Encoding:
        def encode(x: Mapping[str, Array]) -> dict[str, Array]:
            return {
                **x,
                **{name: scales[name].standardise(x[name]).reshape(x[name].shape) for name in scaled},
            }

        def read(new: Any) -> PyTree:
            _require_entries(new, names)
            return {name: _like(entry, f"x[{name!r}]", new[name]) for name, entry in values.items()}

        return Encoding(
            fixed_encoder(encode),
            features=lambda x: jnp.concatenate([entry.ravel() for entry in x.values()], dtype=jnp.float32),
            read=read,
            summary=[f"Standardised: {', '.join(map(repr, scaled)) or 'none'}. Any other entry is as given."],
        )

    return Inputs(
        values=values,
        about="that are dicts of "
        + ", ".join(f"{name!r} {entry.shape[1:]}" for name, entry in values.items()),
        baseline="mlp",
        fit=fit,
        complete=np.logical_and.reduce([_complete(entry) for entry in values.values()]),
        missing={name: int(np.isnan(entry).sum()) for name, entry in values.items()},
        cost=max(1, sum(entry[0].size for entry in values.values()) // _PIXELS_PER_STEP),
    )


def _require_entries(x: Any, names: Sequence[str]) -> None:
    if not isinstance(x, Mapping) or set(x) != set(names):
        came = list(x) if isinstance(x, Mapping) else f"a {type(x).__name__}"
        raise InputError(f"Expected a dict with the entries {list(names)}, not {came}.")
    counts = {name: len(as_array(f"x[{name!r}]", x[name])) for name in names}
    if len(set(counts.values())) > 1:
        raise InputError(f"Each entry of x must have a row for each example, but their rows are {counts}.")


def _entry(name: str, parts: Sequence[Any]) -> NDArray[Any]:
    """One entry of the dict as an array. Integers stay integers, since they may be indices."""
    array = joined(f"x[{name!r}]", parts)
    numbers = as_numbers(f"x[{name!r}]", array)
    is_index = array.dtype.kind in "iu" and np.abs(numbers).max() < 2**31
    return array.astype(np.int32) if is_index else numbers.astype(np.float32)


def _holds_amounts(entry: NDArray[Any]) -> bool:
    """Whether an entry should be scaled. Indices, masks and adjacency matrices would lose their meaning."""
    is_square = entry.ndim == 3 and entry.shape[1] == entry.shape[2] > 1
    return entry.dtype.kind == "f" and not is_square and not np.isin(entry, (0, 1)).all()


def _complete(values: NDArray[Any]) -> Mask:
    return ~np.isnan(values).reshape(len(values), -1).any(1)


def _like(known: NDArray[Any], name: str, new: Any) -> NDArray[Any]:
    array = as_array(name, new)
    if array.shape[1:] != known.shape[1:] or not np.can_cast(array.dtype, known.dtype, "same_kind"):
        raise InputError(
            f"Expected {name} as {known.dtype} in the shape (examples, *{known.shape[1:]}), "
            f"not as {array.dtype} in the shape {array.shape}."
        )
    return array.astype(known.dtype)
