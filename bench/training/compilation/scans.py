"""Moves work out of a scan's loop: the sums of weight gradients, and the transposing of weights."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
from jax import Array
from jax.extend.core import JaxprEqn, Literal

from bench.core.jaxprs import bind, dot_like, environment, evaluate, read
from bench.training.compilation.loops import roles_of

# Beyond this, a scan's kept factors leave the cache, and may be what the scan was meant to avoid.
MOST_KEPT_NUMBERS = 2**20
_LINEAR = ("add_any", "neg", "transpose", "reshape", "squeeze", "broadcast_in_dim", "reduce_sum", "mul")

Total = Callable[[dict[Any, Array]], Array]  # from the kept values, stacked over time, to a sum over time


def sum_after_loop(scan: JaxprEqn, *inputs: Any) -> Sequence[Any] | None:
    """Moves a scan's weight gradients out of its loop.

    The backward pass of a recurrence adds a small product to each weight's gradient at every time step.
    Keeping the factors, and multiplying them once after the loop, is the same sum in one large product.
    """
    jaxpr, length, reverse, unroll = (scan.params[key] for key in ("jaxpr", "length", "reverse", "unroll"))
    body = jaxpr.jaxpr
    n_consts, n_carry = roles_of(scan)
    given = list(zip(body.invars, inputs, strict=True))
    constants, sliced = dict(given[:n_consts]), dict(given[n_consts + n_carry :])
    carries = body.invars[n_consts : n_consts + n_carry]

    producers = {var: equation for equation in body.eqns for var in equation.outvars}
    reads = [*(var for equation in body.eqns for var in equation.invars), *body.outvars]
    uses = Counter(var for var in reads if not isinstance(var, Literal))
    needed: list[Any] = []
    totals: dict[int, list[Total]] = {}
    for at, (before, after) in enumerate(zip(carries, body.outvars, strict=False)):
        terms, sums = _added_to(before, after, producers, uses) or [], _Sums(producers, constants)
        parts = [part for term in terms if (part := sums.over_time(term))]
        if terms and len(parts) == len(terms):
            totals[at] = parts
            needed += sums.factors
    kept = [var for var in dict.fromkeys(needed) if var not in sliced]
    if (
        not totals
        or jaxpr.effects
        or length * sum(math.prod(var.aval.shape) for var in kept) > MOST_KEPT_NUMBERS
    ):
        return None

    def turn(carry: list[Any], slices: list[Any]) -> tuple[list[Any], Any]:
        values = evaluate(body.eqns, environment(jaxpr, [*inputs[:n_consts], *carry, *slices]))
        outputs = [read(values, var) for var in body.outvars]
        carry = [carry[at] if at in totals else outputs[at] for at in range(n_carry)]
        return carry, (outputs[n_carry:], [values[var] for var in kept])

    first = list(inputs[n_consts : n_consts + n_carry])
    last, (ys, stacked) = jax.lax.scan(turn, first, list(sliced.values()), length, reverse, unroll)
    over_time = {**sliced, **dict(zip(kept, stacked, strict=True))}
    summed = {at: sum((part(over_time) for part in parts), first[at]) for at, parts in totals.items()}
    return [*(summed.get(at, last[at]) for at in range(n_carry)), *ys]


def _added_to(before: Any, after: Any, producers: Mapping[Any, JaxprEqn], uses: Counter) -> list[Any] | None:
    """The terms whose sum with `before` is `after`, if nothing else reads a partial sum."""
    if isinstance(after, Literal) or uses[after] != 1:
        return None
    if after is before:
        return []
    if (adding := producers.get(after)) and adding.primitive.name == "add_any":
        for so_far, term in (adding.invars, adding.invars[::-1]):
            if (terms := _added_to(before, so_far, producers, uses)) is not None:
                return [*terms, term]
    return None


@dataclass(frozen=True)
class _Sums:
    """Finds how to sum a variable of a scan's body over time, without forming it at each step."""

    producers: Mapping[Any, JaxprEqn]
    constants: Mapping[Any, Array]
    factors: list[Any] = field(default_factory=list)  # the variables that those sums need at every step

    def over_time(self, variable: Any) -> Total | None:
        equation = None if isinstance(variable, Literal) else self.producers.get(variable)
        if equation is None or any(isinstance(var, Literal) for var in equation.invars):
            return None
        name, operands, before = equation.primitive.name, equation.invars, len(self.factors)
        if name == "dot_general":
            self.factors.extend(operands)
            return lambda kept: _product_over_time(equation, kept)
        varying = [var for var in operands if name != "mul" or var not in self.constants]
        if name in _LINEAR and (name != "mul" or len(varying) == 1):
            parts = {var: part for var in varying if (part := self.over_time(var))}
            if parts.keys() == set(varying):
                return lambda kept: bind(
                    equation, [parts[var](kept) if var in parts else self.constants[var] for var in operands]
                )[0]
        del self.factors[before:]
        if name != "reduce_sum":
            return None
        self.factors.extend(operands)
        return lambda kept: kept[operands[0]].sum((0, *_later(equation.params["axes"])))


def _product_over_time(dot: JaxprEqn, kept: dict[Any, Array]) -> Array:
    summed, batched = dot.params["dimension_numbers"]
    left, right = (kept[var] for var in dot.invars)
    return dot_like(dot, left, right, [(0, *_later(axes)) for axes in summed], list(map(_later, batched)))


def _later(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)


def transpose_before_loop(scan: JaxprEqn, *inputs: Any) -> Sequence[Any] | None:
    """Transposes a weight once, where the loop's products would transpose it at every time step."""
    jaxpr, length, reverse, unroll = (scan.params[key] for key in ("jaxpr", "length", "reverse", "unroll"))
    body, (n_consts, n_carry) = jaxpr.jaxpr, roles_of(scan)
    constants = dict(zip(body.invars[:n_consts], inputs, strict=False))

    def transposes_a_weight(dot: JaxprEqn) -> bool:
        if dot.primitive.name != "dot_general" or isinstance(weight := dot.invars[1], Literal):
            return False
        (_, summed), (batched, _) = dot.params["dimension_numbers"]
        return weight in constants and constants[weight].ndim == 2 and tuple(summed) == (1,) and not batched

    weights = dict.fromkeys(dot.invars[1] for dot in body.eqns if transposes_a_weight(dot))
    if not weights or jaxpr.effects:
        return None
    transposed = {var: jax.lax.optimization_barrier(constants[var].T) for var in weights}

    def apply(equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        if not transposes_a_weight(equation):
            return bind(equation, operands)
        (summed, _), _ = equation.params["dimension_numbers"]
        return [dot_like(equation, operands[0], transposed[equation.invars[1]], (summed, (0,)))]

    def turn(carry: list[Any], slices: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        values = evaluate(body.eqns, environment(jaxpr, [*inputs[:n_consts], *carry, *slices]), apply)
        outputs = [read(values, var) for var in body.outvars]
        return outputs[:n_carry], outputs[n_carry:]

    first, sliced = list(inputs[n_consts : n_consts + n_carry]), inputs[n_consts + n_carry :]
    last, ys = jax.lax.scan(turn, first, sliced, length, reverse, unroll)
    return [*last, *ys]
