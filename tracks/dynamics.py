"""Predict the next angle of a driven, damped pendulum.

    θ'' = -(g/l) sin θ - damping θ' + torque

The input is a window of (angle, velocity, torque); each torque is drawn afresh and held until the
next sample. Samples lie 0.5 s apart, a quarter of a swing, because at short intervals the step is
almost linear and least squares leaves a network nothing to learn.
"""

import jax
import jax.numpy as jnp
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

GRAVITY = 9.81  # g/l
START_LIMITS = (2.0, 1.0)  # of the first angle and velocity
INTEGRATION_STEP = 0.025  # seconds; Runge-Kutta's error is then near float32's rounding
BUDGETS = {
    "small": Budget(epochs=20, batch_size=50, n_train=1000, n_val=1000, n_test=1000),
    "paper": Budget(epochs=50, batch_size=100, n_train=20_000, n_val=5000, n_test=5000),
}
V1_BUDGET = Budget(epochs=12, batch_size=50, n_train=400, n_val=200, n_test=200)


def swing(state: Array, torque: Array, damping: float, interval: float) -> Array:
    """The (angle, velocity) one interval later."""

    def slope(state: Array) -> Array:
        angle, velocity = state
        return jnp.stack([velocity, torque - GRAVITY * jnp.sin(angle) - damping * velocity])

    return runge_kutta(slope, state, interval, INTEGRATION_STEP)


def track(
    size: str = "small", length: int = 8, interval: float = 0.5, damping: float = 0.25, torque: float = 2.0
) -> Track:
    require_choice("track.size", size, tuple(BUDGETS))
    require_count("track.length", length)
    require_number("track.interval", interval)
    require_number("track.damping", damping, zero=True)
    require_number("track.torque", torque, zero=True)

    def example(draws: Array) -> tuple[Array, Array]:
        def observe(state: Array, push: Array) -> tuple[Array, Array]:
            return swing(state, push, damping, interval), jnp.append(state, push)

        last, window = jax.lax.scan(observe, draws[:2] * jnp.array(START_LIMITS), draws[2:] * torque)
        return window, last[:1]

    def generate(key: Array, split: Split, count: int) -> Batch:
        x, y = jax.vmap(example)(jax.random.uniform(key, (count, 2 + length), minval=-1))
        return Batch(x, y, jnp.ones(count))

    return Track(
        name="dynamics",
        generate=generate,
        head=linear_head(1),
        loss=squared_error,
        metric=MSE,
        references={
            "mean": references.mean,
            "last_value": references.last_value(0),
            "ridge": references.ridge,
        },
        baseline="rnn_small",
        budget=BUDGETS[size],
        v1_budget=V1_BUDGET if size == "small" else None,
        caveat="The last step determines the target, so this track does not test memory.",
    )
