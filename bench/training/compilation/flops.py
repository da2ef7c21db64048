"""Counts the arithmetic of a traced program."""

import math
from typing import Any

from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

_ELEMENTWISE = frozenset(
    {"abs", "add", "add_any", "clamp", "div", "max", "min", "mul", "neg", "rem", "sign", "sub"}
    | {"exp", "exp2", "expm1", "integer_pow", "log", "log1p", "pow", "rsqrt", "sqrt", "square"}
    | {"atan2", "cos", "cosh", "erf", "erf_inv", "erfc", "logistic", "sin", "sinh", "tan", "tanh"}
)
_REDUCTIONS = frozenset(
    {"argmax", "argmin", "reduce_max", "reduce_min", "reduce_prod", "reduce_sum"}
    | {"cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum"}
)
# Operations on an m × n matrix, with m ≥ n, as multiples of m n² (Golub and Van Loan's counts, rounded).
_FACTORISATIONS = {"cholesky": 1 / 3, "lu": 2 / 3, "qr": 4 / 3, "eigh": 9, "svd": 22, "eig": 25}


def count_flops(jaxpr: Jaxpr) -> int:
    """The floating-point operations of a program. XLA's own estimate counts a scan's body only once.

    A multiply-add is two operations and any elementwise function is one. Of a `cond` the most
    expensive branch counts, and of a `while_loop`, whose length is not known, one iteration.
    """
    return round(sum(_flops_of(equation) * _per_number(equation) for equation in jaxpr.eqns))


def _per_number(equation: JaxprEqn) -> int:
    """In real operations, a complex multiply-add costs four times as much, and a sum twice."""
    name, results = equation.primitive.name, [getattr(var.aval, "dtype", None) for var in equation.outvars]
    if not any(str(dtype).startswith("complex") for dtype in results):
        return 1
    if name in ("dot_general", "conv_general_dilated"):
        return 4
    return 6 if name == "mul" else 2 if name in _ELEMENTWISE | _REDUCTIONS else 1


def _size(variable: Any) -> int:
    return math.prod(variable.aval.shape)


def _flops_of(equation: JaxprEqn) -> float:
    name, params = equation.primitive.name, equation.params
    if inner := [count_flops(jaxpr) for jaxpr in jaxprs_in_params(params) if not name.startswith("scatter")]:
        return max(inner) if name == "cond" else sum(inner) * params.get("length", 1)
    if not equation.invars or not equation.outvars:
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
    return _size(result) if name in _ELEMENTWISE else 0
