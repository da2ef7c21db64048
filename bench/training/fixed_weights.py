"""Counts the weights that a model uses and nothing trains, such as the reservoir of an echo state network."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Literal

from bench.core.model import BATCH_AXIS, Weights
from bench.core.types import PyTree
from bench.training.compilation.loops import bodies_of
from bench.training.lane import Job, Lane
from bench.training.predictor import model_of

SMALLEST_CONSTANT = 256  # a smaller array is more likely a few coefficients than a layer


def count_fixed_weights(job: Job, lane: Lane, weights: Weights, x: PyTree) -> int:
    """The floats in state that training leaves as it is, and in large arrays that the model closes over.

    The arguments may be shapes, and `x` is a batch. A mask, which has two values, does not count.
    """
    kept: list[Array] = []

    def model(lane: Lane, weights: Weights, encoded: PyTree) -> PyTree:
        network = job.predictor(lane).network
        output = network.apply(model_of(weights), encoded, key=jax.random.key(0), training=True)
        pairs = zip(jax.tree.leaves(weights.state), jax.tree.leaves(output.state), strict=True)
        kept.extend(old for old, new in pairs if old is new)
        return output.y

    def encode(lane: Lane, weights: Weights, x: PyTree) -> PyTree:
        return jax.vmap(lambda example: job.predictor(lane).encode(weights, example))(x)

    encoded = jax.eval_shape(encode, lane, weights, x)
    program = jax.make_jaxpr(jax.vmap(model, (None, None, 0), axis_name=BATCH_AXIS))(lane, weights, encoded)
    large = [np.asarray(array) for array in _constants(program) if count_floats(array) >= SMALLEST_CONSTANT]
    distinct = {array.tobytes(): array for array in large if len(np.unique(array)) > 2}
    return sum(map(count_floats, [*kept, *distinct.values()]))


def count_floats(array: Any) -> int:
    """A complex number counts as two, and an integer as none."""
    if not jnp.issubdtype(getattr(array, "dtype", int), jnp.inexact):
        return 0
    return math.prod(getattr(array, "shape", ())) * (1 + jnp.issubdtype(array.dtype, jnp.complexfloating))


def _constants(program: Any) -> Iterator[Any]:
    yield from getattr(program, "consts", ())
    for equation in getattr(program, "jaxpr", program).eqns:
        yield from (variable.val for variable in equation.invars if isinstance(variable, Literal))
        for body in bodies_of(equation):
            yield from _constants(body)
