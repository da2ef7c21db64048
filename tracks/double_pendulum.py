"""Predict where a chaotic double pendulum will be, from its past angles alone.

Two equal masses hang on two equal rods, without friction. With d = θ₁ - θ₂:

    2 θ₁'' + cos d · θ₂'' = -θ₂'² sin d - 2 (g/l) sin θ₁
    cos d · θ₁'' + θ₂''   =  θ₁'² sin d - (g/l) sin θ₂

A sample is the sine and the cosine of each angle, since a rod may go over the top. The velocities are
hidden, so a model must work them out from the window.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench import Batch, Budget, Track
from bench.parts import (
    MSE,
    Split,
    linear_head,
    references,
    require_choice,
    require_count,
    require_number,
    runge_kutta,
    squared_error,
)
from bench.tracks.dynamics import GRAVITY

START_LIMITS = (2.0, np.pi, 2.0, 2.0)  # of the upper and lower angle, and of their velocities
INTEGRATION_STEP = 0.01  # seconds
BUDGETS = {
    "small": Budget(epochs=8, batch_size=50, n_train=3000, n_val=1000, n_test=1000),
    "paper": Budget(epochs=40, batch_size=100, n_train=50_000, n_val=5000, n_test=5000),
}


def slope(state: Array) -> Array:
    upper, lower, upper_speed, lower_speed = state
    sin, cos = jnp.sin(upper - lower), jnp.cos(upper - lower)
    on_upper = -(lower_speed**2) * sin - 2 * GRAVITY * jnp.sin(upper)
    on_lower = upper_speed**2 * sin - GRAVITY * jnp.sin(lower)
    accelerations = jnp.stack([on_upper - cos * on_lower, 2 * on_lower - cos * on_upper]) / (2 - cos**2)
    return jnp.concatenate([state[2:], accelerations])


def trajectory(start: Array, samples: int, interval: float) -> Array:
    """The states `(θ₁, θ₂, θ₁', θ₂')`, from `start` on."""

    def step(state: Array, _: None) -> tuple[Array, Array]:
        return (runge_kutta(slope, state, interval, INTEGRATION_STEP),) * 2

    return jnp.vstack([start, jax.lax.scan(step, start, length=samples - 1)[1]])


def track(size: str = "small", length: int = 6, interval: float = 0.15) -> Track:
    require_choice("track.size", size, tuple(BUDGETS))
    require_count("track.length", length)
    require_number("track.interval", interval)

    def generate(key: Array, split: Split, count: int) -> Batch:
        starts = jax.random.uniform(key, (count, 4), minval=-1) * jnp.array(START_LIMITS)
        angles = jax.vmap(lambda start: trajectory(start, length + 1, interval))(starts)[..., :2]
        seen = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)
        return Batch(seen[:, :-1], seen[:, -1], jnp.ones(count))

    return Track(
        name="double_pendulum",
        generate=generate,
        head=linear_head(4),
        loss=squared_error,
        metric=MSE,
        references={
            "mean": references.mean,
            "last_value": lambda train, validation: lambda x: x[:, -1],
            "ridge": references.ridge,
        },
        baseline="rnn_small",
        budget=BUDGETS[size],
        caveat="The target is one step ahead, so this track does not show whether a long forecast holds.",
    )
