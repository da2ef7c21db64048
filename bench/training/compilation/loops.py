"""Finds how often a `while_loop` runs, where the program's own constants decide that."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from bench.core.jaxprs import bind

# For each variable, its value if that is the same in every run, or else None.
Constants: TypeAlias = Sequence[Any]

MOST_TRIPS = 100_000
_LARGEST_COUNTER = 4096  # under `vmap` there may be one for each example
_CALLS = frozenset({"jit", "closed_call", "remat2", "checkpoint", "custom_jvp_call", "custom_vjp_call"})


def constants_in(program: Any, inputs: Constants = ()) -> dict[Any, Any]:
    """The small values of a jaxpr, closed or not, that follow from its constants and its leading `inputs`."""
    jaxpr = getattr(program, "jaxpr", program)
    values = dict(zip(jaxpr.constvars, getattr(program, "consts", ()), strict=False))
    values.update(zip(jaxpr.invars, inputs, strict=False))
    for equation in jaxpr.eqns:
        operands = looked_up(values, equation.invars)
        if equation.primitive.name in _CALLS:
            results = _results(bodies_of(equation)[0], operands)
        elif all(operand is not None for operand in operands) and _is_small_and_plain(equation):
            results = bind(equation, operands)
        else:
            continue
        values.update(zip(equation.outvars, results, strict=True))
    return values


def looked_up(values: Mapping[Any, Any], variables: Sequence[Any]) -> Constants:
    return [var.val if isinstance(var, Literal) else values.get(var) for var in variables]


def bodies_of(equation: JaxprEqn) -> list[Any]:
    """The jaxprs inside an equation, with their constants where they are closed."""
    values = [
        one for value in equation.params.values() for one in (value if isinstance(value, tuple) else [value])
    ]
    return [value for value in values if isinstance(getattr(value, "jaxpr", value), Jaxpr)]


def passed_on(equation: JaxprEqn, body: Any, operands: Constants) -> Constants:
    """The leading inputs of one of an equation's bodies that are the same each time it runs."""
    name, params = equation.primitive.name, equation.params
    if name == "while":
        first, count = params["cond_nconsts"], params["body_nconsts"]
        return operands[:first] if body is params["cond_jaxpr"] else operands[first : first + count]
    if name == "scan":
        return operands[: params.get("num_consts", 0)]
    if name == "cond":
        return operands[1:]
    return operands if name in _CALLS else ()


def trip_count(loop: JaxprEqn, operands: Constants) -> int | None:
    """Steps the loop's counters without its data. None if the condition needs more than those."""
    condition, body = loop.params["cond_jaxpr"], loop.params["body_jaxpr"]
    carry = operands[loop.params["cond_nconsts"] + loop.params["body_nconsts"] :]
    for trips in range(MOST_TRIPS):
        [goes_on] = _results(condition, [*passed_on(loop, condition, operands), *carry])
        if goes_on is None:
            return None
        if not np.any(goes_on):
            return trips
        carry = _results(body, [*passed_on(loop, body, operands), *carry])
    return None


def _results(program: Any, inputs: Constants) -> Constants:
    return looked_up(constants_in(program, inputs), getattr(program, "jaxpr", program).outvars)


def _is_small_and_plain(equation: JaxprEqn) -> bool:
    sizes = [math.prod(getattr(var.aval, "shape", ())) for var in equation.outvars]
    is_plain = not (equation.effects or bodies_of(equation) or "callback" in equation.primitive.name)
    return is_plain and all(size <= _LARGEST_COUNTER for size in sizes)


def roles_of(scan: JaxprEqn) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carried. The rest are sliced.

    They are told apart by rank, since JAX's releases record the roles in different ways.
    """
    body = scan.params["jaxpr"].jaxpr

    def unsliced(inner: Sequence[Any], outer: Sequence[Any]) -> int:
        return sum(len(a.aval.shape) == len(b.aval.shape) for a, b in zip(inner, outer, strict=True))

    n_carry = unsliced(body.outvars, scan.outvars)
    return unsliced(body.invars, scan.invars) - n_carry, n_carry
