"""Losses and metrics that tracks share."""

import math
from collections.abc import Callable

import chex
import jax.numpy as jnp
import optax
from jax import Array

from bench.core.track import Batch, Metric, Predict


def weighted_sums(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted sum and the sum of weights. What has no weight cannot spoil them, even as NaN."""
    chex.assert_equal_shape([values, weights])
    return jnp.where(weights > 0, values * weights, 0).sum(), weights.sum()


def squared_error(predictions: Array, y: Array) -> Array:
    chex.assert_equal_shape([predictions, y])
    return jnp.mean((predictions - y) ** 2, axis=-1)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def is_correct(logits: Array, labels: Array) -> Array:
    chex.assert_shape(labels, logits.shape[:-1])
    return (logits.argmax(-1) == labels).astype(logits.dtype)


def mean_of(name: str, score: Callable[[Array, Array], Array], *, higher_is_better: bool = False) -> Metric:
    def tally(predict: Predict, batch: Batch) -> tuple[Array, Array]:
        return weighted_sums(score(predict(batch.x), batch.y), batch.weights)

    return Metric(name, tally, lambda sums: sums[0] / sums[1], higher_is_better)


MSE = mean_of("MSE", squared_error)
RMSE = Metric("RMSE", MSE.tally, lambda sums: jnp.sqrt(MSE.finish(sums)))
ACCURACY = mean_of("accuracy", is_correct, higher_is_better=True)
BITS_PER_CHARACTER = mean_of("bits per character", lambda *both: cross_entropy(*both) / math.log(2))


def _tally_by_class(predict: Predict, batch: Batch) -> tuple[Array, Array]:
    logits = predict(batch.x)
    of_class = jnp.zeros(logits.shape[-1]).at[batch.y]
    return of_class.add(is_correct(logits, batch.y) * batch.weights), of_class.add(batch.weights)


def _mean_over_classes(sums: tuple[Array, Array]) -> Array:
    """Of the classes that are asked for."""
    right, asked = sums
    return jnp.mean(right / jnp.where(asked > 0, asked, 1), where=asked > 0)


CLASS_ACCURACY = Metric("per-class accuracy", _tally_by_class, _mean_over_classes, higher_is_better=True)
