"""Runs a traced program with some of its operations replaced by equivalent ones."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, TypeAlias

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxprs_in_params

# From an equation and its inputs to its outputs, or None to leave it as it is.
Rule: TypeAlias = Callable[..., Sequence[Any] | None]
CONTAINERS = ("scan", "while", "cond", "jit", "closed_call")


def rewritten(
    closed: ClosedJaxpr, rules: Mapping[str, Rule], within: Container[str] = CONTAINERS
) -> ClosedJaxpr:
    """The same function, with `rules` applied by primitive name, inside loops and calls too."""

    if not contains(closed.jaxpr, rules):
        return closed

    def apply(equation: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
        name = equation.primitive.name
        if name in within:
            equation = equation.replace(params={key: inside(value) for key, value in equation.params.items()})
        outputs = rules[name](equation, *inputs) if name in rules else None
        return bind(equation, inputs) if outputs is None else outputs

    def inside(value: Any) -> Any:
        if type(value) is tuple:  # the branches of a cond
            return tuple(map(inside, value))
        if isinstance(value, tuple) and hasattr(value, "_make"):  # the steps of a linear solve
            return value._make(map(inside, value))
        if isinstance(value, ClosedJaxpr):
            return rewritten(value, rules, within)
        return rewritten(ClosedJaxpr(value, ()), rules, within).jaxpr if isinstance(value, Jaxpr) else value

    def run(*inputs: Any) -> list[Any]:
        values = evaluate(closed.jaxpr.eqns, environment(closed, inputs), apply)
        return [read(values, variable) for variable in closed.jaxpr.outvars]

    return jax.make_jaxpr(run)(*closed.in_avals)


def contains(jaxpr: Jaxpr, names: Container[str]) -> bool:
    return any(
        equation.primitive.name in names
        or any(contains(inner, names) for inner in jaxprs_in_params(equation.params))
        for equation in jaxpr.eqns
    )


def environment(closed: ClosedJaxpr, inputs: Sequence[Any]) -> dict[Any, Any]:
    jaxpr: Jaxpr = closed.jaxpr
    return dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *inputs], strict=True))


def read(values: Mapping[Any, Any], variable: Any) -> Any:
    return variable.val if isinstance(variable, Literal) else values[variable]


def bind(equation: JaxprEqn, inputs: Sequence[Any]) -> Sequence[Any]:
    primitive = equation.primitive
    outputs = primitive.bind(*inputs, **primitive.get_bind_params(dict(equation.params)))
    return outputs if primitive.multiple_results else [outputs]


def evaluate(
    equations: Sequence[JaxprEqn],
    values: dict[Any, Any],
    apply: Callable[[JaxprEqn, list[Any]], Sequence[Any]] = bind,
) -> dict[Any, Any]:
    values = dict(values)
    for equation in equations:
        outputs = apply(equation, [read(values, variable) for variable in equation.invars])
        values.update(zip(equation.outvars, outputs, strict=True))
    return values


def dot_like(dot: JaxprEqn, left: Any, right: Any, summed: Any, batched: Any = ((), ())) -> Any:
    """A product over these axes, with the precision and the result type of `dot`."""
    options = (dot.params[name] for name in ("precision", "preferred_element_type"))
    return jax.lax.dot_general(left, right, (summed, batched), *options)
