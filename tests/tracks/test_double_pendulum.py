import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from bench.core.errors import InputError
from bench.tracks import double_pendulum
from bench.training.data import Stream


def slope(_, state):
    """From the mass matrix, by a linear solve, where the track has the solution written out."""
    gap = state[0] - state[1]
    mass = [[2, np.cos(gap)], [np.cos(gap), 1]]
    force = np.sin(gap) * np.array([-(state[3] ** 2), state[2] ** 2]) - 9.81 * np.sin(state[:2]) * [2, 1]
    return [*state[2:], *np.linalg.solve(mass, force)]


def by_scipy(start, times):
    return solve_ivp(slope, (0, times[-1]), start, "DOP853", t_eval=times, rtol=1e-9, atol=1e-11).y.T


def energy(states):
    """From where the two masses are and how fast they move, without the equations of motion."""
    rods = np.exp(1j * states[..., :2])
    velocities = np.cumsum(1j * states[..., 2:] * rods, axis=-1)
    return (abs(velocities) ** 2 / 2 - 9.81 * np.cumsum(rods.real, axis=-1)).sum(-1)


@pytest.fixture(scope="module")
def batch():
    generate = jax.jit(double_pendulum.track().generate, static_argnums=(1, 2))
    return jax.device_get(generate(Stream.TRAIN.key(0), "train", 3000))


def test_trajectories_agree_with_scipy_and_keep_their_energy():
    starts = np.random.default_rng(0).uniform(-1, 1, (6, 4)) * double_pendulum.START_LIMITS
    starts = np.float32([*starts, double_pendulum.START_LIMITS])
    ours = np.asarray(jax.jit(jax.vmap(lambda start: double_pendulum.trajectory(start, 7, 0.15)))(starts))
    for start, states in zip(starts, ours, strict=True):
        theirs = by_scipy(start.astype(float), 0.15 * np.arange(7))
        np.testing.assert_allclose(states[:, :2], theirs[:, :2], atol=1e-4)
    assert np.ptp(energy(ours), axis=1).max() < 2e-3


def test_the_motion_is_chaotic():
    starts = np.float32([[2, 2, 0, 0], [2 + 1e-4, 2, 0, 0]])
    one, other = jax.jit(jax.vmap(lambda start: double_pendulum.trajectory(start, 100, 0.15)))(starts)
    assert np.abs(one - other)[:, :2].max() > 1


def test_the_last_two_samples_determine_the_target(batch):
    """Shooting finds the hidden velocities that lead from one to the other."""
    for window, target in zip(batch.x[:4].astype(float), batch.y, strict=False):
        before, last = np.unwrap(np.arctan2(window[-2:, :2], window[-2:, 2:]), axis=0)
        speeds = least_squares(
            lambda speeds, before=before, last=last: by_scipy([*before, *speeds], [0.15])[0, :2] - last,
            (last - before) / 0.15,
        ).x
        angles = by_scipy([*before, *speeds], [0.3])[0, :2]
        np.testing.assert_allclose([*np.sin(angles), *np.cos(angles)], target, atol=1e-4)


def test_the_data_of_version_1_is_pinned(batch):
    assert double_pendulum.track().version == 1
    assert batch.x.shape == (3000, 6, 4)
    np.testing.assert_allclose(
        [*batch.x[0, 0, :2], *batch.y[2999]],
        [0.97976, -0.91109, 0.84842, -0.96567, 0.52933, -0.25978],
        atol=1e-4,
    )


@pytest.mark.parametrize("option", [{"size": "large"}, {"length": 0}, {"interval": -1}])
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(InputError, match=f"track.{next(iter(option))}"):
        double_pendulum.track(**option)
