"""A model written as plain functions, and `Network`, to which every kind of model is adapted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from jax import Array

from bench.core.types import PyTree

BATCH_AXIS = "batch"  # what `nn.BatchNorm(axis_name=...)` must name, since a model sees one example


@dataclass(frozen=True)
class Model:
    """A model written as two plain functions, which see one sequence and no batch axis.

    Args:
        init: `(key, x) -> params`, where `x` has the shape `(time, features)`.
        apply: `(params, x) -> y`, where `y` has the shape `(time, any width)`. It also receives `key`,
            `training`, `sow(name, value)` and, if `x` is padded, `mask`, where it has arguments so named.
        stateful: Whether the model has state, such as batch statistics. If so, `init` returns
            `(params, state)`, and `apply(params, x, state)` returns `(y, state)`.
    """

    init: Callable[..., PyTree]
    apply: Callable[..., PyTree]
    stateful: bool = False


class Weights(NamedTuple):
    params: PyTree  # updated by the optimiser
    state: PyTree  # updated by the model itself, such as batch statistics


class Output(NamedTuple):
    y: PyTree
    state: PyTree
    intermediates: Mapping[str, tuple[Array, ...]]  # by name, one array for each place that records it


@dataclass(frozen=True)
class Recurrence:
    """The step of a recurrent model, which signatures differentiate."""

    start: Callable[[Array], PyTree]  # x_t -> the hidden state before the first input
    step: Callable[[Weights, PyTree, Array], PyTree]  # (weights, hidden, x_t) -> hidden


@dataclass(frozen=True)
class Network:
    """The internal form of a model: `init(key, *inputs)` and `apply(weights, *inputs, key=, training=)`.

    On a track with padding, both are also given `mask=`.

    Signatures run with `training=False`. A model that uses a hand-written backward pass or a
    straight-through gradient only while training therefore keeps a plain forward for `jacfwd`.
    """

    init: Callable[..., Weights]
    apply: Callable[..., Output]
    recurrence: Recurrence | None = None
