import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from bench.core.errors import InputError
from bench.tracks import rollout
from bench.tracks.dynamics import swing
from bench.training.data import Stream

UNITS = np.array([1, 9.81**0.5])
CONSERVATIVE = {"damping": 0.0, "torque": 0.0}


def examples(split, count, seed=0, **options):
    generate = jax.jit(rollout.track(**options).generate, static_argnums=(1, 2))
    return jax.device_get(generate(Stream[split.upper()].key(seed), split, count))


def by_scipy(sample, damping):
    def slope(_, state):
        return [state[1], sample[2] - 9.81 * np.sin(state[0]) - damping * state[1]]

    return solve_ivp(slope, (0, 0.5), sample[:2] * UNITS, rtol=1e-10, atol=1e-12).y[:, -1] / UNITS


def energy(states):
    return states[..., 1] ** 2 / 2 + 1 - np.cos(states[..., 0])


def scored(predict, runs):
    track = rollout.track()
    sums = jax.jit(lambda runs: track.metric.tally(predict, runs))(runs)
    return track.metric.finish(sums), track.readings.finish(sums)


@pytest.fixture(scope="module")
def driven():
    return examples("test", 20)


@pytest.fixture(scope="module")
def conservative():
    return examples("test", 20, **CONSERVATIVE)


def test_a_whole_free_run_agrees_with_scipy(driven, conservative):
    for runs, damping in ((driven, 0.25), (conservative, 0.0)):
        samples = np.concatenate([runs.x[0], runs.y[0]]).astype(float)
        assert samples.shape == (4 + 40, 3)
        state = samples[0, :2]
        for sample, following in itertools.pairwise(samples):
            state = by_scipy(np.append(state, sample[2]), damping)
            np.testing.assert_allclose(state, following[:2], atol=1e-4)


def test_the_training_target_is_the_next_state_and_is_pinned():
    x, y, _ = examples("train", 1500)
    np.testing.assert_allclose(by_scipy(x[7, -1].astype(float), 0.25), y[7], atol=1e-5)
    assert rollout.track().version == 1
    np.testing.assert_allclose(
        [*x[0, 0], *y[1499]], [-0.54162, -1.18253, -1.09129, 0.11584, 0.32132], atol=1e-4
    )
    starts = energy(x[:, 0])
    np.testing.assert_allclose(np.quantile(starts, [0, 0.25, 0.5, 1]), [0, 0.25, 0.5, 1], atol=0.04)


def test_the_true_law_scores_zero_from_the_models_inputs(driven):
    def law(x):
        return jax.vmap(lambda last: swing(last[:2] * UNITS, last[2], 0.25, 0.5) / UNITS)(x[:, -1])

    score, readings = scored(law, driven)
    assert score < 1e-9
    assert np.abs(readings["energy drift"]).max() < 1e-4


def test_a_free_run_feeds_on_its_own_output_and_the_readings_follow_it(conservative):
    """A predictor that shrinks the last state by a tenth has a closed form."""
    score, readings = scored(lambda x: 0.9 * x[:, -1, :2], conservative)
    first, true = conservative.x[:, -1:, :2], conservative.y[..., :2]
    predicted = first * 0.9 ** np.arange(1, 41)[:, None]
    errors = ((predicted - true) ** 2).mean((0, 2))
    assert score == pytest.approx(errors.mean(), rel=1e-4)
    np.testing.assert_allclose(readings["error"], errors, rtol=1e-4)
    lost = energy(predicted).mean(0) / energy(first).mean() - 1
    np.testing.assert_allclose(readings["energy drift"], lost, atol=1e-4)
    assert readings["final energy error"] == pytest.approx(-lost[-1], abs=1e-4)
    assert readings["share blown up"] == 0


def test_a_run_that_blows_up_costs_the_worst_error_and_padding_costs_nothing(driven):
    def predict(x):
        return jnp.zeros((len(x), 2)).at[0].set(jnp.nan).at[1].set(1e30).at[19].set(jnp.inf)

    score, readings = scored(predict, driven._replace(weights=np.float32(np.arange(20) < 10)))
    assert score == pytest.approx((2 * 4 + 8 * np.mean(driven.y[2:10, :, :2] ** 2)) / 10, rel=1e-4)
    assert readings["share blown up"] == pytest.approx(0.2)
    assert np.isfinite(readings["energy drift"]).all()


def test_an_option_beats_the_size():
    def horizon(**options):
        generate = rollout.track(**options).generate
        return jax.eval_shape(lambda: generate(jax.random.key(0), "validation", 2)).y.shape[1]

    assert (horizon(size="paper"), horizon(size="paper", horizon=7)) == (200, 7)


@pytest.mark.parametrize("option", [{"size": "large"}, {"horizon": 0}, {"damping": -1}, {"interval": 0}])
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(InputError, match=f"track.{next(iter(option))}"):
        rollout.track(**option)
