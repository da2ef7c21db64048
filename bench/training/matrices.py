"""Finds the parameters that a model multiplies by as matrices, and which of their axes are the inputs.

A shape or a name cannot tell. An attention kernel of (32, 4, 8) has 32 inputs, a convolution's of that shape
has 128, Equinox puts a convolution's outputs first, and a bias may have two axes. So each parameter is
followed through the traced forward pass, to the product or the convolution that uses it.
"""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
from jax.extend.core import JaxprEqn, Literal

from bench.core.model import Weights
from bench.core.types import PyTree
from bench.training.compilation.loops import bodies_of, roles_of
from bench.training.hooks import paths_of

Axes: TypeAlias = Sequence[frozenset[int]]  # for each axis of an array, the parameter's axes that it holds
# The parameters that an array is made from, by path. None where it depends on the model's input.
Origin: TypeAlias = Mapping[str, Axes] | None


class Matrix(NamedTuple):
    """A parameter's axes by their role. Any others count separate matrices, as of stacked layers."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def matrices_in(
    forward: Callable[[Weights, PyTree], PyTree], weights: Weights, x: PyTree
) -> dict[str, Matrix]:
    """The matrices of `forward(weights, x)`, by path. The arguments may be shapes."""
    origins: list[Origin] = [
        {path: [frozenset({axis}) for axis in range(leaf.ndim)]}
        for path, leaf in zip(paths_of(weights.params), jax.tree.leaves(weights.params), strict=True)
    ]
    origins += [{} for _ in jax.tree.leaves(weights.state)] + [None for _ in jax.tree.leaves(x)]
    found: dict[str, Matrix] = {}
    _follow(jax.make_jaxpr(forward)(weights, x), origins, found)
    return found


def _follow(program: Any, inputs: Sequence[Origin], found: dict[str, Matrix]) -> list[Origin]:
    """The origins of a program's results. The first use of each matrix goes into `found`."""
    jaxpr = getattr(program, "jaxpr", program)
    origins = dict(zip(jaxpr.invars, inputs, strict=True))

    def origins_of(variables: Sequence[Any]) -> list[Origin]:
        return [{} if isinstance(variable, Literal) else origins.get(variable, {}) for variable in variables]

    for equation in jaxpr.eqns:
        operands = origins_of(equation.invars)
        _note_matrices(equation, operands, found)
        results = _follow_into(equation, operands, found) or [
            _origin_of(result, equation, operands) for result in equation.outvars
        ]
        origins.update(zip(equation.outvars, results, strict=True))
    return origins_of(jaxpr.outvars)


def _follow_into(equation: JaxprEqn, operands: list[Origin], found: dict[str, Matrix]) -> list[Origin]:
    """The origins of the results of a call, a branch or a loop. Empty for any other operation."""
    name, params = equation.primitive.name, equation.params
    if name == "scan":
        constants, carried = roles_of(equation)
        sliced = [
            origin and {path: axes[1:] for path, axes in origin.items()}
            for origin in operands[constants + carried :]
        ]
        _follow(params["jaxpr"], [*operands[:constants], *[None] * carried, *sliced], found)
    elif name == "while":
        own = operands[params["cond_nconsts"] :][: params["body_nconsts"]]
        _follow(params["body_jaxpr"], [*own, *[None] * len(equation.outvars)], found)
    else:
        passed = slice(name == "cond", None)  # a branch is not given its own number
        shapes = list(map(_shape, equation.invars[passed]))
        bodies = [body for body in bodies_of(equation) if _takes(body, shapes, len(equation.outvars))]
        return next(iter([_follow(body, operands[passed], found) for body in bodies]), [])
    return [None] * len(equation.outvars)


def _takes(body: Any, shapes: list[tuple[int, ...]], results: int) -> bool:
    jaxpr = getattr(body, "jaxpr", body)
    return len(jaxpr.outvars) == results and list(map(_shape, jaxpr.invars)) == shapes


def _note_matrices(equation: JaxprEqn, operands: Sequence[Origin], found: dict[str, Matrix]) -> None:
    name, numbers = equation.primitive.name, equation.params.get("dimension_numbers")
    if name == "dot_general":
        uses = list(zip(equation.invars, operands, *numbers, strict=True))  # type: ignore[misc]
    elif name == "conv_general_dilated":
        uses = [(equation.invars[1], operands[1], numbers.rhs_spec[1:], ())]  # type: ignore[union-attr]
    else:
        return
    for variable, origin, summed, batched in uses:
        for path, axes in (origin or {}).items():
            long = {at for at, size in enumerate(_shape(variable)) if size > 1}
            inputs = _together([axes[at] for at in long.intersection(summed)])
            outputs = _together([axes[at] for at in long.difference(summed, batched)]) - inputs
            if inputs and outputs:
                found.setdefault(path, Matrix(tuple(sorted(inputs)), tuple(sorted(outputs))))


def _origin_of(result: Any, equation: JaxprEqn, operands: Sequence[Origin]) -> Origin:
    """A weight stays one while it is cast, reshaped, masked or normalised, until it meets the input."""
    name = equation.primitive.name
    if name in ("dynamic_slice", "gather"):  # the others are only positions, such as a layer's number
        operands = operands[:1]
    if any(origin is None for origin in operands):
        return None
    moved = {
        path: _moved(axes, equation, _shape(variable), _shape(result))
        for variable, origin in zip(equation.invars, operands, strict=False)
        for path, axes in (origin or {}).items()
    }
    return {path: axes for path, axes in moved.items() if axes is not None}


def _moved(axes: Axes, equation: JaxprEqn, before: Sequence[int], after: Sequence[int]) -> Axes | None:
    """Where an operation puts an operand's axes. None if they are lost, as in a sum."""
    name, params, new = equation.primitive.name, equation.params, frozenset[int]()
    if name == "transpose":
        return [axes[at] for at in params["permutation"]]
    if name == "broadcast_in_dim":
        placed = dict(zip(params["broadcast_dimensions"], axes, strict=True))
        return [placed.get(at, new) for at in range(len(after))]
    if name in ("reshape", "squeeze"):
        return [
            _together([own for own, old in zip(axes, _strides(before), strict=True) if _overlap(old, span)])
            for span in _strides(after)
        ]
    if name == "stack":
        return [*axes[: params["axis"]], new, *axes[params["axis"] :]]
    if name == "unstack":
        return [own for at, own in enumerate(axes) if at != params["axis"]]
    if name == "gather":
        numbers = params["dimension_numbers"]
        gone = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
        kept = [own for at, own in enumerate(axes) if at not in gone]
        placed = dict(zip(numbers.offset_dims, kept, strict=True))
        return [placed.get(at, new) for at in range(len(after))]
    return axes if len(before) == len(after) and name != "dot_general" else None


def _strides(shape: Sequence[int]) -> list[tuple[int, int]]:
    """The product of the sizes before each axis, without and with the axis's own size."""
    return list(itertools.pairwise(itertools.accumulate(shape, operator.mul, initial=1)))


def _overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return max(one[0], other[0]) < min(one[1], other[1])


def _together(axes: Axes) -> frozenset[int]:
    return frozenset[int]().union(*axes)


def _shape(variable: Any) -> tuple[int, ...]:
    return getattr(variable.aval, "shape", ())
