"""Moves a recurrence's input projections out of its loop: one large product is faster than one per step."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Literal

from bench.core.jaxprs import environment, evaluate, read
from bench.core.types import PyTree

FEWEST_FEATURES = 16  # with fewer, storing the products costs more than it saves

Advance: TypeAlias = Callable[[PyTree, tuple[Array, Array]], tuple[PyTree, PyTree]]


def scan_over_time(advance: Advance, carry: PyTree, x: Array) -> tuple[PyTree, PyTree]:
    """Scans `advance(carry, (time, x_t))`. Products of `x_t` and a weight are taken before the loop."""
    times = jnp.arange(len(x))
    if x.shape[-1] < FEWEST_FEATURES:
        return jax.lax.scan(advance, carry, (times, x))
    step, results = jax.make_jaxpr(advance, return_shape=True)(carry, (times[0], x[0]))
    weights, x_variable = dict(zip(step.jaxpr.constvars, step.consts, strict=True)), step.jaxpr.invars[-1]

    def is_projection(equation: Any) -> bool:
        varying = [var for var in equation.invars if not isinstance(var, Literal) and var not in weights]
        return equation.primitive.name == "dot_general" and varying == [x_variable]

    early = [equation for equation in step.jaxpr.eqns if is_projection(equation)]
    late = [equation for equation in step.jaxpr.eqns if not is_projection(equation)]
    products = [equation.outvars[0] for equation in early]

    def project(x_t: Array) -> list[Array]:
        values = evaluate(early, {**weights, x_variable: x_t})
        return [values[product] for product in products]

    def finish(carry: PyTree, given: tuple[tuple[Array, Array], list[Array]]) -> tuple[PyTree, PyTree]:
        timed, projected = given
        known = environment(step, jax.tree.leaves((carry, timed)))
        values = evaluate(late, {**known, **dict(zip(products, projected, strict=True))})
        outputs = [read(values, variable) for variable in step.jaxpr.outvars]
        return jax.tree.unflatten(jax.tree.structure(results), outputs)

    return jax.lax.scan(finish, carry, ((times, x), jax.vmap(project)(x)))
