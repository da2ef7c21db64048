"""`transformer_tiny` with a minimal GRU in place of attention: its gate does not see the state.

    u = short_convolution(x)      z = σ(W_z u)      h ← (1 - z) ⊙ h + z ⊙ W_h u      y = W_o h

The state is twice as wide as the stream. Feng et al. (2024), arXiv:2410.01201.

This is the paper's plain form, whose candidates may be negative, and not its form in logarithms. It steps
through time on a CPU, where that is faster, and uses a parallel scan elsewhere.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

import bench
from bench.models.transformer_tiny import TransformerTiny
from bench.parts import Linear, ShortConvolution, sigmoid
from bench.signatures import NEVER_EXPANDS, SELECTIVE

EXPANSION = 2


def sequential(keep: Array, add: Array) -> Array:
    """The states of h ← keep ⊙ h + add, from 0."""

    def step(hidden: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
        hidden = given[0] * hidden + given[1]
        return hidden, hidden

    return jax.lax.scan(step, jnp.zeros_like(add[0]), (keep, add))[1]


def parallel(keep: Array, add: Array) -> Array:
    """The states of `sequential` in log(time) rounds, since two steps compose into one of the same form."""

    def joined(first: tuple[Array, Array], then: tuple[Array, Array]) -> tuple[Array, Array]:
        return then[0] * first[0], then[0] * first[1] + then[1]

    return jax.lax.associative_scan(joined, (keep, add))[1]


class MinGRUMixer(nn.Module):
    selective: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        u, size = ShortConvolution(name="convolution")(x), EXPANSION * x.shape[-1]
        candidate, choice = Linear(size, name="candidate")(u), self.param("bias", nn.initializers.zeros, size)
        if self.selective:
            choice = choice + Linear(size, use_bias=False, name="gate")(u)
        gate = jnp.broadcast_to(sigmoid(choice), candidate.shape)
        self.sow("intermediates", "eigenvalues", 1 - gate)
        scan = sequential if jax.default_backend() == "cpu" else parallel
        return Linear(x.shape[-1], name="output")(scan(1 - gate, gate * candidate))


class MinGRU(nn.Module):
    width: int = 32
    layers: int = 2
    selective: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        mixer = functools.partial(MinGRUMixer, selective=self.selective)
        stack = TransformerTiny(self.width, self.layers, attention=mixer)
        nn.share_scope(self, stack)  # so that the other layers start from the transformer's weights
        return stack(x)


idea = bench.Idea(
    MinGRU,
    name="min_gru",
    claim="The input alone chooses how much of the state is replaced.",
    signatures=[SELECTIVE, NEVER_EXPANDS],
    ablation={"selective": False},
)
