"""Counts the arithmetic of a traced program."""

import math
import re
from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from bench.core.jaxprs import contains
from bench.training.compilation import loops

_REDUCTIONS = frozenset(
    {"argmax", "argmin", "reduce_max", "reduce_min", "reduce_prod", "reduce_sum"}
    | {"cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum"}
    | {"pmax", "pmin", "psum", "psum_invariant"}  # over the batch, for its statistics
)
# Operations on an m × n matrix, with m ≥ n, as multiples of m n² (Golub and Van Loan's counts, rounded).
_FACTORISATIONS = {"cholesky": 1 / 3, "lu": 2 / 3, "qr": 4 / 3, "eigh": 9, "svd": 22, "eig": 25}
# These move, compare or round numbers, or cost a few operations for each, and are left out of the count.
_NEGLIGIBLE = frozenset(
    {"broadcast_in_dim", "concatenate", "copy", "dynamic_slice", "dynamic_update_slice", "gather"}
    | {"iota", "pad", "reshape", "rev", "slice", "split", "squeeze", "stack", "tile", "transpose", "unstack"}
    | {"bitcast_convert_type", "complex", "conj", "convert_element_type", "imag", "real", "reduce_precision"}
    | {
        "eq",
        "ge",
        "gt",
        "le",
        "le_to",
        "lt",
        "lt_to",
        "ne",
        "is_finite",
        "select_n",
        "ceil",
        "floor",
        "round",
    }
    | {"and", "not", "or", "xor", "reduce_and", "reduce_or", "reduce_xor", "clz", "population_count"}
    | {"shift_left", "shift_right_arithmetic", "shift_right_logical", "nextafter"}
    | {"sort", "top_k", "approx_top_k", "lu_pivots_to_permutation"}
    | {"acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "digamma", "lgamma", "polygamma", "zeta"}
    | {"bessel_i0e", "bessel_i1e", "igamma", "igamma_grad_a", "igammac", "tridiagonal_solve"}
    | {"stop_gradient", "name", "optimization_barrier", "device_put", "sharding_constraint", "reshard"}
    | {"empty", "empty2", "stage", "pvary", "platform_index", "nonbatchable", "select_if_vmap"}
)
_NEGLIGIBLE_FAMILIES = ("random_", "rng_", "threefry", "philox", "scatter", "unvmap_")
_POOLING = ("reduce_window_", "select_and_")
_KERNELS = frozenset({"pallas_call", "core_map"})  # their body runs once for each cell of a grid
_JAX_SAMPLERS = re.compile(r"jax[/\\]_src[/\\]random")


class Cost(NamedTuple):
    flops: int
    is_exact: bool  # False where some of the work cannot be counted, so that `flops` is a lower bound


def cost_of(program: Jaxpr | ClosedJaxpr, inputs: loops.Constants = ()) -> Cost:
    """The floating-point operations of a program. XLA's own estimate counts a scan's body only once.

    A multiply-add is two operations and any elementwise function is one. Of a `cond` the most
    expensive branch counts, and of a `while_loop` whose length depends on data, one iteration.
    """
    jaxpr: Any = getattr(program, "jaxpr", program)
    constants = loops.constants_in(program, inputs) if contains(jaxpr, ["while"]) else {}
    flops, is_exact = 0.0, True
    for equation in jaxpr.eqns:
        if loops.bodies_of(equation) and not equation.primitive.name.startswith("scatter"):
            own, is_known = _cost_of_bodies(equation, loops.looked_up(constants, equation.invars))
            flops, is_exact = flops + own, is_exact and is_known
        elif (counted := _flops_of(equation)) is None:
            is_exact = False
        else:
            flops += counted * _per_number(equation)
    return Cost(round(flops), is_exact)


def _cost_of_bodies(equation: JaxprEqn, operands: loops.Constants) -> Cost:
    name, params = equation.primitive.name, equation.params
    costs = [cost_of(body, loops.passed_on(equation, body, operands)) for body in loops.bodies_of(equation)]
    once = (max if name == "cond" else sum)([cost.flops for cost in costs])
    is_exact = all(cost.is_exact for cost in costs) and name not in _KERNELS
    if name != "while":
        return Cost(once * params.get("length", 1), is_exact)
    if _JAX_SAMPLERS.search(params["body_jaxpr"].jaxpr.debug_info.func_src_info):
        return Cost(once, True)  # rejection sampling, which ends after a try or two
    trips = loops.trip_count(equation, operands)
    return Cost(once, False) if trips is None else Cost(once * trips, is_exact)


def _per_number(equation: JaxprEqn) -> int:
    """In real operations, a complex multiply-add costs four times as much, and a sum twice."""
    name, results = equation.primitive.name, [getattr(var.aval, "dtype", None) for var in equation.outvars]
    if not any(str(dtype).startswith("complex") for dtype in results):
        return 1
    if name in ("dot_general", "conv_general_dilated"):
        return 4
    if name == "fft":  # its count is in real operations already
        return 1
    return 6 if name == "mul" else 2 if name in _REDUCTIONS or _is_elementwise(equation) else 1


def _is_elementwise(equation: JaxprEqn) -> bool:
    """Whether a JAX primitive keeps its operands' shape. A fixed list would miss new primitives."""
    name, result = equation.primitive.name, equation.outvars[0]
    is_known = name == "add_any" or hasattr(jax.lax, f"{name}_p")
    return is_known and max(map(_size, equation.invars), default=0) <= _size(result)


def _size(variable: Any) -> int:
    return math.prod(variable.aval.shape)


def _flops_of(equation: JaxprEqn) -> float | None:
    """An operation's FLOPs. None if they cannot be counted, as for a callback or a custom call."""
    name, params = equation.primitive.name, equation.params
    if not equation.outvars or not any(map(_size, equation.outvars)):  # a print, or an empty array
        return 0
    operands: list[Any] = list(equation.invars)
    result: Any = equation.outvars[0]
    if name == "dot_general":
        (contracted, _), _ = params["dimension_numbers"]
        return 2 * _size(result) * math.prod(operands[0].aval.shape[axis] for axis in contracted)
    if name == "conv_general_dilated":
        output_channels = operands[1].aval.shape[params["dimension_numbers"].rhs_spec[0]]
        return 2 * _size(result) * _size(operands[1]) / output_channels
    if name == "fft":
        length = math.prod(params["fft_lengths"])
        return 5 * max(_size(result), _size(operands[0])) * math.log2(length)
    if name == "triangular_solve":
        return _size(result) * operands[0].aval.shape[-1]
    if name in _FACTORISATIONS:
        return _FACTORISATIONS[name] * _size(operands[0]) * min(operands[0].aval.shape[-2:])
    if name == "scatter-add":
        return _size(operands[2])
    if name in _REDUCTIONS:
        return _size(operands[0])
    if name.startswith(_POOLING):
        return min(_size(result), _size(operands[0])) * math.prod(params["window_dimensions"])
    if name in _NEGLIGIBLE or name.startswith(_NEGLIGIBLE_FAMILIES):
        return 0
    return _size(result) if _is_elementwise(equation) else None
