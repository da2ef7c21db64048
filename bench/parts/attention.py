"""Causal self-attention with rotary positions (RoPE). Su et al. (2021), arXiv:2104.09864."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import require_count
from bench.parts.layers import Linear

ROPE_BASE = 10_000.0
QUERY_BLOCK = 512  # a longer sequence is attended in blocks, so that memory grows linearly with it


def rope(vectors: Array) -> Array:
    """Rotates feature pairs of `(..., time, size)` by angles that grow with time. An odd one out stays."""
    length, size = vectors.shape[-2:]
    half = size // 2
    # In float64, because float32 loses the phase at late positions.
    angles = np.outer(np.arange(length), ROPE_BASE ** -np.linspace(0, 1, half, endpoint=False))
    cos, sin = (wave(angles).astype(vectors.dtype) for wave in (np.cos, np.sin))
    first, second, rest = jnp.split(vectors, [half, 2 * half], axis=-1)
    return jnp.concatenate([first * cos - second * sin, first * sin + second * cos, rest], axis=-1)


def attend(queries: Array, keys: Array, values: Array) -> tuple[Array, Array]:
    """For arrays of `(heads, time, size)`: the mixed values, and each position's least unmasked weight."""
    heads, length, size = values.shape

    def rows(queries: Array, times: Array) -> tuple[Array, Array]:
        visible = jnp.arange(length) <= times[:, None]
        weights = jax.nn.softmax(jnp.where(visible, queries @ keys.mT, -jnp.inf))
        return weights @ values, jnp.where(visible, weights, 1).min(axis=(0, 2))

    if length <= QUERY_BLOCK:
        return rows(queries, jnp.arange(length))
    padded = jnp.pad(queries, ((0, 0), (0, -length % QUERY_BLOCK), (0, 0)))
    blocks = padded.reshape(heads, -1, QUERY_BLOCK, queries.shape[-1]).swapaxes(0, 1)
    times = jnp.arange(padded.shape[1]).reshape(-1, QUERY_BLOCK)
    mixed, least = jax.lax.map(lambda block: jax.checkpoint(rows)(*block), (blocks, times))
    return mixed.swapaxes(0, 1).reshape(heads, -1, size)[:, :length], least.ravel()[:length]


def scaled_dot_product(queries: Array, keys: Array) -> tuple[Array, Array]:
    return queries * queries.shape[-1] ** -0.5, keys


class Attention(nn.Module):
    """Takes any width: each head has width / heads features, rounded up. Sows `least_weight`.

    Attributes:
        prepare: `(queries, keys) -> (queries, keys)`, applied before RoPE. Their products are the logits.
    """

    heads: int = 4
    prepare: Callable[[Array, Array], tuple[Array, Array]] = scaled_dot_product

    @nn.compact
    def __call__(self, x: Array) -> Array:
        require_count("heads", self.heads)
        length, width = x.shape
        size = max(math.ceil(width / self.heads), 2)
        projected = Linear(3 * self.heads * size, name="inputs")(x)
        queries, keys, values = projected.reshape(length, 3, self.heads, size).transpose(1, 2, 0, 3)
        queries, keys = self.prepare(queries, keys)
        mixed, least = attend(rope(queries), rope(keys), values)
        self.sow("intermediates", "least_weight", least)
        return Linear(width, name="output")(mixed.swapaxes(0, 1).reshape(length, -1))
