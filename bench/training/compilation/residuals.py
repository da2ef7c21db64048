"""Spares a scan's backward pass the values that a few additions and multiplications give back.

JAX keeps both `tanh(x)` and `1 - tanh(x)` for every time step, and each costs a store and a load.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from bench.core.jaxprs import bind, environment, evaluate, read, rewritten
from bench.training.compilation.loops import roles_of

_CHEAP = ("add", "sub", "mul", "neg")


class _Recipe(NamedTuple):
    """How one output of a scan's body follows from others."""

    steps: Sequence[JaxprEqn]  # the last gives the value
    sources: Mapping[Any, Any]  # for each variable that they start from, its values stacked over time


def with_fewer_residuals(step: ClosedJaxpr) -> ClosedJaxpr:
    recipes: dict[int, tuple[Any, _Recipe]] = {}  # by the id of a stacked output, which is kept alive here

    def rule(scan: JaxprEqn, *inputs: Any) -> Sequence[Any]:
        known = {at: recipes[id(value)][1] for at, value in enumerate(inputs) if id(value) in recipes}
        outputs = _recomputing(scan, inputs, known) or bind(scan, inputs)
        recipes.update({id(value): (value, recipe) for value, recipe in _recipes(scan, outputs)})
        return outputs

    return rewritten(step, {"scan": rule})


def _recipes(scan: JaxprEqn, outputs: Sequence[Any]) -> list[tuple[Any, _Recipe]]:
    body, (_, n_carry) = scan.params["jaxpr"].jaxpr, roles_of(scan)
    pairs = list(zip(body.outvars, outputs, strict=True))[n_carry:]
    stacked = {var: value for var, value in pairs if not isinstance(var, Literal)}
    found: dict[Any, _Recipe] = {}
    for equation in body.eqns:
        operands = [var for var in equation.invars if not isinstance(var, Literal)]
        if (
            equation.primitive.name in _CHEAP
            and operands
            and all(v in found or v in stacked for v in operands)
        ):
            parts = [found.get(var) or _Recipe([], {var: stacked[var]}) for var in operands]
            steps = {id(each): each for part in parts for each in part.steps}
            sources = {var: value for part in parts for var, value in part.sources.items()}
            found[equation.outvars[0]] = _Recipe([*steps.values(), equation], sources)
    return [(value, found[var]) for var, value in stacked.items() if var in found]


def _recomputing(scan: JaxprEqn, inputs: Sequence[Any], known: Mapping[int, _Recipe]) -> list[Any] | None:
    """The scan, computing those of its sliced inputs that follow from its others."""
    jaxpr, length, reverse, unroll = (scan.params[key] for key in ("jaxpr", "length", "reverse", "unroll"))
    n_consts, n_carry = roles_of(scan)
    sliced = range(n_consts + n_carry, len(inputs))
    place = {id(inputs[at]): at for at in sliced}
    usable = {
        at: recipe
        for at, recipe in known.items()
        if at in sliced and all(id(value) in place for value in recipe.sources.values())
    }
    if not usable:
        return None

    def turn(carry: list[Any], loaded: dict[int, Any]) -> tuple[list[Any], list[Any]]:
        def computed(recipe: _Recipe) -> Any:
            given = {var: loaded[place[id(value)]] for var, value in recipe.sources.items()}
            return evaluate(recipe.steps, given)[recipe.steps[-1].outvars[0]]

        slices = [computed(usable[at]) if at in usable else loaded[at] for at in sliced]
        values = evaluate(jaxpr.jaxpr.eqns, environment(jaxpr, [*inputs[:n_consts], *carry, *slices]))
        outputs = [read(values, var) for var in jaxpr.jaxpr.outvars]
        return outputs[:n_carry], outputs[n_carry:]

    first, loaded = (
        list(inputs[n_consts : sliced.start]),
        {at: inputs[at] for at in sliced if at not in usable},
    )
    last, ys = jax.lax.scan(turn, first, loaded, length, reverse, unroll)
    return [*last, *ys]
