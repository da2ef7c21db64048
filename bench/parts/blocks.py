"""Layers that act on each position alone, and keep the stream's width."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from bench.core.initialisers import uniform
from bench.parts.layers import Linear, sigmoid

EXPANSION = 2  # of a feed-forward layer's hidden units over the width


def silu(x: Array) -> Array:
    return x * sigmoid(x)


def unit(vectors: Array) -> Array:
    """Scales the last axis to length 1. A zero vector stays zero, with a finite gradient."""
    return vectors * jax.lax.rsqrt((vectors**2).sum(-1, keepdims=True) + 1e-20)


class Embed(nn.Module):
    """An affine map whose bias starts random: without one, a norm would leave a lone input only its sign."""

    width: int
    spread: float = 1.0  # of an output at the start, for inputs of spread 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        rows = x.shape[-1] + 1
        kernel = self.param("kernel", uniform(self.spread * (3 / rows) ** 0.5), (rows, self.width))
        return x @ kernel[:-1] + kernel[-1]


class RMSNorm(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        gain = self.param("gain", nn.initializers.ones, x.shape[-1:])
        return x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-6) * gain


class FeedForward(nn.Module):
    """SwiGLU: one projection, through SiLU, gates another. Shazeer (2020), arXiv:2002.05202."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        hidden = EXPANSION * x.shape[-1] * 2 // 3  # as many weights as an ungated layer has
        gate, value = jnp.split(Linear(2 * hidden, name="up")(x), 2, axis=-1)
        return Linear(x.shape[-1], name="down")(silu(gate) * value)
