"""Reference predictors, which need no training run, for a track's `references`.

Each expects one target for each example, unless it is wrapped in `at_each_position`.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.track import Batch, Predict, Reference
from bench.core.types import PyTree
from bench.data.metrics import cross_entropy, squared_error

__all__ = ["commonest", "last_value", "mean", "ridge"]  # public, as `bench.parts.references`

RIDGE_PENALTIES = np.logspace(-6, 2, 17, dtype=np.float32)  # on features of unit variance
RIDGE_FEATURES = 1024  # a longer window is cut to its latest features, since the cost is cubic
MOST_TABULATED = 2**24  # the most values in the table of `by_token`
SHARPNESSES = 2.0 ** np.arange(7, dtype=np.float32)  # powers of 2, so that scaling adds no rounding error


def mean(train: Batch, validation: Batch) -> Predict:
    """Predicts the weighted mean of the training targets."""
    average = jnp.average(train.y, axis=0, weights=train.weights)
    return _constant(average)


def median(train: Batch, validation: Batch) -> Predict:
    """Predicts the median of the training targets, the best constant under an absolute error."""
    scored = jnp.expand_dims(train.weights > 0, range(1, train.y.ndim))
    return _constant(jnp.nanmedian(jnp.where(scored, train.y, jnp.nan), axis=0))


def _constant(value: Array) -> Predict:
    return lambda x: jnp.broadcast_to(value, (len(jax.tree.leaves(x)[0]), *value.shape))


def last_value(feature: int) -> Reference:
    """Makes a reference that predicts the latest value of the input feature with this index."""

    def fit(train: Batch, validation: Batch) -> Predict:
        return lambda x: jnp.broadcast_to(x[:, -1, feature, None], (len(x), train.y.shape[-1]))

    return fit


def repeated(train: Batch, validation: Batch) -> Predict:
    """Repeats an input of one value for each channel, over the whole of a forecast."""
    return jax.vmap(lambda step: jnp.broadcast_to(step, train.y.shape[1:]))


def ridge(train: Batch, validation: Batch) -> Predict:
    """Fits ridge regression to the flattened input, with the penalty that is best on validation data."""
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
    """Predicts the training labels' frequencies, as logits. Labels may be per example or per position."""

    def fit(train: Batch, validation: Batch) -> Predict:
        counts = jnp.maximum(jnp.zeros(classes).at[train.y].add(train.weights), 0.5)  # no class gets 0
        logits = jnp.log(counts / counts.sum())
        return lambda x: jnp.broadcast_to(logits, (*jax.tree.leaves(x)[0].shape[: train.y.ndim], classes))

    return fit


def guess(classes: int) -> Reference:
    """Predicts a random class, with its training frequency. Under macro F1 that beats any constant."""

    def fit(train: Batch, validation: Batch) -> Predict:
        frequencies = majority(classes)(train, validation)

        def predict(x: PyTree) -> Array:
            # The seed comes from the inputs' bits, so that batches do not all get the same guesses.
            seed = jnp.asarray(jax.tree.leaves(x)[0], jnp.float32).view(jnp.uint32).sum(dtype=jnp.uint32)
            return jax.nn.one_hot(jax.random.categorical(jax.random.key(seed), frequencies(x)), classes)

        return predict

    return fit


def always(label: int, classes: int) -> Reference:
    """Predicts one class every time: the best constant under that class's F1."""
    return lambda train, validation: _constant(jax.nn.one_hot(label, classes))


def commonest(vocabulary: int, answers: range, *, looks_ahead: bool = False) -> Reference:
    """Makes a reference that predicts the answer token that has occurred most often in the input.

    Its score is what a model can reach without linking any key to its value.

    Args:
        vocabulary: The number of different tokens.
        answers: The tokens that can be answers.
        looks_ahead: Whether to count over the whole sequence. By default it counts up to each position.
    """
    is_answer = np.isin(np.arange(vocabulary), answers)

    def predict(x: Array) -> Array:
        counts = jnp.cumsum(jax.nn.one_hot(x, vocabulary), axis=1)
        return jnp.where(
            is_answer, jnp.broadcast_to(counts[:, -1:], counts.shape) if looks_ahead else counts, -1
        )

    return lambda train, validation: predict


def by_token(vocabulary: int, classes: int | None) -> Reference:
    """Predicts each token's mean target, or its labels' frequencies. An example is a single token."""

    def fit(train: Batch, validation: Batch) -> Predict:
        outputs = classes or train.y.shape[-1]
        rows = min(vocabulary, MOST_TABULATED // outputs)  # any further tokens share rows
        tokens, sums = train.x[:, 0] % rows, jnp.zeros((rows, outputs))
        if classes:
            sums = sums.at[tokens, train.y].add(train.weights)
        else:
            sums = sums.at[tokens].add(train.weights[:, None] * train.y)
        # Each token gets one extra, average example, so that an unseen token has a prediction.
        average = (sums.sum(0) + (0.5 if classes else 0)) / train.weights.sum()
        means = (sums + average) / (jnp.ones(rows).at[tokens].add(train.weights)[:, None])
        return lambda x: (jnp.log(means) if classes else means)[x[:, 0] % rows]

    return fit


def ridge_classifier(classes: int) -> Reference:
    """Ridge regression on one-hot labels, scaled into logits by the factor with the best validation loss."""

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
    """Wraps a reference so that it sees `features(x)` instead of each example `x`."""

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
