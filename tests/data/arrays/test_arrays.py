"""Tracks from arrays and from a function."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench.core.errors import InputError
from bench.experiment.checks.contract import check_shapes
from tests.data.arrays.support import reference_scores, rows_of
from tests.support import CURVED, run

X = np.random.default_rng(0).normal(size=(200, 4, 2))
FLAT = X[:, 0]


@pytest.mark.parametrize(
    ("x", "y", "metric", "every_position"),
    [
        (FLAT, FLAT[:, 0], "MSE", False),
        (X, X[:, -1], "MSE", False),
        (X, X.cumsum(1), "MSE", True),
        (FLAT.tolist(), np.where(FLAT[:, 0] > 0, "yes", "no").tolist(), "accuracy", False),
        (X, X[..., 0] > 0, "accuracy", True),
    ],
)
def test_the_task_follows_from_the_arrays_and_a_model_fits_it(x, y, metric, every_position):
    track = bench.Track.from_arrays(x, y)
    assert (track.metric.name, track.every_position) == (metric, every_position)
    assert check_shapes(CURVED, track).passed


def test_references_score_in_the_users_units():
    y = 1000 + 50 * FLAT.sum(1)
    track = bench.Track.from_arrays(FLAT, y)
    train, _, test = rows_of(track)
    scores = reference_scores(track)
    assert scores["mean"] == pytest.approx(np.mean((y[test] - y[train].mean()) ** 2), 1e-4)
    assert scores["ridge"] < 1e-3
    encoded = jax.vmap(lambda x: track.encoder(8).apply({}, x))(FLAT)[:, 0]
    np.testing.assert_allclose(encoded, (FLAT - FLAT[train].mean(0)) / FLAT[train].std(0), atol=1e-5)


def test_a_missing_label_is_neither_a_class_nor_scored():
    y = np.where(X[..., 1] > 0.5, np.nan, X[..., 0] > 0.5)
    track = bench.Track.from_arrays(X, y, task="classification")
    test = y[rows_of(track)[2]]
    scores = reference_scores(track)
    assert track.data["classes"] == ["0.0", "1.0"]
    assert scores["majority"] == pytest.approx(np.mean(test[~np.isnan(test)] == 0))
    assert scores["ridge"] > 0.9 > scores["majority"]


def test_equal_inputs_stay_in_one_split_and_incomplete_ones_in_none():
    x = np.tile(FLAT[:50], (4, 1))
    x[3, 1] = np.nan
    track = bench.Track.from_arrays(x, X[:, 1, 0])
    splits = rows_of(track)
    assert sorted(row for rows in splits for row in rows) == [row for row in range(200) if row != 3]
    assert sum(len({row % 50 for row in rows}) for rows in splits) == 50
    assert track.data["left_out"] == {"incomplete": 1, "repeated": 0}


def test_groups_order_and_a_test_set_decide_the_split():
    y = FLAT[:, 0]
    by_group = rows_of(bench.Track.from_arrays(X, y, groups=np.arange(200) % 20, folds=1))
    assert [len({row % 20 for row in rows}) for rows in by_group] == [14, 3, 3]
    in_order = rows_of(bench.Track.from_arrays(X, y, shuffle=False, holdout=0.1))
    assert in_order == [list(range(160)), list(range(160, 180)), list(range(180, 200))]
    given = bench.Track.from_arrays(X[:150], y[:150], test=(X[140:], y[140:]))
    assert rows_of(given)[2] == list(range(160, 210))
    assert given.data["left_out"]["repeated"] == 10


def test_the_hash_follows_the_content_and_the_split():
    def hashed(y, **options):
        return bench.Track.from_arrays(X, y, **options).data["hash"]

    y = FLAT[:, 0]
    assert hashed(y) == hashed(y.tolist())
    assert len({hashed(y), hashed(np.append(y[:-1], 0)), hashed(y, shuffle=False)}) == 3


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, FLAT[:9, 0], "x has 200 examples and y has 9"),
        (FLAT[:, 0], FLAT[:, 0], r"x\[..., None\]"),
        (X, X[..., 0], "every_position=True"),
        (X, np.arange(200), "labels or amounts"),
        (X, np.eye(3, dtype=int)[np.arange(200) % 3], "argmax"),
        (X, np.zeros(200, int), "fewer than two classes"),
        (np.where(np.arange(200)[:, None] == 5, np.inf, FLAT), FLAT, r"x\[5, 0\] is inf"),
        ([[[1, 2]], [[3]]], [1.0, 2.0], "one shape"),
        ([["a"], ["b"]], [1.0, 2.0], "must hold numbers"),
        (np.ones((200, 2)), FLAT, "only 1 different"),
    ],
)
def test_bad_arrays_are_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        bench.Track.from_arrays(x, y)


def total(key):
    x = jax.random.uniform(key, (3, 1))
    return x, 12 * x.sum()


def test_a_function_gives_each_split_its_own_examples():
    track = bench.Track.from_function(total)
    scores = reference_scores(track)
    assert (track.name, track.notices) == ("total", [])
    assert scores["mean"] == pytest.approx(144 * 3 / 12, rel=0.1)  # the variance of the sum
    assert scores["ridge"] < 1e-4


def test_a_function_with_few_inputs_draws_a_warning():
    def parity(key):
        bits = jax.random.bernoulli(key, shape=(4, 1))
        return bits, bits.cumsum() % 2

    track = bench.Track.from_function(parity, classes=2)
    assert track.every_position
    assert "Only 16 of" in track.notices[0].message


@pytest.mark.parametrize(
    ("example", "options", "message"),
    [
        (lambda key: (np.random.default_rng().normal(size=3), 1.0), {}, "same x for every key"),
        (lambda key: total(key)[0], {}, "two arrays"),
        (lambda key: (total(key)[0], jnp.array(1)), {}, "`classes`"),
        (lambda key: (total(key)[0], jnp.array(2)), {"classes": 2}, "from 0 to 1"),
        (lambda key: (np.asarray(total(key)[0]), 1.0), {}, "traced by JAX"),
    ],
)
def test_a_bad_function_is_refused(example, options, message):
    with pytest.raises(InputError, match=message):
        bench.Track.from_function(example, **options)


@pytest.mark.slow
def test_a_network_learns_classes_that_no_line_separates():
    x = np.random.default_rng(1).uniform(-1, 1, size=(600, 1))
    track = bench.Track.from_arrays(5000 + 300 * x, np.where(np.abs(x[:, 0]) < 0.5, "inner", "outer"))
    protocol = {"name": "tiny", "trials": 3, "tuning_seeds": 1, "finalists": 1}
    report = run(bench.Idea(CURVED.build, name="curved"), track, protocol=protocol, seeds=2).to_dict()
    assert report["idea"]["mean"] > 0.9 > report["baseline"]["mean"]


@pytest.mark.slow
def test_tuning_selects_on_the_metric_and_not_on_the_loss():
    def chosen_rate(higher_is_better):
        metric = bench.Metric.from_function(lambda a, b: abs(a - b).max(), higher_is_better=higher_is_better)
        track = bench.Track.from_arrays(FLAT, FLAT[:, 0], metric=metric)
        protocol = {"name": "tiny", "trials": 2, "tuning_seeds": 1, "finalists": 1, "epochs": 20}
        idea = bench.Idea(CURVED.build, name="curved")
        report = run(idea, track, protocol=protocol, sweep={"lr": [1e-6, 0.05]}, seeds=2)
        return report.to_dict()["baseline"]["best_cfg"]["lr"]

    assert (chosen_rate(False), chosen_rate(True)) == (0.05, 1e-6)
