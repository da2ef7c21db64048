"""Rewrites a training step into the forms that XLA's CPU backend runs fastest.

It works on the traced program, so a user's model gains as much as a built-in one. Each rule changes
the order of a sum and nothing else. Unrolling a scan is no faster. Transposing a product's operands
beforehand gains up to a tenth, but changes the last bits of every stored score.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from bench.core.jaxprs import bind, environment, evaluate, read, rewritten
from bench.training.compilation.loops import roles_of

FEWEST_SUMMED = 1024  # numbers; a smaller sum is not worth a kernel of its own
# Beyond this, a scan's kept factors leave the cache, and may be what the scan was meant to avoid.
MOST_KEPT_NUMBERS = 2**20
_LINEAR = ("add_any", "neg", "transpose", "reshape", "squeeze", "broadcast_in_dim")

Total = Callable[[dict[Any, Array]], Array]  # from the kept values, stacked over time, to a sum over time


class _Matrix(NamedTuple):
    values: Array
    summed: int  # the axis of `values` that is summed over
    free_shape: tuple[int, ...]  # what the other axis was flattened from


def for_cpu(step: ClosedJaxpr) -> ClosedJaxpr:
    step = rewritten(step, {"scan": sum_after_loop})
    return rewritten(step, {"dot_general": _as_matrix_product, "reduce_sum": _column_sums_as_product})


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
    """For a product over several axes, such as a weight's gradient, XLA would transpose an operand first."""
    (left_axes, right_axes), (batch_axes, _) = dot.params["dimension_numbers"]
    left, right = _as_matrix(left_array, left_axes), _as_matrix(right_array, right_axes)
    if batch_axes or left is None or right is None:
        return None

    def product(first: _Matrix, second: _Matrix) -> Array:
        axes = (((first.summed,), (second.summed,)), ((), ()))
        options = (dot.params[name] for name in ("precision", "preferred_element_type"))
        return jax.lax.dot_general(first.values, second.values, axes, *options)

    # A transposed left operand is slow to read, so it should be the narrower one.
    swap = left.summed == right.summed == 0 and left.values.size > right.values.size
    result = product(right, left).T if swap else product(left, right)
    return [result.reshape(left.free_shape + right.free_shape)]


def _column_sums_as_product(reduction: JaxprEqn, array: Array) -> list[Any] | None:
    """XLA sums a column, as in a bias's gradient, one strided element at a time. A product is vectorised."""
    matrix = _as_matrix(array, sorted(reduction.params["axes"]))
    if matrix is None or matrix.summed != 0 or array.dtype != jnp.float32:
        return None
    if array.size < FEWEST_SUMMED or min(matrix.values.shape) < 4:
        return None
    ones = jax.lax.optimization_barrier(jnp.ones(len(matrix.values), array.dtype))
    return [(ones @ matrix.values).reshape(matrix.free_shape)]


def sum_after_loop(scan: JaxprEqn, *inputs: Any) -> Sequence[Any] | None:
    """Moves a scan's weight gradients out of its loop.

    The backward pass of a recurrence adds a small product to each weight's gradient at every time step.
    Keeping the factors, and multiplying them once after the loop, is the same sum in one large product.
    """
    jaxpr, length, reverse, unroll = (scan.params[key] for key in ("jaxpr", "length", "reverse", "unroll"))
    body = jaxpr.jaxpr
    n_consts, n_carry = roles_of(scan)
    sliced = dict(list(zip(body.invars, inputs, strict=True))[n_consts + n_carry :])
    carries = body.invars[n_consts : n_consts + n_carry]

    producers = {var: equation for equation in body.eqns for var in equation.outvars}
    reads = [*(var for equation in body.eqns for var in equation.invars), *body.outvars]
    uses = Counter(var for var in reads if not isinstance(var, Literal))
    needed: list[Any] = []
    totals: dict[int, Total] = {}
    for at, (before, after) in enumerate(zip(carries, body.outvars, strict=False)):
        adding = None if isinstance(after, Literal) else producers.get(after)
        if adding is None or adding.primitive.name != "add_any" or uses[before] != 1 or uses[after] != 1:
            continue
        terms = [var for var in adding.invars if var is not before]
        factors: list[Any] = []
        if len(terms) == 1 and (total := _total(terms[0], producers, factors)):
            totals[at] = total
            needed += factors
    kept = [var for var in dict.fromkeys(needed) if var not in sliced]
    if (
        not totals
        or jaxpr.effects
        or length * sum(math.prod(var.aval.shape) for var in kept) > MOST_KEPT_NUMBERS
    ):
        return None

    def turn(carry: list[Any], slices: list[Any]) -> tuple[list[Any], Any]:
        values = evaluate(body.eqns, environment(jaxpr, [*inputs[:n_consts], *carry, *slices]))
        outputs = [read(values, var) for var in body.outvars]
        carry = [carry[at] if at in totals else outputs[at] for at in range(n_carry)]
        return carry, (outputs[n_carry:], [values[var] for var in kept])

    first = list(inputs[n_consts : n_consts + n_carry])
    last, (ys, stacked) = jax.lax.scan(turn, first, list(sliced.values()), length, reverse, unroll)
    over_time = {**sliced, **dict(zip(kept, stacked, strict=True))}
    return [*(first[at] + totals[at](over_time) if at in totals else last[at] for at in range(n_carry)), *ys]


def _total(variable: Any, producers: dict[Any, JaxprEqn], factors: list[Any]) -> Total | None:
    """How to sum a variable over time without forming it at each step. Adds what that needs to `factors`."""
    equation = None if isinstance(variable, Literal) else producers.get(variable)
    if equation is None or any(isinstance(var, Literal) for var in equation.invars):
        return None
    name, operands = equation.primitive.name, equation.invars
    if name in _LINEAR:
        parts = [part for var in operands if (part := _total(var, producers, factors))]
        if len(parts) < len(operands):
            return None
        return lambda kept: bind(equation, [part(kept) for part in parts])[0]
    if name == "reduce_sum":
        factors += operands
        return lambda kept: kept[operands[0]].sum((0, *_later(equation.params["axes"])))
    if name == "dot_general":
        factors += operands
        return functools.partial(_product_over_time, equation)
    return None


def _product_over_time(equation: JaxprEqn, kept: dict[Any, Array]) -> Array:
    contracted, batched = equation.params["dimension_numbers"]
    (left, right), (left_batch, right_batch) = map(_later, contracted), map(_later, batched)
    return jax.lax.dot_general(
        kept[equation.invars[0]],
        kept[equation.invars[1]],
        (((0, *left), (0, *right)), (left_batch, right_batch)),
        equation.params["precision"],
        equation.params["preferred_element_type"],
    )


def _later(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)
