"""Integrates the tracks' differential equations."""

import math
from collections.abc import Callable

import jax
from jax import Array


def runge_kutta(slope: Callable[[Array], Array], state: Array, interval: float, longest_step: float) -> Array:
    """The state one interval later, by equal steps of the classical method of order 4."""
    steps = math.ceil(interval / longest_step)
    dt = interval / steps

    def step(_: Array, state: Array) -> Array:
        first = slope(state)
        second = slope(state + dt / 2 * first)
        third = slope(state + dt / 2 * second)
        fourth = slope(state + dt * third)
        return state + dt / 6 * (first + 2 * second + 2 * third + fourth)

    return jax.lax.fori_loop(0, steps, step, state)
