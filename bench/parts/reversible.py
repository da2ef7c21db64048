"""Additive coupling, with a backward pass that rebuilds activations and stores none.

    a' = a + f(b)      b' = b + g(a')

Gomez et al. (2017), arXiv:1707.04585.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import jax
from jax import Array

from bench.core.types import PyTree

Halves: TypeAlias = tuple[Array, Array]


@dataclass(frozen=True)
class Coupling:
    """A stack of reversible layers, each of which updates the two halves `(a, b)` of its input.

        a' = a + f(b)      b' = b + g(a')

    The methods take `layers`, the parameters of all layers stacked along the first axis. Neither `f` nor `g`
    may close over a traced value.

    Args:
        f: `(layer's parameters, b) -> (update, anything to record)`.
        g: `(layer's parameters, a) -> update`.
    """

    f: Callable[[PyTree, Array], tuple[Array, PyTree]]
    g: Callable[[PyTree, Array], Array]

    def forward(self, layers: PyTree, halves: Halves) -> tuple[Halves, PyTree]:
        """The stack's output and what `f` recorded in each layer. Autodiff stores activations as usual."""
        return jax.lax.scan(lambda halves, layer: self.step(layer, halves), halves, layers)

    def inverse(self, layers: PyTree, halves: Halves) -> tuple[Halves, PyTree]:
        """The input that gave the output `halves`, and what `f` recorded as each layer was undone."""

        def undo(halves: Halves, layer: PyTree) -> tuple[Halves, PyTree]:
            b = halves[1] - self.g(layer, halves[0])
            update, record = self.f(layer, b)
            return (halves[0] - update, b), record

        return jax.lax.scan(undo, halves, layers, reverse=True)

    def forward_without_storing(self, layers: PyTree, halves: Halves) -> Halves:
        """The output of `forward`, with a backward pass whose memory does not grow with depth.

        Under `vmap`, a custom backward pass gives parameter gradients per example, which are summed
        when it returns. One pass for the whole stack would hold examples × layers of them, so each layer
        has its own. The layers hand the rebuilt activations down as the cotangent of a `courier`, a value
        that the forward pass carries along and never uses.
        """

        def step(carry: tuple[Halves, Halves], layer: PyTree) -> tuple[tuple[Halves, Halves], None]:
            return _step(self, layer, *carry), None

        (halves, courier), _ = jax.lax.scan(step, (halves, jax.lax.stop_gradient(halves)), layers)
        return _dispatch(halves, courier)

    def step(self, layer: PyTree, halves: Halves) -> tuple[Halves, PyTree]:
        """One layer's output and what its `f` recorded."""
        update, record = self.f(layer, halves[1])
        a = halves[0] + update
        return (a, halves[1] + self.g(layer, a)), record


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _step(coupling: Coupling, layer: PyTree, halves: Halves, courier: Halves) -> tuple[Halves, Halves]:
    return coupling.step(layer, halves)[0], courier


def _step_forward(coupling: Coupling, layer: PyTree, halves: Halves, courier: Halves) -> PyTree:
    return (coupling.step(layer, halves)[0], courier), layer


def _step_backward(coupling: Coupling, layer: PyTree, cotangents: tuple[Halves, Halves]) -> PyTree:
    (by_a, by_b), (a, b) = cotangents
    update, through_g = jax.vjp(coupling.g, layer, a)
    from_g, more = through_g(by_b)
    b, by_a = b - update, by_a + more
    update, through_f, _ = jax.vjp(coupling.f, layer, b, has_aux=True)
    from_f, more = through_f(by_a)
    return jax.tree.map(jax.numpy.add, from_f, from_g), (by_a, by_b + more), (a - update, b)


@jax.custom_vjp
def _dispatch(halves: Halves, courier: Halves) -> Halves:
    """The identity, whose backward pass gives the courier the stack's output."""
    return halves


_step.defvjp(_step_forward, _step_backward)
_dispatch.defvjp(lambda halves, courier: (halves, halves), lambda halves, cotangent: (cotangent, halves))
