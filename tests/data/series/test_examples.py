"""Which rows become which examples, how they are scaled and scored, and what the account says."""

import jax
import numpy as np
import pytest

import bench
from bench.core.errors import InputError
from bench.tracks.series import track
from bench.training.data import score_split
from tests.data.series.support import SPLITS, codes, counting, whole, windows, write
from tests.support import LINEAR, SHARED, run


def reference_score(task, name):
    def score(source):
        examples = {split: task.generate(None, split, task.data["examples"][split]) for split in SPLITS}
        predict = task.references[name](*(task.batch(source, examples[split]) for split in SPLITS[:2]))
        return score_split(task, predict, source, examples["test"], 3)

    return float(jax.jit(score)(task.source))


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({}, [0, 70, 85, 100]),
        ({"holdout": 0.1, "folds": 3, "fold": 1}, [0, 60, 70, 80]),
        ({"holdout": 0.1, "folds": 3, "fold": 3}, [0, 80, 90, 100]),
    ],
)
def test_splits_hold_every_window_of_their_own_rows_and_no_other(tmp_path, options, limits):
    task = counting(tmp_path, range(100), window=4, horizon=2, **options)
    for split, first, end in zip(SPLITS, limits, limits[1:], strict=False):
        assert windows(task, split).tolist() == [list(range(at, at + 6)) for at in range(first, end - 5)]
    assert task.data["left_out"]["later_folds"] == 100 - limits[-1]


def test_no_window_crosses_a_group_a_gap_or_a_missing_value(tmp_path):
    holes = {("a", 10): "-200", ("b", 20): "", ("b", 22): "Error"}
    rows = [
        (time, group, holes.get((group, time), start + time))
        for time in range(100)
        for group, start in (("a", 0), ("b", 100))
        if (group, time) != ("a", 30)
    ]
    task = track(write(tmp_path, "t,unit,y", rows), "Y", group="unit", missing=[-200, "error"], window=3)
    absent = {10, 30, 120, 122}
    starts = [at for at in (*range(67), *range(100, 167)) if not absent & set(range(at, at + 4))]
    assert windows(task, "train").tolist() == [list(range(at, at + 4)) for at in starts]
    assert task.data["missing"] == {"y": 3}
    assert task.data["left_out"] == {"incomplete": 3, "short_stretches": 1, "later_folds": 0}
    assert (task.data["rows"], task.data["columns"], task.data["gaps"]) == (199, ["y", "t", "unit"], 1)


def test_scaling_knows_the_training_rows_alone_and_the_score_is_in_the_files_units(tmp_path):
    y = 500 + 30 * np.arange(100.0)
    task = track(write(tmp_path, "y", y[:, None]), "y", window=2, horizon=2)
    encoded = task.encoder(8).apply({}, y[:, None])
    np.testing.assert_allclose(encoded[:, 0], (y - y[:70].mean()) / y[:70].std(), atol=1e-5)
    assert reference_score(task, "last_value") == pytest.approx(np.sqrt((30**2 + 60**2) / 2))
    assert codes(task) == ["trend"]


def test_differences_leave_the_score_in_the_same_units(tmp_path):
    y = np.cumsum(np.random.default_rng(0).uniform(size=100))
    task = track(write(tmp_path, "y", y[:, None]), "y", window=3, difference=True)
    assert reference_score(task, "last_value") == pytest.approx(np.sqrt(np.mean(np.diff(y)[87:] ** 2)), 1e-4)
    steps = task.encoder(8).apply({}, y[:3, None])[:, 0] * np.diff(y)[2:69].std()
    np.testing.assert_allclose(steps, [0, *np.diff(y[:3])], atol=1e-5)
    assert codes(task) == []


def linear_system(seed, rows):
    u, y = np.random.default_rng(seed).normal(size=rows), np.zeros(rows)
    for at in range(1, rows):
        y[at] = 0.9 * y[at - 1] + u[at]
    return np.stack([y, u], axis=1)


def test_a_free_run_hides_the_target_after_the_window_and_scores_each_later_row_once(tmp_path):
    own, test = linear_system(0, 300), linear_system(1, 300)
    path = write(tmp_path, "y,u,y2,u2", np.hstack([own, test]))
    task = track(path, "y", "u", test_target="y2", test_inputs="u2", free_run=True, window=5, horizon=120)
    batch = whole(task, "test")
    np.testing.assert_allclose(batch.y[batch.weights > 0, 0], test[5:, 0], rtol=1e-6)
    np.testing.assert_allclose(batch.x[0, :5], test[:5], rtol=1e-6)
    assert not batch.x[:, 5:, 0].any()
    held = np.repeat(test[[4, 124, 244], 0], 120)[:295]
    assert reference_score(task, "last_value") == pytest.approx(
        np.sqrt(np.mean((held - test[5:, 0]) ** 2)), 1e-5
    )
    assert reference_score(task, "arx") < 0.01 * test[:, 0].std()


