"""Predictors that need no training. Each takes one target per example, unless `at_each_position`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.track import Batch, Predict, Reference
from bench.core.types import PyTree
from bench.parts.metrics import cross_entropy, squared_error

__all__ = ["commonest", "last_value", "mean", "ridge"]  # public, as `bench.parts.references`

RIDGE_PENALTIES = np.logspace(-6, 2, 17, dtype=np.float32)  # on features of unit variance
RIDGE_FEATURES = 1024  # of a longer window the latest are used, since the cost is cubic in them
MOST_TABULATED = 2**24  # values in a table by token
SHARPNESSES = 2.0 ** np.arange(7, dtype=np.float32)  # powers of 2, which round nothing


def mean(train: Batch, validation: Batch) -> Predict:
    average = jnp.average(train.y, axis=0, weights=train.weights)
    return _constant(average)


def median(train: Batch, validation: Batch) -> Predict:
    """The best constant under an absolute error."""
    scored = jnp.expand_dims(train.weights > 0, range(1, train.y.ndim))
    return _constant(jnp.nanmedian(jnp.where(scored, train.y, jnp.nan), axis=0))


def _constant(value: Array) -> Predict:
    return lambda x: jnp.broadcast_to(value, (len(jax.tree.leaves(x)[0]), *value.shape))


def last_value(feature: int) -> Reference:
    """Repeats the latest value of one input feature."""

    def fit(train: Batch, validation: Batch) -> Predict:
        return lambda x: jnp.broadcast_to(x[:, -1, feature, None], (len(x), train.y.shape[-1]))

    return fit


def repeated(train: Batch, validation: Batch) -> Predict:
    """Repeats an input of one value for each channel, over the whole of a forecast."""
    return jax.vmap(lambda step: jnp.broadcast_to(step, train.y.shape[1:]))


def ridge(train: Batch, validation: Batch) -> Predict:
    """Ridge regression on the flattened window, with the penalty that validates best."""
    if train.y.ndim > 2:  # a forecast of several channels
        predict = ridge(*(batch._replace(y=jax.lax.collapse(batch.y, 1)) for batch in (train, validation)))
        return lambda x: predict(x).reshape(len(x), *train.y.shape[1:])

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
    """Always the training labels' frequencies, as logits. It takes labels per example or per position."""

    def fit(train: Batch, validation: Batch) -> Predict:
        counts = jnp.maximum(jnp.zeros(classes).at[train.y].add(train.weights), 0.5)  # none is impossible
        logits = jnp.log(counts / counts.sum())
        return lambda x: jnp.broadcast_to(logits, (*jax.tree.leaves(x)[0].shape[: train.y.ndim], classes))

    return fit


def guess(classes: int) -> Reference:
    """Names a class at random, as often as training has it. Under a macro F1 that beats any constant."""

    def fit(train: Batch, validation: Batch) -> Predict:
        frequencies = majority(classes)(train, validation)

        def predict(x: PyTree) -> Array:
            # From the inputs' bits, so that batches do not all get the same guesses.
            seed = jnp.asarray(jax.tree.leaves(x)[0], jnp.float32).view(jnp.uint32).sum(dtype=jnp.uint32)
            return jax.nn.one_hot(jax.random.categorical(jax.random.key(seed), frequencies(x)), classes)

        return predict

    return fit


def always(label: int, classes: int) -> Reference:
    """Names one class every time: the best constant under that class's F1."""
    return lambda train, validation: _constant(jax.nn.one_hot(label, classes))


def commonest(vocabulary: int, answers: range, *, looks_ahead: bool = False) -> Reference:
    """Names the answer that the input has shown most often: what a model gets that ties no key to a value."""
    is_answer = np.isin(np.arange(vocabulary), answers)

    def predict(x: Array) -> Array:
        counts = jnp.cumsum(jax.nn.one_hot(x, vocabulary), axis=1)
        return jnp.where(
            is_answer, jnp.broadcast_to(counts[:, -1:], counts.shape) if looks_ahead else counts, -1
        )

    return lambda train, validation: predict


def by_token(vocabulary: int, classes: int | None) -> Reference:
    """The mean target, or the labels' frequencies, beside each token. An example is a single token."""

    def fit(train: Batch, validation: Batch) -> Predict:
        outputs = classes or train.y.shape[-1]
        rows = min(vocabulary, MOST_TABULATED // outputs)  # tokens beyond that share them
        tokens, sums = train.x[:, 0] % rows, jnp.zeros((rows, outputs))
        if classes:
            sums = sums.at[tokens, train.y].add(train.weights)
        else:
            sums = sums.at[tokens].add(train.weights[:, None] * train.y)
        # Each token gets one average example more, so that an unseen one has an answer.
        average = (sums.sum(0) + (0.5 if classes else 0)) / train.weights.sum()
        means = (sums + average) / (jnp.ones(rows).at[tokens].add(train.weights)[:, None])
        return lambda x: (jnp.log(means) if classes else means)[x[:, 0] % rows]

    return fit


def ridge_classifier(classes: int) -> Reference:
    """Ridge regression on one-hot labels, made into logits by the factor that validates best."""

    def fit(train: Batch, validation: Batch) -> Predict:
        predict = ridge(
            *(batch._replace(y=jax.nn.one_hot(batch.y, classes)) for batch in (train, validation))
        )
        outputs, factors = predict(validation.x), jnp.asarray(SHARPNESSES)
        losses = jax.lax.map(
            lambda factor: validation.weights @ cross_entropy(factor * outputs, validation.y), factors
        )
        return lambda x: factors[jnp.argmin(losses)] * predict(x)

    return fit


def on_features(reference: Reference, features: Callable[[PyTree], Array]) -> Reference:
    """Shows the reference `features(x)` in place of each example."""

    def fit(train: Batch, validation: Batch) -> Predict:
        predict = reference(*(batch._replace(x=jax.vmap(features)(batch.x)) for batch in (train, validation)))
        return lambda x: predict(jax.vmap(features)(x))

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
