"""Runs a model in float64 even where it names float32 itself, as the carry of `nn.RNN` does."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, jaxpr_as_fun, jaxprs_in_params

from bench.core import jaxprs
from bench.core.types import PyTree

_CALLS = ("jit", "closed_call", "remat2", "checkpoint", "custom_jvp_call", "custom_vjp_call")
_KERNEL = "pallas_call"
_CONTROL_FLOW = ("scan", "while", "cond")
_FIXED_TYPES = ("bitcast_convert_type", "pure_callback", "io_callback", "ffi_call")


def call_in_float64(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """Calls a function on float64 arguments, which must be all the arrays that it depends on.

    A loop whose carry starts as float32 refuses them. The function is then traced in float32, as it
    was trained, and every number in that program is widened. The same is done for a function with a Pallas
    kernel, which the CPU can only interpret.
    """

    @functools.cache
    def as_trained() -> tuple[ClosedJaxpr, PyTree]:
        with jax.enable_x64(False):
            return jax.make_jaxpr(function, return_shape=True)(*jax.tree.map(_narrow_shape, arguments))

    if not ("jax.experimental.pallas" in sys.modules and jaxprs.contains(as_trained()[0].jaxpr, [_KERNEL])):
        with contextlib.suppress(TypeError):
            return function(*arguments)
    program, results = as_trained()
    with jax.enable_x64(False):
        program = jaxprs.rewritten(inlined(program), {_KERNEL: _interpreted})
    leaves = jaxpr_as_fun(_in_float64(program))(*jax.tree.leaves(arguments))
    return jax.tree.unflatten(jax.tree.structure(results), leaves)


def _interpreted(kernel: JaxprEqn, *inputs: Any) -> Sequence[Any]:
    return jaxprs.bind(kernel.replace(params={**kernel.params, "interpret": True}), inputs)


def inlined(program: ClosedJaxpr) -> ClosedJaxpr:
    """The program with its calls inlined. Custom derivatives are dropped, so autodiff sees the real code."""

    def body_of(call: JaxprEqn, *inputs: Any) -> Sequence[Any]:
        body = call.params.get("jaxpr") or call.params["call_jaxpr"]
        return jaxpr_as_fun(inlined(body if isinstance(body, ClosedJaxpr) else ClosedJaxpr(body, ())))(
            *inputs
        )

    return jaxprs.rewritten(program, dict.fromkeys(_CALLS, body_of))


def wide_type(dtype: Any) -> Any:
    if not jnp.issubdtype(dtype, jnp.inexact):
        return dtype
    return np.dtype(np.complex128 if jnp.issubdtype(dtype, jnp.complexfloating) else np.float64)


def widened_shape(leaf: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(leaf.shape, wide_type(leaf.dtype))


def _narrow_shape(leaf: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(
        leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype, allow_extended_dtype=True)
    )


def _in_float64(program: ClosedJaxpr) -> ClosedJaxpr:
    def run(*inputs: Any) -> list[Any]:
        values = jaxprs.evaluate(program.jaxpr.eqns, jaxprs.environment(program, inputs), _apply_widely)
        outputs = program.jaxpr.outvars
        return [_cast(jaxprs.read(values, variable), variable, wide_type) for variable in outputs]

    return jax.make_jaxpr(run)(*map(widened_shape, program.in_avals))


def _apply_widely(equation: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
    name, pairs = equation.primitive.name, list(zip(inputs, equation.invars, strict=True))
    if name in _FIXED_TYPES or (name not in _CONTROL_FLOW and any(jaxprs_in_params(equation.params))):
        return jaxprs.bind(equation, [_cast(*pair, lambda dtype: dtype) for pair in pairs])
    widened = equation.replace(params={key: _wide_param(value) for key, value in equation.params.items()})
    return jaxprs.bind(widened, [_cast(*pair, wide_type) for pair in pairs])


def _wide_param(value: Any) -> Any:
    if type(value) is tuple:  # the branches of a cond
        return tuple(map(_wide_param, value))
    if isinstance(value, ClosedJaxpr):
        return _in_float64(value)
    return wide_type(value) if isinstance(value, np.dtype) else value


def _cast(value: Any, variable: Any, type_for: Callable[[Any], Any]) -> Any:
    dtype = type_for(variable.aval.dtype)
    if isinstance(variable, Literal):
        return np.asarray(value, dtype)
    return value if value.dtype == dtype else jnp.asarray(value, dtype)
