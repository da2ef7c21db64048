"""Applies an idea's hooks, and holds what each returns to the shapes that training needs."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.errors import InputError
from bench.core.idea import Idea
from bench.core.track import Batch, Track
from bench.core.types import PyTree, Setting
from bench.data.metrics import cross_entropy

_MOST_PATHS = 40  # in a message


def paths_of(params: PyTree) -> list[str]:
    """The leaves' paths in order, such as `model/Dense_0/kernel`."""
    leaves = jax.tree.leaves_with_path(params)
    return [jax.tree_util.keystr(path, simple=True, separator="/") for path, _ in leaves]


def is_in(part: str, path: str) -> bool:
    """Whether a path contains a part. A match starts where a word does, and never ends inside a number.

    So `Dense_1` is not in `Dense_10`.
    """
    return bool(re.search(rf"(?<![^\W_]){re.escape(part)}(?!(?<=\d)\d)", path))


def some_paths(paths: Sequence[str], most: int = _MOST_PATHS) -> str:
    return ", ".join(paths[:most]) + (f" and {len(paths) - most} more" if len(paths) > most else "")


def frozen_in(idea: Idea, params: PyTree) -> PyTree:
    """Whether each parameter is frozen."""
    paths = paths_of(params)
    for part in idea.frozen:
        if not any(is_in(part, path) for path in paths):
            raise InputError(
                f"`frozen` of {idea.name} has {part!r}, which is in no parameter's path. "
                f"The paths are: {some_paths(paths)}."
            )
    frozen = [any(is_in(part, path) for part in idea.frozen) for path in paths]
    if idea.frozen and all(frozen):
        raise InputError(f"`frozen` of {idea.name} leaves nothing to train of: {some_paths(paths)}.")
    return jax.tree.unflatten(jax.tree.structure(params), frozen)


def where_frozen(frozen: PyTree, kept: PyTree, others: PyTree) -> PyTree:
    return jax.tree.map(lambda is_frozen, one, other: one if is_frozen else other, frozen, kept, others)


def changed_params(idea: Idea, role: str, setting: Setting, params: PyTree, *arguments: Any) -> PyTree:
    """The result of a hook that returns parameters like `params`."""
    result = idea.call(role, setting, *arguments)
    _require_like(idea, role, "parameters", params, result)
    return result


def initialised(idea: Idea, setting: Setting, key: Array, params: PyTree) -> PyTree:
    model = changed_params(idea, "init", setting, params["model"], key, params["model"])
    return {**params, "model": jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), model)}


def augmented(idea: Idea, setting: Setting, key: Array, batch: Batch) -> Batch:
    result = idea.call("augment", setting, key, batch.x, batch.y)
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise idea.fault("augment", f"must return (x, y), not {_described(result)}")
    x, y = result
    _require_like(idea, "augment", "an x", batch.x, x)
    if not are_probabilities(y, batch.y):
        _require_like(
            idea, "augment", "a y, or for labels their probabilities along a new last axis,", batch.y, y
        )
    return batch._replace(x=x, y=y)


def are_probabilities(y: Any, labels: Any) -> bool:
    """Whether `y` stands for those labels, with an axis for the classes."""
    if not (_is_array(y) and _is_array(labels)) or y.shape[:-1] != labels.shape:
        return False
    return jnp.issubdtype(labels.dtype, jnp.integer) and jnp.issubdtype(y.dtype, jnp.floating)


def losses(
    idea: Idea, setting: Setting, track: Track, predictions: Array, batch: Batch, labels: Any
) -> Array:
    """The losses, shaped like the batch's weights. `labels` are its targets before any augmentation."""
    is_soft = are_probabilities(batch.y, labels)
    if is_soft and batch.y.shape != predictions.shape:
        raise idea.fault(
            "augment",
            f"must give probabilities of the logits' shape {predictions.shape}, not {batch.y.shape}",
        )
    if idea.loss is None:
        return _expected_loss(track, predictions, batch.y) if is_soft else track.loss(predictions, batch.y)
    result, wanted = idea.call("loss", setting, predictions, batch.y), batch.weights.shape
    shapes = (wanted, getattr(predictions, "shape", wanted))
    if not (_is_array(result) and result.shape in shapes and jnp.issubdtype(result.dtype, jnp.floating)):
        raise idea.fault(
            "loss",
            f"must return floats of the shape {wanted}, one for each scored example or position, not "
            f"{_described(result)}. It was given predictions {_described(predictions)} and targets "
            f"{_described(batch.y)}. Leave the mean over the batch to the kit, which knows what is scored",
        )
    return result.mean(tuple(range(len(wanted), result.ndim))) if result.shape != wanted else result


