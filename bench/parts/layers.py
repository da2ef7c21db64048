"""Layers and initialisers that the built-in models share."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from bench.core.initialisers import uniform


def sigmoid(x: Array) -> Array:
    """The logistic function through tanh, which needs no exponential and no division."""
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


class Linear(nn.Module):
    """A dense layer with weights uniform in ±1/√inputs, as in PyTorch, and a bias that starts at 0."""

    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        y = x @ self.param("kernel", uniform(x.shape[-1] ** -0.5), (x.shape[-1], self.features))
        return y + self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else y