def test_a_test_file_is_the_whole_test_split_and_may_not_repeat_the_training_rows(tmp_path):
    other = write(tmp_path, "y", [[at] for at in range(500, 520)], "test.csv")
    task = counting(tmp_path, range(100), test_path=other, window=2)
    assert [(each.min(), each.max()) for each in (windows(task, split) for split in SPLITS)] == [
        (0, 84),
        (85, 99),
        (500, 519),
    ]
    assert task.data["rows"] == 120
    with pytest.raises(InputError, match="repeats the training record"):
        counting(
            tmp_path, range(100), test_path=write(tmp_path, "y", [[at] for at in range(80, 100)], "end.csv")
        )


def test_a_test_file_that_begins_before_training_ends_draws_a_warning(tmp_path):
    rows = [(np.datetime64("2024-01-01") + at, at % 9) for at in range(130)]
    own, test = write(tmp_path, "date,y", rows[:100]), write(tmp_path, "date,y", rows[95:], "test.csv")
    (warning,) = track(own, "y", test_path=test).notices
    assert warning.message.startswith("5 test rows")


def test_a_long_file_is_indexed_and_used_whole_and_a_smoke_run_samples_it_alike_for_every_seed(tmp_path):
    task = counting(tmp_path, range(20_000))
    assert task.source.shape == (20_000, 1)
    assert (task.budget.n_train, task.budget.epochs) == (13_976, 10)
    one, other = (
        np.asarray(task.generate(jax.random.key(seed), "train", task.quick_budget.n_train)) for seed in (0, 1)
    )
    assert one.tolist() == other.tolist() == sorted(set(one.tolist()))
    assert one.max() > 13_000 > 3_000 > len(one)
    with pytest.raises(InputError, match=r"protocol\.n_test asks for 5,000 .* has 2,976"):
        task.generate(jax.random.key(0), "test", 5_000)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({3: 870.5}, ["likely_marker"]),
        ({3: 87.5}, []),
        ({at: 1e9 + at % 7 for at in range(100)}, ["lost_precision"]),
    ],
)
def test_doubtful_values_draw_a_warning(tmp_path, changes, expected):
    assert (
        codes(track(write(tmp_path, "y", [[changes.get(at, at % 17)] for at in range(100)]), "y")) == expected
    )


def test_a_misspelt_group_draws_a_warning(tmp_path):
    rows = [("north." if at == 7 else "north", at % 9) for at in range(60)]
    (warning,) = track(write(tmp_path, "site,y", rows), "y", group="site").notices
    assert "row 9, column 'site'" in warning.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 40}, "needs 41 consecutive rows, but the validation split has 15"),
        ({"window": 10**6}, "above the limit of 8,192"),
        ({"inputs": ["tim"]}, "Did you mean 'time'"),
        ({"folds": 3}, "set track.fold"),
        ({"holdout": 0.5}, "nothing to train on"),
        ({"free_run": True, "difference": True}, "free run lacks"),
        ({"inputs": "time", "test_target": "y"}, "as many track.test_inputs"),
        ({"missing": list(range(100))}, "has no values"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        counting(tmp_path, range(100), **options)


@pytest.mark.slow
def test_a_linear_model_learns_a_wave_far_from_zero(tmp_path):
    """Period 2, so that the last value alone determines the next."""
    path = write(tmp_path, "2024", [[1000 + 50 * (-1) ** at] for at in range(200)])
    protocol = {"name": "tiny", "trials": 2, "tuning_seeds": 1, "finalists": 1, "epochs": 60}
    idea = bench.Idea(LINEAR.build, name="again")
    task = {"name": "series", "path": path, "target": 2024, "window": 2}
    report = run(idea, task, protocol=protocol, seeds=2).to_dict()
    assert report["references"]["last_value"] == pytest.approx(100)
    assert report["idea"]["mean"] < 5


@pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="the public data files are not beside the project")
def test_public_files_are_read_unedited():
    co2 = track(SHARED / "data/co2_mm_mlo.csv", "average")
    assert (co2.data["rows"], co2.data["gaps"], co2.source[0, 0]) == (792, 0, np.float32(315.7))
    with pytest.raises(InputError, match=r"track\.missing=-200"):
        track(SHARED / "data/AirQualityUCI.csv", "T")
    air = track(SHARED / "data/AirQualityUCI.csv", "T", missing=-200)
    assert (air.data["rows"], air.data["missing"], air.source[0, 0]) == (9357, {"T": 366}, np.float32(13.6))
    tanks = track(
        SHARED / "data/cascaded_tanks_dataBenchmark.csv",
        "yEst",
        "uEst",
        test_target="yVal",
        test_inputs="uVal",
        free_run=True,
        window=50,
    )
    # Champneys et al. publish 0.685 V for an ARX model with other lags.
    assert reference_score(tanks, "arx") == pytest.approx(0.685, rel=0.1)
