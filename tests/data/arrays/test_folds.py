"""Folds, their blocks, and the budget."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import bench
from bench.data.arrays import budget
from bench.data.arrays.splits import folded_splits
from bench.data.metrics import OF_AMOUNTS
from bench.stats.luck import BLOCKS
from tests.data.arrays.support import encoded, reference_scores, rows_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(203, 3))
Y = X.sum(1) + RANDOM.normal(size=203)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=4),
    st.integers(2, 10),
    st.sampled_from([None, 0.1, 0.4]),
)
def test_each_fold_trains_on_every_stratum_and_holds_out_each_that_has_three_units(sizes, folds, holdout):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    for splits in folded_splits(np.arange(len(strata)), strata, folds, holdout):
        for stratum, size in enumerate(sizes):
            assert set(splits[strata == stratum]) == ({0, 1, 2} if size >= 3 else {0})


@pytest.mark.parametrize("groups", [None, np.arange(203) % 37])
@pytest.mark.parametrize("y", [Y, Y > 0])
def test_eight_seeds_test_every_row_once_and_no_fold_shares_a_unit_between_its_splits(y, groups):
    if groups is not None and y.dtype == bool:
        y = groups % 2 == 0
    track, units = bench.Track.from_arrays(X, y, groups=groups), np.arange(203) if groups is None else groups
    folds = [rows_of(track, seed) for seed in range(8)]
    assert sorted(row for *_, test in folds for row in test) == list(range(203))
    assert all(sum(len(set(units[rows])) for rows in fold) == len(set(units)) for fold in folds)
    assert rows_of(track, 11) == folds[3]
    blocks = track.blocks(np.arange(203))
    assert len(set(zip(units, blocks, strict=True))) == len(set(units))
    assert set(blocks) == set(range(BLOCKS))


@pytest.mark.parametrize("given", [{"shuffle": False}, {"test": (X[:40] + 1, Y[:40])}, {"folds": 1}])
def test_a_split_that_is_given_is_the_same_for_every_seed(given):
    track = bench.Track.from_arrays(X, Y, **given)
    assert (rows_of(track, 0), track.data["folds"]) == (rows_of(track, 5), 1)


def test_each_fold_is_scaled_and_gets_its_categories_by_its_own_training_rows():
    kinds = np.where(np.arange(203) < 2, "twice", np.where(Y > 0, "a", "b"))
    track = bench.Track.from_arrays(pd.DataFrame({"size": X[:, 0], "kind": kinds}), Y)
    has_flag = []
    for seed in range(8):
        own, (train, *_) = track.for_seed(seed), rows_of(track, seed)
        features = np.asarray(encoded(own, train))[:, 0]
        assert (features[:, 0].mean(), features[:, 0].std()) == pytest.approx((0, 1), abs=1e-5)
        assert own.output_scale == pytest.approx(Y[train].std(), 1e-5)
        has_flag.append(bool(np.asarray(encoded(own, [0]))[0, 0, 1:].any()))
        assert has_flag[-1] == ({0, 1} <= set(train))
    assert set(has_flag) == {True, False}


def test_a_replaced_field_holds_in_every_fold():
    track = replace(bench.Track.from_arrays(X, Y), loss=(mine := lambda predictions, y: predictions[:, 0]))
    assert track.for_seed(3).loss is mine
    assert rows_of(track, 3) != rows_of(track, 0)


def test_the_examples_of_a_seed_are_its_fold_without_filling():
    track = bench.Track.from_arrays(X, Y)
    for seed in (0, 2):
        found = bench.examples(track, seed)
        for batch, rows in zip(found.values(), rows_of(track, seed), strict=True):
            np.testing.assert_allclose(batch.y[:, 0], Y[rows], 1e-6)


def test_too_few_groups_are_refused_with_their_count():
    with pytest.raises(bench.InputError, match="only 2 groups"):
        bench.Track.from_arrays(X, Y, groups=np.arange(203) % 2)


@pytest.mark.parametrize("count", [50, 5_000, 500_000])
def test_the_default_trains_on_everything_and_a_smoke_run_stays_small(count):
    counts, lengths = ({"train": size, "validation": size, "test": size} for size in (count, 24))
    whole, short = budget.whole_budget(counts, lengths), budget.short_budget(counts, lengths)
    assert (whole.counts, whole.epochs >= 10) == (counts, True)
    assert short.steps <= min(whole.steps, 600)


def test_past_the_bound_epochs_give_way_first_and_then_examples():
    lengths = dict.fromkeys(("train", "validation", "test"), 1000)
    fewer, sampled = (
        budget.whole_budget(dict.fromkeys(lengths, count), lengths) for count in (50_000, 500_000)
    )
    assert [(each.epochs, each.n_train) for each in (fewer, sampled)] == [(4, 50_000), (2, 100_000)]


def test_f1_scores_the_rarer_class_unless_another_is_named():
    y = np.where(Y > 2, "fraud", "legit")
    for positive, label in ((None, "fraud"), ("Legit", "legit")):
        track = bench.Track.from_arrays(X, y, metric="f1", positive=positive)
        tested = y[rows_of(track)[2]]
        expected = metrics.f1_score(tested, [label] * len(tested), pos_label=label)
        assert reference_scores(track)["always_positive"] == pytest.approx(expected)
        assert f"F1 is that of the class '{label}'." in track.data["summary"]
    with pytest.raises(bench.InputError, match="the classes are"):
        bench.Track.from_arrays(X, y, metric="f1", positive="spam")


def test_the_rmse_of_several_outputs_is_scikit_learn_s():
    y, rmse = X * [1, 10, 100], OF_AMOUNTS["rmse"]
    score = rmse.finish(rmse.tally(lambda x: x, bench.Batch(X, jax.numpy.asarray(y), np.ones(203))))
    assert score == pytest.approx(metrics.root_mean_squared_error(y, X), 1e-5)
