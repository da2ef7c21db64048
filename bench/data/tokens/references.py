"""Predictors of tokens that need no training. Each gives logits at every position."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.track import Batch, Predict, Reference

PRIOR_COUNTS = np.logspace(-1, 4, 11, dtype=np.float32)  # the weights that a bigram may give the unigram


def chance(vocabulary: int, answers: range) -> Reference:
    """A predictor that finds all answers equally likely. Under an accuracy, it always picks the first."""
    logits = np.where(np.isin(np.arange(vocabulary), answers), 0, -np.inf).astype(np.float32)
    return lambda train, validation: _everywhere(logits)


def unigram(vocabulary: int) -> Reference:
    return lambda train, validation: _everywhere(jnp.log(_frequencies(train, vocabulary)))


def bigram(vocabulary: int) -> Reference:
    """A bigram predictor, smoothed towards the unigram with the weight that validates best."""

    def fit(train: Batch, validation: Batch) -> Predict:
        counts = jnp.zeros((vocabulary, vocabulary)).at[train.x, train.y].add(train.weights)
        totals, frequencies = counts.sum(1), _frequencies(train, vocabulary)

        def likelihood(prior: Array) -> Array:
            x, y, weights = validation
            return (weights * jnp.log((counts[x, y] + prior * frequencies[y]) / (totals[x] + prior))).sum()

        prior = jnp.asarray(PRIOR_COUNTS)[jnp.argmax(jax.lax.map(likelihood, PRIOR_COUNTS))]
        return lambda x: jnp.log(counts[x] + prior * frequencies)

    return fit


def _frequencies(train: Batch, vocabulary: int) -> Array:
    """The frequency of each token, with add-one smoothing so that none is impossible."""
    counts = jnp.ones(vocabulary).at[train.y].add(train.weights)
    return counts / counts.sum()


def _everywhere(logits: Array | np.ndarray) -> Predict:
    # Behind a barrier, or the compiler spends seconds on scoring a constant for a whole batch.
    return lambda x: jnp.broadcast_to(jax.lax.optimization_barrier(logits), (*x.shape, len(logits)))
