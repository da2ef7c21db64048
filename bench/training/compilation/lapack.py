"""Keeps LAPACK from hanging a CPU on which every core is a device.

JAX splits a batch of matrices over its threads, and waits for them on one of the same threads. With a call
in flight on each, none is left to do the work. One matrix at a time is never split, and gives the same bits.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import JaxprEqn

from bench.core.jaxprs import CONTAINERS, bind, rewritten
from bench.core.types import PyTree
from bench.training.compilation.traces import Traced, trace

PRIMITIVES = (
    *("cholesky", "lu", "triangular_solve", "qr", "geqrf", "geqp3", "householder_product"),
    *("eig", "eigh", "svd", "schur", "hessenberg", "tridiagonal"),
)
_WITHIN = (*CONTAINERS, "custom_linear_solve", "custom_jvp_call", "custom_vjp_call", "remat2")


def one_matrix_at_a_time(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    def run(*arguments: PyTree) -> PyTree:
        traced = trace(function, *arguments)
        jaxpr = rewritten(traced.jaxpr, dict.fromkeys(PRIMITIVES, _in_turn), _WITHIN)
        return Traced(jaxpr, traced.results)(*arguments)

    return run


def _in_turn(equation: JaxprEqn, *operands: Array) -> Sequence[Any] | None:
    batch = operands[0].shape[:-2]
    if (count := math.prod(batch)) < 2:
        return None
    rows = [operand.reshape(count, *operand.shape[len(batch) :]) for operand in operands]
    results = jax.lax.map(lambda row: bind(equation, row), rows)
    return [result.reshape(*batch, *result.shape[1:]) for result in results]
