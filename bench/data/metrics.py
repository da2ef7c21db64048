"""Losses and metrics that tracks share."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import NDArray

from bench.core import direction
from bench.core.errors import InputError
from bench.core.track import Batch, Metric, Predict


def weighted_sums(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted sum and the sum of the weights. A value of weight 0 is ignored, even if it is NaN."""
    chex.assert_equal_shape([values, weights])
    return jnp.where(weights > 0, values * weights, 0).sum(), weights.sum()


def squared_error(predictions: Array, y: Array) -> Array:
    """The squared error, averaged over the last axis, for use as a track's `loss`."""
    chex.assert_equal_shape([predictions, y])
    return jnp.mean((predictions - y) ** 2, axis=-1)


def absolute_error(predictions: Array, y: Array) -> Array:
    chex.assert_equal_shape([predictions, y])
    return jnp.mean(jnp.abs(predictions - y), axis=-1)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def is_correct(logits: Array, labels: Array) -> Array:
    chex.assert_shape(labels, logits.shape[:-1])
    return (logits.argmax(-1) == labels).astype(logits.dtype)


def mean_of(
    name: str, score: Callable[[Array, Array], Array], *, higher_is_better: bool | None = None
) -> Metric:
    def tally(predict: Predict, batch: Batch) -> tuple[Array, Array]:
        scores = score(predict(batch.x), batch.y)
        if further := tuple(range(batch.weights.ndim, scores.ndim)):  # the steps of a forecast
            scores = scores.mean(further)
        return weighted_sums(scores, batch.weights)

    return Metric(
        name, tally, lambda sums: sums[0] / sums[1], direction.higher_is_better(name, higher_is_better)
    )


MSE = mean_of("MSE", squared_error)
"""The mean squared error, as a `Metric`."""
RMSE = Metric("RMSE", MSE.tally, lambda sums: jnp.sqrt(MSE.finish(sums)))
ACCURACY = mean_of("accuracy", is_correct, higher_is_better=True)
"""The fraction of scored targets whose class has the largest logit, as a `Metric`."""
BITS_PER_CHARACTER = mean_of(
    "bits per character", lambda *both: cross_entropy(*both) / math.log(2), higher_is_better=False
)


def _tally_by_class(predict: Predict, batch: Batch) -> tuple[Array, Array]:
    logits = predict(batch.x)
    of_class = jnp.zeros(logits.shape[-1]).at[batch.y]
    return of_class.add(is_correct(logits, batch.y) * batch.weights), of_class.add(batch.weights)


def _mean_over_classes(sums: tuple[Array, Array]) -> Array:
    """The mean of a ratio of sums over the classes that occur."""
    right, asked = sums
    return jnp.mean(right / jnp.where(asked > 0, asked, 1), where=asked > 0)


CLASS_ACCURACY = Metric("per-class accuracy", _tally_by_class, _mean_over_classes, higher_is_better=True)


def _tally_f1(predict: Predict, batch: Batch) -> tuple[Array, Array]:
    logits = predict(batch.x)
    right, asked = _tally_by_class(lambda x: logits, batch)
    return right, asked.at[logits.argmax(-1)].add(batch.weights)


def f1_of(positive: int) -> Metric:
    """The F1 of one class."""

    def finish(sums: tuple[Array, Array]) -> Array:
        right, asked_and_named = (each[positive] for each in sums)
        return 2 * right / jnp.where(asked_and_named > 0, asked_and_named, 1)

    return replace(F1, finish=finish)


def _tally_by_output(predict: Predict, batch: Batch) -> tuple[Array, Array]:
    errors = (predict(batch.x) - batch.y) ** 2
    errors = errors.mean(tuple(range(batch.weights.ndim, errors.ndim - 1)))  # over the steps of a forecast
    return jax.vmap(weighted_sums, (-1, None))(errors, batch.weights)


def _auc(logits: NDArray[Any], labels: NDArray[Any]) -> float:
    """The area under the ROC curve. With more than two classes, it is the mean of each against the rest."""
    if len(present := np.unique(labels)) < 2:
        raise InputError("AUC needs two classes in each split, but one split has only a single class.")
    if logits.shape[1] == 2:  # probabilities would round to 1, and tie
        return _outranks(logits[:, 1] - logits[:, 0], labels == 1)
    log_probabilities = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    return float(np.mean([_outranks(log_probabilities[:, each], labels == each) for each in present]))


def _outranks(scores: NDArray[Any], positive: NDArray[np.bool_]) -> float:
    """The chance that a positive example scores above a negative one. A tie counts half."""
    negatives = np.sort(scores[~positive])
    below, up_to = (np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return float((below + up_to).mean() / (2 * len(negatives)))


def _r2(predictions: NDArray[Any], targets: NDArray[Any]) -> float:
    """R², averaged over the outputs. A constant output counts as 1 if predicted exactly, and else as 0."""
    errors, varies = ((predictions - targets) ** 2).mean(0), np.ptp(targets, axis=0) > 0
    return float(np.where(varies, 1 - errors / np.where(varies, targets.var(0), 1), errors == 0).mean())


# Macro F1: the mean over the classes that occur in the targets or the predictions.
F1 = Metric("F1", _tally_f1, lambda sums: 2 * _mean_over_classes(sums), higher_is_better=True)
RMSE_BY_OUTPUT = Metric("RMSE", _tally_by_output, lambda sums: jnp.sqrt(sums[0] / sums[1]).mean())
AUC = Metric.from_function(_auc, name="AUC", higher_is_better=True)
MAE = mean_of("MAE", absolute_error)

# The metrics by the names that `metric=` takes. The first of each kind is the default.
OF_LABELS: Mapping[str, Metric] = {
    "accuracy": ACCURACY,
    "auc": AUC,
    "f1": F1,
    "balanced_accuracy": replace(CLASS_ACCURACY, name="balanced accuracy"),
    "log_loss": mean_of("log loss", cross_entropy),
}
OF_AMOUNTS: Mapping[str, Metric] = {
    "mse": MSE,
    "mae": MAE,
    "rmse": RMSE_BY_OUTPUT,
    "r2": Metric.from_function(_r2, name="R2", higher_is_better=True),  # its sums would cancel in float32
}
