"""`transformer_tiny` with a linear recurrent unit (LRU) in place of attention.

    s' = λ ⊙ s + √(1 - |λ|²) ⊙ B x      y = Re(C s') + D ⊙ x      λ = exp(-exp(ν) + i exp(θ))

The state has `width` complex numbers, kept as real and imaginary parts. |λ| < 1 whatever is learned,
and the square root gives a long memory the same variance as a short one. The recurrence is linear: the
feed-forward blocks between the units do the rest.

After Orvieto et al. (2023), with two changes: the square root follows λ and is not learned separately,
and rates and phases start evenly spread in their logarithms.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import bench
from bench.models.transformer_tiny import TransformerTiny
from bench.parts import Linear, uniform

DECAY_RATES = (1 / 256, 2.0)  # -log |λ| at the start: memories from half a step to 256 steps
PHASES = (0.01, np.pi)  # radians per step
Parts = tuple[Array, ...]  # real and imaginary


class LinearRecurrence(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]

        def positive(name: str, limits: tuple[float, float]) -> Array:
            low, high = np.log(limits).tolist()
            return jnp.exp(
                self.param(name, lambda key: jax.random.uniform(key, (width,), jnp.float32, low, high))
            )

        rate, phase = positive("log_rate", DECAY_RATES), positive("log_phase", PHASES)
        cos, sin = jnp.exp(-rate) * jnp.cos(phase), jnp.exp(-rate) * jnp.sin(phase)
        gain = jnp.sqrt(-jnp.expm1(-2 * rate))

        def step(state: Parts, drive: Parts) -> tuple[Parts, Parts]:
            real, imaginary = state
            state = (cos * real - sin * imaginary + drive[0], sin * real + cos * imaginary + drive[1])
            return state, state

        parts = ("real", "imaginary")
        drives = tuple(gain * Linear(width, use_bias=False, name=f"in_{part}")(x) for part in parts)
        _, states = jax.lax.scan(step, tuple(jnp.zeros_like(drive[0]) for drive in drives), drives)
        y = self.param("skip", uniform(0.5), (width,)) * x
        for part, state in zip(parts, states, strict=True):
            y = y + Linear(width, use_bias=False, name=f"out_{part}")(state)
        return y


class LRU(nn.Module):
    width: int = 32
    layers: int = 2

    @nn.compact
    def __call__(self, x: Array) -> Array:
        stack = TransformerTiny(self.width, self.layers, attention=LinearRecurrence)
        nn.share_scope(self, stack)  # so that the other layers start from the transformer's weights
        return stack(x)


idea = bench.Idea(LRU, name="lru")
