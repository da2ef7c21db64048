"""Many targets, splits by rows and the standardised score, as the forecasting benchmarks have them."""

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import bench
from bench.cli.arguments import parse
from bench.core.errors import InputError
from bench.tracks.series import track
from bench.training.data import score_split
from tests.data.series.support import SPLITS, whole, write
from tests.support import SHARED

STEPS = np.arange(400)
NOISE = np.random.default_rng(0).normal(size=(400, 3))
VALUES = (
    (np.sin(STEPS[:, None] / [3, 3, 3] + [0, 1, 2]) + 0.05 * NOISE) * [1, 20, 300] + [0, 5, -900]
).round(3)
OPTIONS = {"window": 12, "horizon": 4, "split": [240, 60, 80]}
ETTH1 = SHARED / "data" / "ETTh1.csv"


@pytest.fixture
def path(tmp_path):
    days = np.datetime64("2021-01-01") + STEPS
    return write(tmp_path, "date,site,u,v,w", zip(days, ["north"] * 400, *VALUES.T, strict=True))


def reference_score(task, name, n_train=None):
    def score(source, train, validation, test):
        predict = task.references[name](task.batch(source, train), task.batch(source, validation))
        return score_split(task, predict, source, test, 32)

    counts = task.budget.counts | ({"train": n_train} if n_train else {})
    examples = [task.generate(jax.random.key(0), split, counts[split]) for split in SPLITS]
    return jax.jit(score).lower(task.source, *examples).compile(), (task.source, *examples)


def scored(task, name):
    program, arguments = reference_score(task, name)
    return float(program(*arguments))


def test_inputs_reach_back_into_the_split_before_and_targets_do_not(path):
    task = track(path, "all", **OPTIONS)
    for split, (first, end) in zip(SPLITS, [(0, 240), (228, 300), (288, 380)], strict=True):
        expected = sliding_window_view(VALUES[first:end].astype(np.float32), 16, axis=0).swapaxes(1, 2)
        batch = whole(task, split)
        np.testing.assert_array_equal(np.concatenate([batch.x, batch.y], axis=1), expected)
    assert task.data["left_out"]["later_folds"] == 20


def test_inputs_never_reach_back_over_a_missing_value(tmp_path):
    path = write(tmp_path, "t,y", [(at, "" if at == 57 else at) for at in range(100)])
    validation = whole(track(path, "y", window=5, split=[60, 20, 20]), "validation")
    assert validation.x[0, :, 0].tolist() == [58, 59, 60, 61, 62]


@pytest.mark.parametrize("difference", [False, True])
def test_the_score_is_in_each_channels_training_deviation(path, difference):
    task = track(path, "all", difference=difference, **OPTIONS)
    rows = sliding_window_view(VALUES[299:380] / VALUES[:240].std(axis=0), 5, axis=0)
    assert scored(task, "last_value") == pytest.approx(
        np.mean((rows[..., 1:] - rows[..., :1]) ** 2), rel=1e-5
    )
    assert scored(task, "ridge") < 0.02  # the noise is 0.005


def test_targets_may_be_listed_and_fractions_split_as_the_benchmarks_do(path):
    task = track(path, ["w", "u"], inputs="v", window=12, split=[0.7, 0.1, 0.2])
    assert task.data["examples"] == {"train": 280 - 12, "validation": 40, "test": 80}
    np.testing.assert_allclose(whole(task, "test").y[-1, 0], VALUES[-1, [2, 0]], rtol=1e-6)


@pytest.mark.parametrize("first", [0, 1_700_000_000])
def test_all_passes_over_a_column_that_counts_the_rows(tmp_path, first):
    path = write(tmp_path, "n,u,v,w", zip(first + 60 * STEPS, *VALUES.T, strict=True))
    assert track(path, "ALL").data["columns"] == ["u", "v", "w"]


def test_channels_may_be_named_by_numbers(tmp_path):
    path = write(tmp_path, "date,0,1,OT", zip(np.datetime64("2021-01-01") + STEPS, *VALUES.T, strict=True))
    np.testing.assert_array_equal(track(path, "all").source, VALUES.astype(np.float32))


def test_the_command_line_takes_a_list_of_targets():
    assert parse(["track.target=[CO(GT),1.10]"]).values == {"track.target": [["CO(GT)", "1.10"]]}


def test_every_test_window_counts_and_memory_does_not_follow_the_windows(tmp_path):
    np.save(tmp_path / "long.npy", np.random.default_rng(0).integers(0, 9, (22_000, 2)))
    task = track(tmp_path / "long.npy", "all", window=512, horizon=512, split=[18_000, 600, 3_000])
    assert task.budget.n_test == 3_000 - 511
    few, many = (reference_score(task, "ridge", count)[0].memory_analysis() for count in (5_000, 15_000))
    assert many.temp_size_in_bytes < 1.05 * few.temp_size_in_bytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": [300, 60, 80]}, "adds up to 440 rows, but there are only 400"),
        ({"split": [300, 60]}, "training, validation and test"),
        ({"split": [0.7, 0.2, 0.2]}, "add up to at most 1"),
        ({"split": [240, 2, 80], "horizon": 4}, "the validation split has 2 rows"),
        ({"split": [240, 60, 80], "holdout": 0.1}, "cannot go with"),
        ({"score": "standardised_mse"}, "Did you mean 'standardized_mse'"),
        ({"free_run": True}, "simulates one target"),
    ],
)
def test_bad_options(path, options, message):
    with pytest.raises(InputError, match=message):
        track(path, "all", **options)


@pytest.mark.slow
def test_an_experiment_on_many_channels_learns(path):
    config = {"name": "series", "path": str(path), "target": "all", **OPTIONS}
    report = bench.run("mlp", config, protocol="quick", seeds=2).to_dict()
    assert report["metric"] == "standardized MSE"
    assert report["idea"]["mean"] < report["references"]["mean"] / 4


@pytest.mark.skipif(not ETTH1.exists(), reason="the public data files are not beside this checkout")
@pytest.mark.parametrize(("horizon", "count", "score"), [(96, 2785, 1.29437), (192, 2689, 1.32488)])
def test_etth1_gives_the_published_score_of_the_last_value(horizon, count, score):
    task = track(ETTH1, "all", window=336, horizon=horizon, split=[8640, 2880, 2880])
    assert (task.budget.n_test, scored(task, "last_value")) == (count, pytest.approx(score, abs=5e-6))
