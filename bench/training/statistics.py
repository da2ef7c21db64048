"""Takes a model's state, such as batch statistics, anew at the weights that are scored.

Training leaves the statistics of the weights that train, which do not fit an average of them.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.model import Weights
from bench.core.types import PyTree
from bench.training.data import Stream, batch_at
from bench.training.lane import Job, Lane, augmented, epoch_order

BATCHES = 50  # in a pass, or a whole epoch if that is shorter
MOST_BATCHES = 5000  # which is enough for a momentum of 0.999
SETTLED = 0.01  # the change in a pass, as a fraction of that in the first
ROUNDING = 1e-6  # a change that is too small to count, as a fraction of the state


def with_own_statistics(job: Job, source: PyTree, lane: Lane, examples: PyTree, weights: Weights) -> Weights:
    """The weights, after forward passes in training mode over the same batches until the state has settled.

    The model moves its state by its own rule, so this needs to know neither its momentum nor its layout.
    """
    predictor, budget = job.predictor(lane), job.budget
    order, batches = epoch_order(lane.seed, 0, budget.n_train), min(BATCHES, budget.steps_per_epoch)

    def after_batch(number: Array, state: PyTree) -> PyTree:
        batch = batch_at(job.track, source, examples, order, number, budget.batch_size)
        x = augmented(job, lane, batch, number).x
        key = jax.random.fold_in(Stream.NOISE.key(lane.seed), number)
        return predictor.apply_batch(Weights(weights.params, state), x, key, training=True).state

    def after_pass(carried: tuple[Array, PyTree, Array, Array]) -> tuple[Array, PyTree, Array, Array]:
        passes, before, first_change, _ = carried
        state = jax.lax.fori_loop(0, batches, after_batch, before)
        change = _sizes([new - old for new, old in zip(_floats(state), _floats(before), strict=True)])
        first_change = jnp.where(passes == 0, change, first_change)
        is_moving = (change > SETTLED * first_change + ROUNDING * _sizes(_floats(state))).any()
        return passes + 1, state, first_change, is_moving & (passes + 1 < math.ceil(MOST_BATCHES / batches))

    start = jnp.int32(0), weights.state, _sizes(_floats(weights.state)), jnp.bool(True)
    return weights._replace(state=jax.lax.while_loop(lambda carried: carried[-1], after_pass, start)[1])


def has_statistics(weights: Weights) -> bool:
    return bool(_floats(weights.state))


def _floats(state: PyTree) -> list[Array]:
    return [leaf for leaf in jax.tree.leaves(state) if jnp.issubdtype(leaf.dtype, jnp.inexact)]


def _sizes(arrays: list[Array]) -> Array:
    return jnp.stack([jnp.abs(array).sum(dtype=jnp.float32) for array in arrays])
