"""Predictors that need no training. Each takes one target per example, unless `at_each_position`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.track import Batch, Predict, Reference
from bench.parts.metrics import squared_error

RIDGE_PENALTIES = np.logspace(-6, 2, 17, dtype=np.float32)  # on features of unit variance
RIDGE_FEATURES = 1024  # of a longer window the latest are used, since the cost is cubic in them


def mean(train: Batch, validation: Batch) -> Predict:
    average = jnp.average(train.y, axis=0, weights=train.weights)
    return lambda x: jnp.broadcast_to(average, (len(x), *average.shape))


def last_value(feature: int) -> Reference:
    """Repeats the latest value of one input feature."""

    def fit(train: Batch, validation: Batch) -> Predict:
        return lambda x: jnp.broadcast_to(x[:, -1, feature, None], (len(x), train.y.shape[-1]))

    return fit


def ridge(train: Batch, validation: Batch) -> Predict:
    """Ridge regression on the flattened window, with the penalty that validates best."""

    def flat(x: Array) -> Array:
        return x.reshape(len(x), -1)[:, -RIDGE_FEATURES:]

    weights = train.weights / train.weights.sum()
    centre, offset = weights @ flat(train.x), weights @ train.y
    spread = jnp.sqrt(weights @ (flat(train.x) - centre) ** 2)

    def standard(x: Array) -> Array:
        return (flat(x) - centre) / jnp.where(spread > 0, spread, 1)

    weighted = standard(train.x).T * weights
    # One decomposition serves every penalty.
    variances, directions = jnp.linalg.eigh(weighted @ standard(train.x))
    projected = directions.T @ (weighted @ (train.y - offset))

    def predictor(penalty: Array) -> Predict:
        slopes = directions @ (projected / (jnp.maximum(variances, 0) + penalty)[:, None])
        return lambda x: standard(x) @ slopes + offset

    def validation_error(penalty: Array) -> Array:
        return validation.weights @ squared_error(predictor(penalty)(validation.x), validation.y)

    penalties = jnp.asarray(RIDGE_PENALTIES)
    return predictor(penalties[jnp.argmin(jax.vmap(validation_error)(penalties))])


def majority(classes: int) -> Reference:
    """Always the most frequent training label. It takes labels per example or per position."""

    def fit(train: Batch, validation: Batch) -> Predict:
        counts = jnp.zeros(classes).at[train.y].add(train.weights)
        return lambda x: jnp.broadcast_to(counts, (*x.shape[: train.y.ndim], classes))

    return fit


def ridge_classifier(classes: int) -> Reference:
    """Ridge regression on one-hot labels."""

    def fit(train: Batch, validation: Batch) -> Predict:
        return ridge(*(batch._replace(y=jax.nn.one_hot(batch.y, classes)) for batch in (train, validation)))

    return fit


def at_each_position(reference: Reference) -> Reference:
    """Treats each position as an example of its own, so the predictor has no memory."""

    def apart(array: Array) -> Array:
        return array.reshape(-1, *array.shape[2:])

    def fit(train: Batch, validation: Batch) -> Predict:
        predict = reference(
            *(Batch(apart(x)[:, None], apart(y), apart(weights)) for x, y, weights in (train, validation))
        )
        return lambda x: predict(apart(x)[:, None]).reshape(*x.shape[:2], -1)

    return fit
