"""Integrates the tracks' differential equations."""

import math
from collections.abc import Callable

import jax
from jax import Array


def runge_kutta(slope: Callable[[Array], Array], state: Array, interval: float, longest_step: float) -> Array:
    """Integrates a differential equation over one interval, by the classical Runge-Kutta method of order 4.

    Args:
        slope: A function from the state to its time derivative.
        state: The state at the start.
        interval: The time to advance by.
        longest_step: The largest step allowed. The interval is divided into equal steps.

    Returns:
        The state at the end of the interval.
    """
    steps = math.ceil(interval / longest_step)
    dt = interval / steps

    def step(_: Array, state: Array) -> Array:
        first = slope(state)
        second = slope(state + dt / 2 * first)
        third = slope(state + dt / 2 * second)
        fourth = slope(state + dt * third)
        return state + dt / 6 * (first + 2 * second + 2 * third + fourth)

    return jax.lax.fori_loop(0, steps, step, state)
