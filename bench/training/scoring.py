"""Cuts a split into batches, and scores any predictor on it."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.track import Batch, Predict, Track
from bench.core.types import PyTree


def count_of(examples: PyTree) -> int:
    return len(jax.tree.leaves(examples)[0])


def batch_at(track: Track, source: PyTree, examples: PyTree, order: Array, number: Array, size: int) -> Batch:
    """Batch `number` of `order`. A short last batch is filled with examples that have no weight."""
    size = min(size, len(order))
    positions = number * size + jnp.arange(size)
    rows = order[positions % len(order)]
    batch = track.batch(source, jax.tree.map(lambda column: column[rows], examples))
    real = jnp.expand_dims(positions < len(order), range(1, batch.weights.ndim))
    return batch._replace(weights=jnp.where(real, batch.weights, 0))


def score(track: Track, predict: Predict, source: PyTree, examples: PyTree, batch_size: int) -> Array:
    order = jnp.arange(count_of(examples))

    def tally(number: Array) -> PyTree:
        return track.metric.tally(predict, batch_at(track, source, examples, order, number, batch_size))

    tallies = jax.lax.map(tally, jnp.arange(math.ceil(len(order) / batch_size)))
    return track.metric.finish(jax.tree.map(lambda sums: sums.sum(0), tallies))
