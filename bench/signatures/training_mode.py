"""Measures whether a model reads the future in training mode, and whether only its batch statistics do."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from bench.core import jaxprs
from bench.core.model import BATCH_AXIS
from bench.signatures.invariants import CAUSAL_EXAMPLES, effect_of_the_future
from bench.signatures.precision import inlined
from bench.signatures.probe import Probe

_PAIR_AXIS = "original and changed"
_COLLECTIVES = ("psum", "psum_invariant", "pmax", "pmin")


def leak_in_training(probe: Probe) -> Array:
    """The effect of later inputs in training mode, with batch statistics held at their original values."""
    original = probe.inputs[:CAUSAL_EXAMPLES]
    if not _has_statistics(probe):
        return _leak(probe)

    def one(x: Array, key: Array) -> Array:
        program = inlined(jax.make_jaxpr(probe.training_pass)(x, key))
        return _with_held_statistics(program, x, key)

    def outputs(changed: Array) -> Array:
        def batch(x: Array) -> Array:
            return jax.vmap(one, axis_name=BATCH_AXIS)(x, _keys(x))

        return jax.vmap(batch, axis_name=_PAIR_AXIS)(jnp.stack([original, changed]))[1]

    return effect_of_the_future(outputs, original)


def leak_with_statistics(probe: Probe) -> Array:
    """The effect of later inputs in training mode, batch statistics included. 0 if the model has none."""
    return _leak(probe) if _has_statistics(probe) else jnp.zeros(())


def _leak(probe: Probe) -> Array:
    def outputs(x: Array) -> Array:
        return jax.vmap(probe.training_pass, axis_name=BATCH_AXIS)(x, _keys(x))[0]

    return effect_of_the_future(outputs, probe.inputs[:CAUSAL_EXAMPLES])


def _keys(x: Array) -> Array:
    """A key for each example, the same for every cut, so that dropout drops the same units."""
    return jax.random.split(jax.random.key(0), len(x))


def _has_statistics(probe: Probe) -> bool:
    trace = jax.make_jaxpr(probe.training_pass, axis_env=[(BATCH_AXIS, CAUSAL_EXAMPLES)])
    jaxpr = trace(probe.inputs[0], jax.random.key(0)).jaxpr
    return len(jaxpr.outvars) > 1 or jaxprs.contains(jaxpr, _COLLECTIVES)


def _with_held_statistics(program: ClosedJaxpr, *inputs: Array) -> Array:
    """The program's first result, with statistics taken from the original batch.

    A statistic is anything that is pooled over the batch or summed into the state.
    """
    program = jaxprs.rewritten(program, dict.fromkeys(_COLLECTIVES, _held))
    sums = _sums_behind(program.jaxpr, program.jaxpr.outvars[1:])

    def apply(equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        is_statistic = not sums.isdisjoint(equation.outvars)
        return _held(equation, *operands) if is_statistic else jaxprs.bind(equation, operands)

    values = jaxprs.evaluate(program.jaxpr.eqns, jaxprs.environment(program, inputs), apply)
    return jaxprs.read(values, program.jaxpr.outvars[0])


def _held(equation: JaxprEqn, *inputs: Any) -> Sequence[Any]:
    """The equation's results on the original batch, for both the original and the changed batch."""
    is_original = jax.lax.axis_index(_PAIR_AXIS) == 0
    results = jaxprs.bind(equation, inputs)
    return [jax.lax.psum(jnp.where(is_original, result, 0), _PAIR_AXIS) for result in results]


def _sums_behind(jaxpr: Jaxpr, results: Sequence[Any]) -> set[Any]:
    """The last sum on each path to the results."""
    needed, sums = {var for var in results if not isinstance(var, Literal)}, set()
    for equation in reversed(jaxpr.eqns):
        if needed.isdisjoint(equation.outvars):
            continue
        if equation.primitive.name == "reduce_sum":
            sums.update(equation.outvars)
        else:
            needed.update(var for var in equation.invars if not isinstance(var, Literal))
    return sums
