"""Layers that the selective recurrences share: a short convolution and an input-dependent decay."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.initialisers import uniform
from bench.parts.convolution import short_convolution

TAPS = 4
RATES, STEPS = (1.0, 16.0), (0.001, 0.1)  # the initial ranges of a and Δ, as in Mamba-2


class ShortConvolution(nn.Module):
    """A causal convolution of `(time, channels)` over four positions, with a learned filter for each channel.

    Attributes:
        use_bias: Whether to add a learned bias to each channel.
    """

    use_bias: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        y = short_convolution(x, self.param("taps", uniform(TAPS**-0.5), (TAPS, x.shape[-1])))
        return y + self.param("bias", uniform(TAPS**-0.5), x.shape[-1:]) if self.use_bias else y


class Decay(nn.Module):
    """Mamba-2's input-dependent step size and decay, with a learned `bias` and rate `a` for each head.

        Δ = softplus(x + bias)      decay = exp(-Δ a)

    It takes `x` as `(time, heads)`, and returns `(Δ, decay)`, both in that shape.
    """

    @nn.compact
    def __call__(self, x: Array) -> tuple[Array, Array]:
        def between(key: Array, ends: tuple[float, ...]) -> Array:
            return jax.random.uniform(key, x.shape[-1:], jnp.float32, *ends)

        log_steps = tuple(np.log(STEPS).tolist())
        bias = self.param("bias", lambda key: jnp.log(jnp.expm1(jnp.exp(between(key, log_steps)))))
        log_rate = self.param("log_rate", lambda key: jnp.log(between(key, RATES)))
        step = nn.softplus(x + bias)
        return step, jnp.exp(-step * jnp.exp(log_rate))
