"""Causal convolution of each channel with its own filter."""

import math

import jax.numpy as jnp
from jax import Array

from bench.parts.lags import by_lag

DIRECT_BLOCK = 64  # positions that are convolved as a matrix product


def short_convolution(x: Array, taps: Array) -> Array:
    """Convolves each channel causally with its own short filter.

        result[t] = Σ taps[lag] x[t - lag]

    Args:
        x: The sequence, `(time, channels)`.
        taps: The filters, `(lags, channels)`, with only a few lags.
    """
    shifted = (jnp.pad(x, ((lag, 0), (0, 0)))[: len(x)] * tap for lag, tap in enumerate(taps))
    return sum(shifted, jnp.zeros_like(x))


def long_convolution(x: Array, taps: Array) -> Array:
    """Convolves each channel causally with a filter as long as the sequence, in O(time log² time).

    It computes the same sum as `short_convolution`. One FFT of the whole sequence would spread the rounding
    errors of late inputs over early outputs. Instead, blocks are convolved directly, and then, for ever
    larger pairs of neighbouring blocks, an FFT carries the earlier one into the later. So no output is
    computed from a later input.

    Args:
        x: The sequence, `(time, channels)`.
        taps: The filters, in the same shape.
    """
    length, channels = x.shape
    size = min(length, DIRECT_BLOCK)

    def blocks(array: Array, size: int) -> Array:
        return jnp.pad(array, ((0, -len(array) % size), (0, 0))).reshape(-1, size, channels)

    y = jnp.einsum("bsc,stc->btc", blocks(x, size), by_lag(taps[:size], size)).reshape(-1, channels)[:length]
    while size < length:
        pairs = math.ceil((length - size) / (2 * size))  # those whose later block exists
        earlier = jnp.fft.rfft(blocks(x, 2 * size)[:pairs, :size], 2 * size, axis=1)
        # The circular product wraps round into the first half alone, which is dropped.
        later = jnp.fft.irfft(earlier * jnp.fft.rfft(taps[: 2 * size], 2 * size, axis=0), axis=1)[:, size:]
        carried = jnp.pad(later, ((0, 0), (size, 0), (0, 0))).reshape(-1, channels)[:length]
        y = y + jnp.pad(carried, ((0, length - len(carried)), (0, 0)))
        size *= 2
    return y
