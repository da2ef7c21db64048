"""A long short-term memory, whose forget gate starts open.

    i, f, g, o = W x + U h + b
    c' = σ(f + 1) ⊙ c + σ(i) ⊙ tanh(g)
    h' = σ(o) ⊙ tanh(c')

At width 56 it has about as many parameters as `rnn_small`.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import bench
from bench.parts import Linear, require_count, sigmoid

FORGET_BIAS = 1.0  # so that the cell holds on to its content until it learns otherwise


class LSTMCell(nn.Module):
    width: int = 56

    def __post_init__(self) -> None:
        require_count("width", self.width)
        super().__post_init__()

    @nn.compact
    def __call__(self, state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        cell, hidden = state
        from_input = Linear(4 * self.width, name="input")(x)
        from_hidden = Linear(4 * self.width, use_bias=False, name="hidden")(hidden)
        write, keep, new, show = (
            one + other
            for one, other in zip(jnp.split(from_input, 4), jnp.split(from_hidden, 4), strict=True)
        )
        cell = sigmoid(keep + FORGET_BIAS) * cell + sigmoid(write) * jnp.tanh(new)
        hidden = sigmoid(show) * jnp.tanh(cell)
        return (cell, hidden), hidden

    def initialize_carry(self, key: Array, input_shape: tuple[int, ...]) -> tuple[Array, Array]:
        return jnp.zeros(self.width), jnp.zeros(self.width)


idea = bench.Idea(bench.recurrent(LSTMCell), name="lstm")
