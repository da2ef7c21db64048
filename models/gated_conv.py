"""`transformer_tiny` with a gated long convolution, in the manner of Hyena, in place of attention.

    q, k, v = short_convolution(W x)      y = W_o (q ⊙ (filter * (k ⊙ v)))

Each channel's filter is a small network applied to the lag, times a window that decays at that channel's
own rate. It has no parameter per position, so a trained model runs on sequences of any length.

This is Hyena's operator of order 2 (arXiv:2302.10866), with one hidden layer in the filter, and lags
counted in steps and not in fractions of the length.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

import bench
from bench.models.transformer_tiny import TransformerTiny
from bench.parts import Linear, long_convolution, short_convolution, uniform

SHORT_TAPS = 3
FREQUENCIES = np.geomspace(2.0, 1e-3, 8)  # in the encoding of a lag, in radians per step
FILTER_WIDTH = 16
WINDOWS = (2.0, 1024.0)  # the shortest and the longest, in steps


class Filter(nn.Module):
    channels: int

    @nn.compact
    def __call__(self, length: int, dtype: jnp.dtype) -> Array:
        lags, windows = np.arange(length)[:, None], np.geomspace(*WINDOWS, self.channels)
        code = jnp.asarray(np.hstack([np.cos(lags * FREQUENCIES), np.sin(lags * FREQUENCIES)]), dtype)
        hidden = jnp.sin(3 * Linear(FILTER_WIDTH, name="hidden")(code))
        # A long window sums more terms, so it is scaled down.
        rates = jnp.asarray(1 / windows, dtype)
        window = jnp.exp(-jnp.arange(length, dtype=dtype)[:, None] * rates) * jnp.sqrt(2 * rates)
        taps = Linear(self.channels, name="taps")(hidden) * window
        return taps.at[0].add(self.param("skip", uniform(1.0), (self.channels,)))


class GatedConvolution(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        length, width = x.shape
        query, key, value = (
            short_convolution(
                Linear(width, name=name)(x), self.param(f"{name}_taps", uniform(1.0), (SHORT_TAPS, width))
            )
            for name in ("query", "key", "value")
        )
        taps = Filter(width, name="filter")(length, x.dtype)
        return Linear(width, name="output")(query * long_convolution(key * value, taps))


class GatedConv(nn.Module):
    width: int = 32
    layers: int = 2

    @nn.compact
    def __call__(self, x: Array) -> Array:
        stack = TransformerTiny(self.width, self.layers, attention=GatedConvolution)
        nn.share_scope(self, stack)  # so that the other layers start from the transformer's weights
        return stack(x)


idea = bench.Idea(GatedConv, name="gated_conv")
