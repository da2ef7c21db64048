"""Learn one step of the pendulum of `dynamics`, then simulate it for many from your own output.

The input is a window of (angle, velocity, torque), and the training target the next (angle, velocity).
Validation and test are free runs: each prediction joins the window, with the true torque, and the oldest
sample leaves it. Velocity is in units of √(g/l), so that it counts as much as the angle.
`track.damping=0 track.torque=0` gives a pendulum that keeps its energy.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench import Batch, Budget, Metric, Track
from bench.parts import (
    Predict,
    Readings,
    Reference,
    Split,
    chosen_size,
    linear_head,
    references,
    require_count,
    require_number,
    squared_error,
)
from bench.tracks.dynamics import GRAVITY, swing

# Half the energy needed to go over the top, since a few trajectories that did would outweigh all others.
MOST_START_ENERGY = 1.0
UNITS = np.array([1, GRAVITY**0.5], np.float32)
WORST_ERROR = 4.0  # about the error of the widest swing, predicted in opposite phase
BLOWN_UP = 100.0  # a free run that reaches this error counts as blown up from then on


@dataclass(frozen=True)
class RolloutSize:
    horizon: int
    budget: Budget


SIZES = {
    "small": RolloutSize(40, Budget(epochs=20, batch_size=50, n_train=1500, n_val=100, n_test=400)),
    "paper": RolloutSize(200, Budget(epochs=50, batch_size=100, n_train=20_000, n_val=500, n_test=2000)),
}


def track(
    size: str = "small",
    length: int = 4,
    horizon: int | None = None,
    interval: float = 0.5,
    damping: float = 0.25,
    torque: float = 2.0,
) -> Track:
    chosen = chosen_size(SIZES, size, horizon=horizon)
    require_count("track.length", length)
    require_count("track.horizon", chosen.horizon)
    require_number("track.interval", interval)
    require_number("track.damping", damping, zero=True)
    require_number("track.torque", torque, zero=True)

    def trajectory(draws: Array) -> Array:
        def observe(state: Array, push: Array) -> tuple[Array, Array]:
            return swing(state, push, damping, interval), jnp.append(state / UNITS, push)

        return jax.lax.scan(observe, start(draws[:2]), draws[2:] * torque)[1]

    def generate(key: Array, split: Split, count: int) -> Batch:
        """Draws examples. Outside training, `y` is the rest of the trajectory and torques: `(horizon, 3)`."""
        ahead = 1 if split == "train" else chosen.horizon
        samples = jax.vmap(trajectory)(jax.random.uniform(key, (count, 2 + length + ahead), minval=-1))
        runs = Batch(samples[:, :length], samples[:, length:], jnp.ones(count))
        return first_step(runs) if split == "train" else runs

    return Track(
        name="rollout",
        generate=generate,
        head=linear_head(2),
        loss=squared_error,
        metric=Metric(
            "free-run MSE", tally, lambda sums: sums["error"].mean() / sums["runs"], higher_is_better=False
        ),
        readings=Readings(tally, readings, along="horizon"),
        references={
            "mean": fitted_one_step(references.mean),
            "last_value": lambda train, validation: lambda x: x[:, -1, :2],
            "ridge": fitted_one_step(references.ridge),
        },
        baseline="rnn_small",
        budget=chosen.budget,
        caveat="A free run feeds back predictions alone: a model's state starts afresh on each window, "
        "and the last step determines the next, so this track does not test memory.",
    )


def start(draws: Array) -> Array:
    """An initial state of any energy and phase, so that training covers the states that a free run meets."""
    radius, phase = jnp.sqrt(MOST_START_ENERGY * (draws[0] + 1)), jnp.pi * draws[1]
    return jnp.stack([2 * jnp.arcsin(radius * jnp.cos(phase) / 2), radius * jnp.sin(phase)]) * UNITS


def first_step(runs: Batch) -> Batch:
    return runs._replace(y=runs.y[:, 0, :2])


def fitted_one_step(reference: Reference) -> Reference:
    return lambda train, validation: reference(train, first_step(validation))


def free_run(predict: Predict, windows: Array, torques: Array) -> Array:
    """The states that follow each window: `(runs, horizon, 2)`."""

    def step(windows: Array, torque: Array) -> tuple[Array, Array]:
        state = predict(windows)
        return jnp.concatenate([windows[:, 1:], jnp.column_stack([state, torque])[:, None]], axis=1), state

    return jax.lax.scan(step, windows, torques.T)[1].swapaxes(0, 1)


def energy(states: Array) -> Array:
    """The pendulum's energy above its resting state, in units of g/l."""
    return states[..., 1] ** 2 / 2 + 1 - jnp.cos(states[..., 0])


def tally(predict: Predict, runs: Batch) -> dict[str, Array]:
    """Each step's sums over the free runs. One that blows up gets the worst error, and the seed survives."""
    predicted, true = free_run(predict, runs.x, runs.y[..., 2]), runs.y[..., :2]
    errors = squared_error(predicted, true)
    intact = jnp.cumsum(~(errors < BLOWN_UP), axis=1) == 0  # NaN is not below it either
    drift = jnp.where(intact, energy(predicted) - energy(true), 0)
    by_run = {
        "runs": jnp.ones(len(errors)),
        "error": jnp.where(intact, jnp.minimum(errors, WORST_ERROR), WORST_ERROR),
        "intact": intact.astype(errors.dtype),
        "drift": drift,
        "last_gap": jnp.abs(drift[:, -1]),
        "first_energy": energy(runs.x[:, -1]),
    }
    return {name: runs.weights @ values for name, values in by_run.items()}


def readings(sums: dict[str, Array]) -> dict[str, Array]:
    """The error and energy drift. Energies omit blown-up free runs and are relative to the initial mean."""
    unit = sums["intact"] * sums["first_energy"] / sums["runs"]
    return {
        "error": sums["error"] / sums["runs"],
        "energy drift": sums["drift"] / unit,
        "final energy error": sums["last_gap"] / unit[-1],
        "share blown up": 1 - sums["intact"][-1] / sums["runs"],
    }