def objective(idea: Idea, setting: Setting, predict: Any, batch: Batch, key: Array) -> Array:
    """One number, or a loss for each scored example or position."""
    result, wanted = idea.call("objective", setting, predict, batch, key), batch.weights.shape
    if not (
        _is_array(result) and result.shape in ((), wanted) and jnp.issubdtype(result.dtype, jnp.floating)
    ):
        raise idea.fault(
            "objective", f"must return one float, or floats of the shape {wanted}, not {_described(result)}"
        )
    return result


def aux_loss(idea: Idea, setting: Setting, params: PyTree, intermediates: PyTree) -> Array:
    result = idea.call("aux_loss", setting, params, intermediates)
    if not (isinstance(result, int | float) or (_is_array(result) and result.size == 1)):
        raise idea.fault("aux_loss", f"must return one number, not {_described(result)}")
    return jnp.reshape(result, ()) if jnp.ndim(result) else result


def widened(params: PyTree) -> PyTree | None:
    """The parameters in at least float32, or None if they all are already.

    A moving average needs that precision: in bfloat16, a hundredth of a small change rounds to nothing.
    """

    def is_narrow(leaf: Array) -> bool:
        return jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.dtype.itemsize < 4

    if not any(map(is_narrow, jax.tree.leaves(params))):
        return None
    return jax.tree.map(lambda leaf: leaf.astype(jnp.float32) if is_narrow(leaf) else leaf, params)


def averaged(average: PyTree, params: PyTree, decay: Array | float, number: Array) -> PyTree:
    """The moving average after step `number`, with Adam's correction: the initial weights have no part."""
    share = jnp.where(number > 0, (1 - decay) / (1 - decay ** (number + 1.0)), 1)

    def moved(old: Array, new: Array) -> Array:
        return ((1 - share) * old + share * new.astype(old.dtype)).astype(old.dtype)

    return jax.tree.map(moved, average, params)


def _expected_loss(track: Track, logits: Array, probabilities: Array) -> Array:
    """The track's loss on each class, weighted by that class's probability."""
    if track.loss is cross_entropy:
        each = -jax.nn.log_softmax(logits)
    else:
        labels = functools.partial(jnp.full, probabilities.shape[:-1])
        of_class = jax.vmap(lambda label: track.loss(logits, labels(label)), out_axes=-1)
        each = of_class(jnp.arange(logits.shape[-1]))
    return jnp.where(probabilities > 0, probabilities * each, 0).sum(-1)


def _require_like(idea: Idea, role: str, what: str, given: PyTree, result: PyTree) -> None:
    wanted, came = (
        dict(zip(paths_of(tree), map(_described, jax.tree.leaves(tree)), strict=True))
        for tree in (given, result)
    )
    start = f"must return {what} of the structure, shape and type that it was given"
    structure: object = jax.tree.structure(given)
    if structure != jax.tree.structure(result):
        paths = (
            some_paths(list(each), 6) or _described(tree) for each, tree in ((wanted, given), (came, result))
        )
        raise idea.fault(role, "{}: {}, not {}".format(start, *paths))
    for path, leaf in wanted.items():
        if came[path] != leaf:
            raise idea.fault(role, f"{start}: {leaf}{f' for {path}' if path else ''}, not {came[path]}")


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _described(value: Any) -> str:
    if _is_array(value) or isinstance(value, int | float):
        return f"{jnp.result_type(value)}{list(jnp.shape(value))}"
    return "None" if value is None else f"a {type(value).__name__}"
