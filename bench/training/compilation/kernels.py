"""Rewrites a training step into the forms that XLA's CPU backend runs fastest.

It works on the traced program, so a user's model gains as much as a built-in one. Each rule changes
the order of a sum and nothing else.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, JaxprEqn

from bench.core.jaxprs import dot_like, rewritten
from bench.training.compilation.residuals import with_fewer_residuals
from bench.training.compilation.scans import sum_after_loop, transpose_before_loop

FEWEST_SUMMED = 1024  # numbers; a smaller sum is not worth a kernel of its own


class _Matrix(NamedTuple):
    values: Array
    summed: int  # the axis of `values` that is summed over
    free_shape: tuple[int, ...]  # what the other axis was flattened from


def for_cpu(step: ClosedJaxpr) -> ClosedJaxpr:
    """The step with every rule applied, first those for loops."""
    for rule in (sum_after_loop, transpose_before_loop):
        step = rewritten(step, {"scan": rule})
    step = with_fewer_residuals(step)
    return rewritten(step, {"dot_general": _product, "reduce_sum": _column_sums_as_product})


def _product(dot: JaxprEqn, left: Array, right: Array) -> list[Any] | None:
    is_batched = dot.params["dimension_numbers"][1][0]
    return (_transposing_the_smaller if is_batched else _as_matrix_product)(dot, left, right)


def _as_matrix(array: Array, summed: Sequence[int]) -> _Matrix | None:
    """A view of the array as a matrix, where that needs no copy."""
    count, shape = len(summed), jnp.shape(array)
    if count == 0 or 0 in shape:
        return None
    if tuple(summed) == tuple(range(len(shape) - count, len(shape))):
        return _Matrix(array.reshape(-1, math.prod(shape[-count:])), 1, shape[:-count])
    if tuple(summed) == tuple(range(count)):
        return _Matrix(array.reshape(math.prod(shape[:count]), -1), 0, shape[count:])
    return None


def _as_matrix_product(dot: JaxprEqn, left_array: Array, right_array: Array) -> list[Any] | None:
    """Rewrites a product over several axes, such as a weight's gradient, to spare XLA a transpose."""
    (left_axes, right_axes), _ = dot.params["dimension_numbers"]
    left, right = _as_matrix(left_array, left_axes), _as_matrix(right_array, right_axes)
    if left is None or right is None:
        return None

    def product(first: _Matrix, second: _Matrix) -> Array:
        return dot_like(dot, first.values, second.values, ((first.summed,), (second.summed,)))

    # A transposed left operand is slow to read, so it should be the narrower one.
    swap = left.summed == right.summed == 0 and left.values.size > right.values.size
    result = product(right, left).T if swap else product(left, right)
    return [result.reshape(left.free_shape + right.free_shape)]


def _transposing_the_smaller(dot: JaxprEqn, left: Array, right: Array) -> list[Any] | None:
    """A stack of products, as in attention, is fast only if the left operand is summed over its last axis."""
    summed, batched = dot.params["dimension_numbers"]
    stack, rows = tuple(range(left.ndim - 2)), (left.ndim - 2,)
    if left.ndim != right.ndim or [tuple(axes) for axes in (*batched, *summed)] != [stack, stack, rows, rows]:
        return None
    swap = left.size > right.size
    first, second = (right, left) if swap else (left, right)
    barrier = jax.lax.optimization_barrier  # without it, XLA folds each transpose into the product again
    result = dot_like(dot, barrier(first.mT), second, ((left.ndim - 1,), rows), batched)
    return [barrier(result).mT if swap else result]


def _column_sums_as_product(reduction: JaxprEqn, array: Array) -> list[Any] | None:
    """XLA sums a column, as in a bias's gradient, one strided element at a time. A product is vectorised."""
    matrix = _as_matrix(array, sorted(reduction.params["axes"]))
    if matrix is None or matrix.summed != 0 or array.dtype != jnp.float32:
        return None
    if array.size < FEWEST_SUMMED or min(matrix.values.shape) < 4:
        return None
    ones = jax.lax.optimization_barrier(jnp.ones(len(matrix.values), array.dtype))
    return [(ones @ matrix.values).reshape(matrix.free_shape)]
