"""`linear` and `nlinear`, and the forecasts that a model makes itself."""

from dataclasses import replace

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import pytest

import bench
from bench.core import catalog
from bench.experiment.checks.contract import check_shapes
from bench.models import linear, nlinear
from bench.training.predictor import assemble
from tests.models.support import normal, quick_jit, random_like

WINDOW, HORIZON = 6, 3
SERIES = np.cumsum(normal(300, 3), 0) * [1, 10, 100] + [5, -50, 500]
WINDOWS = np.lib.stride_tricks.sliding_window_view(SERIES, WINDOW + HORIZON, 0).swapaxes(1, 2)


def from_file(folder, **options):
    pd.DataFrame(SERIES, columns=list("abc")).to_csv(folder / "series.csv", index=False)
    return catalog.load_track("series")(folder / "series.csv", window=WINDOW, horizon=HORIZON, **options)


def from_arrays(folder):
    return bench.Track.from_arrays(WINDOWS[:, :WINDOW], WINDOWS[:, WINDOW:], forecast=True, shuffle=False)


def predicted(idea, track, x, edit=lambda params: params):
    """The parameters, and what they predict for one example."""
    predictor = assemble(idea, {}, track)
    weights = random_like(jax.eval_shape(predictor.init, jax.random.key(0), x))
    weights = weights._replace(params=edit(weights.params))
    return weights.params, np.asarray(quick_jit(predictor.predict)(weights, x[None])[0])


def test_linear_is_one_map_that_the_standardised_channels_share(tmp_path):
    x, train = np.float32(SERIES[-WINDOW:]), SERIES[:200]
    params, forecast = predicted(linear.idea, from_file(tmp_path, target="all", split=[200, 50, 50]), x)
    kernel, bias = params["model"]["map"]["kernel"], params["model"]["map"]["bias"]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == (WINDOW + 1) * HORIZON
    standard = kernel.T @ ((x - train.mean(0)) / train.std(0)) + bias[:, None]
    np.testing.assert_allclose(forecast, standard * train.std(0) + train.mean(0), rtol=1e-4)


@pytest.mark.parametrize(
    ("build", "channels"),
    [
        (lambda folder: from_file(folder, target="all"), slice(3)),
        (lambda folder: from_file(folder, target="a", inputs=["b", "c"]), 0),
        (from_arrays, slice(3)),
    ],
)
def test_nlinear_moves_with_the_level_and_without_weights_repeats_the_last_value(build, channels, tmp_path):
    track, x = build(tmp_path), np.float32(SERIES[-WINDOW:])
    before, after = (predicted(nlinear.idea, track, x + shift)[1] for shift in (0, 40))
    np.testing.assert_allclose(after - before, 40, atol=0.01)
    _, plain = predicted(nlinear.idea, track, x, lambda params: jax.tree.map(np.zeros_like, params))
    np.testing.assert_allclose(plain, [x[-1, channels]] * HORIZON, rtol=1e-4)


def test_on_classes_it_is_logistic_regression_of_the_whole_example():
    x = np.float32(normal(60, 4, 2))
    track = bench.Track.from_arrays(x, np.arange(60) % 3)
    params, logits = predicted(linear.idea, track, x[0])
    assert params["model"] == {}
    encoded = track.encoder(1).apply({}, x[0]).ravel()
    np.testing.assert_allclose(logits, encoded @ params["head"]["kernel"] + params["head"]["bias"], rtol=1e-4)


def test_where_every_position_is_scored_it_sees_its_lags_and_no_more():
    idea, x = bench.Idea(lambda every_position: linear.Linear(None, every_position, 3)), np.zeros(12, "i")
    before, after = (
        predicted(idea, catalog.load_track("parity")(), each)[1] for each in (x, np.eye(12, dtype="i")[4])
    )
    assert np.flatnonzero((before != after).any(1)).tolist() == [4, 5, 6]


class Repeating(nn.Module):
    horizon: int

    def __call__(self, x):
        return x[-1:].repeat(self.horizon + 1, 0)


def test_a_forecast_of_the_wrong_shape_is_refused_with_the_right_one():
    clause = check_shapes(bench.Idea(Repeating), catalog.load_track("sequence")())
    assert "in the shape (4, 1), and not (5, 1)" in clause.message


def test_a_horizon_that_has_a_value_stays_the_ideas_own_hyperparameter():
    idea = replace(bench.Idea(Repeating), fixed={"horizon": 31})
    assert check_shapes(idea, catalog.load_track("sequence")()).passed
    assert assemble(idea, idea.fixed, catalog.load_track("sequence")()).horizon is None


def test_changes_are_no_forecast_in_the_units_of_the_input(tmp_path):
    track, x = from_file(tmp_path, target="a", difference=True), np.float32(SERIES[-WINDOW:, :1])
    np.testing.assert_array_equal(*(predicted(model.idea, track, x)[1] for model in (linear, nlinear)))


def test_a_hook_s_horizon_is_not_the_track_s():
    idea = bench.Idea(lambda: nn.Dense(4), schedule=lambda steps, horizon: lambda step: 1.0)
    with pytest.raises(bench.InputError, match="has no value for horizon"):
        bench.run(idea, "sequence", protocol="quick")
