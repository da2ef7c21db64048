"""Traces a function once, and names the trace, so that a program that was lowered before need not be again.

A trace is named only where all of it is understood. Otherwise the program is lowered, as if it were new.
"""

import contextlib
import enum
import functools
import hashlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Primitive, jaxpr_as_fun
from jax.sharding import AbstractMesh, Mesh, Sharding

from bench.core.types import PyTree

# Nothing differentiates a finished trace, so the rules for doing so do not count.
_DERIVATIVE_RULES = {
    "custom_jvp_call": {"jvp_jaxpr_fun"},
    "custom_vjp_call": {"fwd_jaxpr_thunk", "bwd", "out_trees"},
    "remat2": {"policy"},
}
_SHOWN_BY_REPR = (type(None), str, int, float, complex, np.dtype, enum.Enum, Sharding, Mesh, AbstractMesh)
_LIBRARIES = ("builtins", "numpy", "jax.", "jaxlib.")


class _NotUnderstood(Exception):
    pass


@dataclass(frozen=True)
class Traced:
    """A function traced once, to be counted, rewritten and compiled without running its Python again."""

    jaxpr: ClosedJaxpr
    results: PyTree  # their shapes

    def __call__(self, *arguments: PyTree) -> PyTree:
        leaves = jaxpr_as_fun(self.jaxpr)(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(self.results), leaves)

    @functools.cached_property
    def digest(self) -> str | None:
        """The same only for traces that compute the same, under one version of JAX."""
        with contextlib.suppress(Exception):  # also what a later JAX has renamed
            return _Namer().of(self.jaxpr)
        return None


def trace(function: Callable[..., PyTree], *arguments: PyTree) -> Traced:
    return Traced(*jax.make_jaxpr(function, return_shape=True)(*arguments))


class _Namer:
    def __init__(self) -> None:
        self._seen: dict[Jaxpr, str] = {}  # a small function such as `where` is called from many places

    def of(self, value: Any) -> Any:
        if isinstance(value, _SHOWN_BY_REPR) and type(value).__module__.startswith(_LIBRARIES):
            return repr(value)
        if isinstance(value, ClosedJaxpr):
            return _hashed([self._of_jaxpr(value.jaxpr), self.of(value.consts)])
        if isinstance(value, Jaxpr):
            return self._of_jaxpr(value)
        if isinstance(value, tuple | list):
            return [type(value).__name__, *map(self.of, value)]
        if isinstance(value, frozenset):
            return sorted(map(repr, map(self.of, value)))
        if hasattr(value, "__array__"):
            return _of_array(value)
        return self._of_library_object(value)

    def _of_library_object(self, value: Any) -> Any:
        if str(getattr(value, "__module__", "")).startswith("jax."):
            if is_dataclass(value):
                return [type(value).__name__, *(self.of(getattr(value, f.name)) for f in fields(value))]
            name = getattr(value, "__qualname__", None) or repr(value)
            if getattr(sys.modules[value.__module__], name, None) in (value, type(value)):
                return value.__module__, name  # a function of JAX's, or a marker such as UnspecifiedValue
        raise _NotUnderstood

    def _of_jaxpr(self, jaxpr: Jaxpr) -> str:
        if jaxpr.effects:
            raise _NotUnderstood
        if jaxpr not in self._seen:
            numbers: dict[Any, int] = {}

            def variables(some: Any) -> list[Any]:
                return [
                    (repr(v.aval), self.of(v.val) if isinstance(v, Literal) else _number(numbers, v))
                    for v in some
                ]

            inputs = variables(jaxpr.constvars), variables(jaxpr.invars)
            body = [(self._of_operation(e), variables(e.invars), variables(e.outvars)) for e in jaxpr.eqns]
            self._seen[jaxpr] = _hashed([inputs, body, variables(jaxpr.outvars)])
        return self._seen[jaxpr]

    def _of_operation(self, equation: JaxprEqn) -> list[Any]:
        if equation.primitive not in _own_primitives():  # a user's is lowered by code that no trace shows
            raise _NotUnderstood
        name, options = equation.primitive.name, equation.params
        kept = sorted(options.keys() - _DERIVATIVE_RULES.get(name, set()))
        return [name, repr(equation.ctx), *((key, self.of(options[key])) for key in kept)]


def _number(numbers: dict[Any, int], variable: Any) -> int:
    return numbers.setdefault(variable, len(numbers))


def _of_array(value: Any) -> list[Any]:
    is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    array = np.asarray(jax.random.key_data(value) if is_key else value)
    return [str(value.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()]


def _hashed(parts: list[Any]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@functools.cache
def _own_primitives() -> frozenset[Primitive]:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("jax._src.")]
    return frozenset(
        value for module in modules for value in vars(module).values() if isinstance(value, Primitive)
    )
