"""Whether a model reads the padding after a short sequence."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.model import BATCH_AXIS, Weights
from bench.core.types import PyTree
from bench.training.lane import Job, Lane

EXAMPLES = 4
TOLERANCE = 1e-4  # relative to the size of what moves; above the rounding of an FFT
REMEDY = (
    "The usual causes are a mean, norm or batch statistic over time, attention or a convolution that looks "
    "ahead, and y[-1]. Give the model's call an argument `mask=None`, which is True at the real steps, and "
    "leave the others out. Or return (time, width), of which the track reads the last real step."
)


class PaddingEffects(NamedTuple):
    """How far results move, relative to their size, when only the values in the padding change."""

    model: Array  # predictions in either mode, and state such as batch statistics
    aux_loss: Array


def padding_effects(
    job: Job, source: PyTree, lane: Lane, examples: PyTree, weights: Weights
) -> PaddingEffects:
    """Measures the effect of other padding values. The shape stays, as parameters and dropout may use it."""
    predictor = job.predictor(lane)
    batch = job.track.batch(source, jax.tree.map(lambda column: column[:EXAMPLES], examples))
    x = jax.vmap(functools.partial(predictor.encode, weights))(batch.x)
    count, time = x.shape[:2]
    masks = jnp.arange(time) < jnp.linspace(max(time - 1, 1), 1, count).round()[:, None]

    def one(example: Array, key: Array, mask: Array) -> tuple[PyTree, PyTree]:
        outputs = [predictor.apply_encoded(weights, example, key, mode, mask) for mode in (False, True)]
        given = job.setting(lane), weights.params["model"], outputs[1].intermediates
        extra = job.idea.call("aux_loss", *given) if job.idea.aux_loss else ()
        return [(output.y, output.state) for output in outputs], extra

    def padded_with(padding: Array) -> tuple[PyTree, PyTree]:
        keys = jax.random.split(jax.random.key(0), count)
        return jax.vmap(one, axis_name=BATCH_AXIS)(jnp.where(masks[..., None], x, padding), keys, masks)

    results = jax.lax.map(padded_with, jnp.stack([jnp.zeros_like(x), 1 + 2 * x[::-1, ::-1]]))
    return PaddingEffects(*map(_gap, results))


def _gap(pairs: PyTree) -> Array:
    """The largest relative gap between the two rows of any array. A change to or from NaN counts too."""

    def gap(pair: Array) -> Array:
        finite = jnp.isfinite(pair)
        one, other = jnp.where(finite, pair, 0)
        return (jnp.abs(one - other) / (jnp.abs(one).max() + 1e-6) + (finite[0] != finite[1])).max()

    floats = [
        leaf for leaf in jax.tree.leaves(pairs) if leaf.size and jnp.issubdtype(leaf.dtype, jnp.inexact)
    ]
    return jnp.array([0.0, *map(gap, floats)]).max()
