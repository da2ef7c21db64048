import jax
import numpy as np
import pytest
from scipy.signal import lfilter

import bench
from bench.tracks.sequence import autoregression, track
from bench.training.data import Stream
from bench.training.runtime import numerics
from tests.support import LINEAR


def examples(count, stream=Stream.TRAIN, **options):
    with numerics():
        return jax.device_get(jax.jit(lambda: track(**options).generate(stream.key(0), "train", count))())


@pytest.fixture(scope="module")
def batch():
    return examples(2000)


def test_version_1_keeps_its_values(batch):
    assert track().version == 1
    assert (batch.x.shape, batch.y.shape) == ((2000, 32, 1), (2000, 4))
    np.testing.assert_allclose(batch.x[0, :3, 0], [0.916, 0.62229, -0.39257], atol=1e-4)
    np.testing.assert_allclose(batch.y[-1], [-1.5595, 0.50953, 1.46852, -0.00293], atol=1e-4)


def test_the_autoregression_equals_scipys_filter():
    normals = np.random.default_rng(0).normal(size=20).astype(np.float32)
    expected = lfilter([1], [1, -0.6], np.append(normals[0], 0.8 * normals[1:]))
    np.testing.assert_allclose(jax.jit(autoregression)(0.6, normals), expected, atol=1e-5)


def test_the_variance_is_the_sum_of_its_parts(batch):
    # A wave has half its squared amplitude, whose mean over [a, b] is (a² + ab + b²) / 3.
    expected = (0.8**2 + 0.8 * 1.6 + 1.6**2) / 6 + 0.4**2 / 6 + 0.15**2 + 0.05**2
    assert batch.x.var() == pytest.approx(expected, rel=0.03)
    assert batch.y.var() == pytest.approx(expected, rel=0.05)


def test_fitting_each_windows_own_wave_beats_any_one_linear_filter(batch):
    x, times = batch.x[..., 0], np.arange(36)
    errors, forecasts = [], []
    for frequency in np.linspace(1 / 24, 1 / 3, 200):
        angles = 2 * np.pi * frequency * times
        basis = np.stack([np.sin(angles), np.cos(angles), np.ones(36)], axis=1)
        fitted = x @ (basis @ np.linalg.pinv(basis[:32])).T
        errors.append(((fitted[:, :32] - x) ** 2).sum(1))
        forecasts.append(fitted[:, 32:])
    by_rule = np.array(forecasts)[np.argmin(errors, axis=0), np.arange(len(x))]
    by_filter = x @ np.linalg.lstsq(x, batch.y)[0]  # fitted to the very targets it is scored on
    assert ((by_rule - batch.y) ** 2).mean() < ((by_filter - batch.y) ** 2).mean() / 4


def test_the_longest_window_is_finite_and_unlike_another_splits():
    train, test = (examples(1, stream, length=8192, horizon=2) for stream in (Stream.TRAIN, Stream.TEST))
    assert (train.x.shape, train.y.shape) == ((1, 8192, 1), (1, 2))
    assert abs(np.corrcoef(train.x.ravel(), test.x.ravel())[0, 1]) < 0.1


@pytest.mark.parametrize("options", [{"length": 0}, {"length": 8193}, {"horizon": 1.5}, {"noise": -1}])
def test_bad_options_are_named(options):
    with pytest.raises(bench.InputError, match=f"track.{next(iter(options))}"):
        track(**options)


@pytest.mark.slow
def test_the_tuned_transformer_beats_every_reference(optimised):
    protocol = {"trials": 4, "tuning_seeds": 1, "finalists": 1}
    report = bench.run(LINEAR, "sequence", protocol=protocol, seeds=4, match="none").to_dict()
    assert report["baseline"]["name"] == "transformer_tiny"
    assert report["baseline"]["mean"] < 0.7 * min(report["references"].values())
