"""A GRU with two bias vectors, as in PyTorch: the baseline for dynamics.

    r = σ(W_r x + b_r + U_r h + c_r)
    z = σ(W_z x + b_z + U_z h + c_z)
    n = tanh(W_n x + b_n + r ⊙ (U_n h + c_n))
    h' = (1 - z) ⊙ n + z ⊙ h

At width 64, with 3 inputs and one output, it has 13,313 parameters. Cho et al. (2014), arXiv:1406.1078.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import bench
from bench.parts import sigmoid, uniform


class GRUCell(nn.Module):
    width: int = 64

    @nn.compact
    def __call__(self, hidden: Array, x: Array) -> Array:
        def gates(name: str, source: Array) -> list[Array]:
            init = uniform(self.width**-0.5)
            kernel = self.param(f"{name}_kernel", init, (len(source), 3 * self.width))
            bias = self.param(f"{name}_bias", init, (3 * self.width,))
            return jnp.split(source @ kernel + bias, 3)

        (reset_x, keep_x, new_x), (reset_h, keep_h, new_h) = gates("input", x), gates("hidden", hidden)
        new = jnp.tanh(new_x + sigmoid(reset_x + reset_h) * new_h)
        return new + sigmoid(keep_x + keep_h) * (hidden - new)


idea = bench.Idea(bench.recurrent(GRUCell), name="rnn_small")
