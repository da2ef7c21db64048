"""Makes a sequence model of a recurrent cell."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.adapters import as_network
from bench.core.model import Network, Output, Recurrence, Weights
from bench.core.types import PyTree
from bench.errors import InputError


def recurrent(cell: Callable[..., Any]) -> Callable[..., Network]:
    """Adds the scan, the initial state and the transition that signatures differentiate.

    Args:
        cell: Builds, from hyperparameters, a module that maps `(state, x_t)` to the next state or to
            `(next state, y_t)`. The first state is the module's `initialize_carry`, as in Flax's
            cells, and otherwise `width` zeros.

    Example:
        >>> idea = bench.Idea(bench.recurrent(MyCell), grid={"width": [32, 64]})
    """

    @functools.wraps(cell, updated=())
    def build(**hyperparameters: Any) -> Network:
        arguments = inspect.signature(cell).bind_partial(**hyperparameters)
        arguments.apply_defaults()
        module = cell(**hyperparameters)
        width = getattr(module, "width", arguments.arguments.get("width"))
        return _scanned(as_network(module), _first_state(module, width))

    return build


def _first_state(module: Any, width: int | None) -> Callable[[Array], PyTree]:
    if hasattr(module, "initialize_carry"):
        # Cast, because signatures run in float64 and a scan's state must keep its type.
        return lambda x_t: jax.tree.map(
            lambda part: part.astype(jnp.promote_types(part.dtype, x_t.dtype)),
            module.initialize_carry(jax.random.key(0), x_t.shape),
        )
    if width is None:
        raise InputError(
            f"The cell {type(module).__name__} needs a `width` or an `initialize_carry` method, "
            "to tell the size of its state."
        )
    return lambda x_t: jnp.zeros(width, x_t.dtype)


def _state_and_output(result: PyTree, hidden: PyTree) -> tuple[PyTree, Array]:
    forms: list[Any] = [jax.tree.structure(tree) for tree in (result, hidden)]
    if forms[0] == forms[1]:
        return result, jnp.concatenate([part.ravel() for part in jax.tree.leaves(result)])
    return result


def _scanned(cell: Network, start: Callable[[Array], PyTree]) -> Network:
    def init(key: Array, x: Array) -> Weights:
        return cell.init(key, start(x[0]), x[0])

    def apply(weights: Weights, x: Array, *, key: Array, training: bool) -> Output:
        def advance(carry: PyTree, timed: tuple[Array, Array]) -> tuple[PyTree, PyTree]:
            (hidden, state), (time, x_t) = carry, timed
            step_key = jax.random.fold_in(key, time)
            output = cell.apply(Weights(weights.params, state), hidden, x_t, key=step_key, training=training)
            hidden, y_t = _state_and_output(output.y, hidden)
            return (hidden, output.state), (y_t, output.intermediates)

        carry = (start(x[0]), weights.state)
        (_, state), (y, intermediates) = jax.lax.scan(advance, carry, (jnp.arange(len(x)), x))
        return Output(y, state, intermediates)

    def step(weights: Weights, hidden: PyTree, x_t: Array) -> PyTree:
        result = cell.apply(weights, hidden, x_t, key=jax.random.key(0), training=False).y
        return _state_and_output(result, hidden)[0]

    return Network(init, apply, Recurrence(start, step))
