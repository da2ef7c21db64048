"""Forecast the next values of a noisy mix of a wave, a slow swell and an autoregression.

    x_t = a sin(2π t / P + φ) + b sin(2π t / Q + ψ) + z_t + noise      z_t = ρ z_(t-1) + shock

Every example draws its own amplitudes, periods, phases and ρ. No one linear filter suits them all,
so a model beats ridge regression only by working them out from the window.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench import Batch, Budget, InputError, Track
from bench.parts import (
    MSE,
    Forecast,
    Split,
    linear_head,
    references,
    require_choice,
    require_count,
    require_number,
    squared_error,
)

LONGEST = 8192
# The range of each, for the wave and then the swell. Frequencies are in cycles per step.
AMPLITUDES = ((0.8, 1.6), (0.0, 0.4))
FREQUENCIES = ((1 / 24, 1 / 3), (1 / 96, 1 / 32))
PERSISTENCE = (0.0, 0.9)  # ρ
AUTOREGRESSION_SPREAD = 0.15  # the standard deviation of z, whatever ρ is
BUDGETS = {
    "small": Budget(epochs=2, batch_size=16, n_train=3200, n_val=400, n_test=800),
    "paper": Budget(epochs=20, batch_size=100, n_train=50_000, n_val=5000, n_test=5000),
}
V1_BUDGET = Budget(epochs=8, batch_size=50, n_train=1200, n_val=400, n_test=400)


def track(size: str = "small", length: int = 32, horizon: int = 4, noise: float = 0.05) -> Track:
    require_choice("track.size", size, tuple(BUDGETS))
    require_count("track.length", length)
    require_count("track.horizon", horizon)
    require_number("track.noise", noise, zero=True)
    if max(length, horizon) > LONGEST:
        raise InputError(f"track.length and track.horizon go up to {LONGEST}, not {max(length, horizon)}.")
    times = np.arange(-length, horizon)  # 0 is the first target, where float32 keeps the phase best

    def series(draws: Array, normals: Array) -> Array:
        amplitudes, frequencies = between(AMPLITUDES, draws[:2]), between(FREQUENCIES, draws[2:4])
        waves = jnp.sin(2 * jnp.pi * (times[:, None] * frequencies + draws[4:6])) @ amplitudes
        drift = autoregression(between(PERSISTENCE, draws[6]), normals[0])
        return waves + AUTOREGRESSION_SPREAD * drift + noise * normals[1]

    def generate(key: Array, split: Split, count: int) -> Batch:
        for_draws, for_normals = jax.random.split(key)
        values = jax.vmap(series)(
            jax.random.uniform(for_draws, (count, 7)),
            jax.random.normal(for_normals, (count, 2, length + horizon)),
        )
        return Batch(values[:, :length, None], values[:, length:], jnp.ones(count))

    return Track(
        name="sequence",
        generate=generate,
        head=linear_head(horizon),
        forecast=Forecast(horizon, jnp.ravel),
        loss=squared_error,
        metric=MSE,
        references={
            "mean": references.mean,
            "last_value": references.last_value(0),
            "ridge": references.ridge,
        },
        baseline="transformer_tiny",
        budget=BUDGETS[size],
        v1_budget=V1_BUDGET if size == "small" else None,
        caveat="The budget is short, so this track rewards learning fast as well as forecasting well.",
    )


def between(ranges: tuple, fractions: Array) -> Array:
    low, high = jnp.array(ranges).T
    return low + (high - low) * fractions


def autoregression(persistence: Array, normals: Array) -> Array:
    """A stationary AR(1) series of variance 1."""

    def step(last: Array, normal: Array) -> tuple[Array, Array]:
        value = persistence * last + jnp.sqrt(1 - persistence**2) * normal
        return value, value

    return jnp.append(normals[0], jax.lax.scan(step, normals[0], normals[1:])[1])
