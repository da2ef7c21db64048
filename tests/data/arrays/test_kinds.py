"""Images, dicts, forecasts and frames, and how classes are split."""

import warnings
from dataclasses import replace

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn import datasets, metrics

import bench
from bench.core import catalog
from bench.experiment.checks.contract import check_contract, check_shapes
from tests.data.arrays.support import codes_of, encoded, reference_scores, rows_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4, 2))
FLAT = X[:, 0]
IMAGES = RANDOM.integers(0, 256, (200, 5, 6, 3), np.uint8)
GRAPHS = {"nodes": 9 + X, "edges": RANDOM.integers(0, 4, (200, 5, 2)), "weights": RANDOM.random((200, 4, 4))}
SERIES = RANDOM.normal(size=(300, 2)).cumsum(0)
WINDOWS = sliding_window_view(SERIES, 18, axis=0).swapaxes(1, 2)
FRAME = pd.DataFrame(
    {
        "size": np.where(np.arange(200) % 10, FLAT[:, 0], np.nan),
        "colour": RANDOM.choice(["red", "green", None], 200),
        "grade": pd.Categorical(RANDOM.integers(1, 4, 200)),
        "day": pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(RANDOM.integers(0, 300, 200), "D"),
    }
)
RARE = np.repeat(["a", "b", "c"], [177, 20, 3])


@pytest.mark.parametrize(
    ("x", "y", "options", "baseline"),
    [
        (IMAGES, RARE, {}, "cnn"),
        (GRAPHS, FLAT, {}, "mlp"),
        (FRAME, RARE, {}, "mlp"),
        (FLAT, RARE, {"metric": "f1"}, "mlp"),
        (IMAGES[:, 0, :, 0], RARE, {"vocabulary": 256}, "transformer_tiny"),
        (WINDOWS[:, :12], WINDOWS[:, 12:], {"forecast": True}, "rnn_small"),
        (WINDOWS[:, :12], WINDOWS[:, 12:, 0], {"forecast": True}, "rnn_small"),
    ],
)
def test_each_kind_has_a_baseline_that_fits_it(x, y, options, baseline):
    track = bench.Track.from_arrays(x, y, **options)
    clause = check_shapes(catalog.load_idea("model", track.baseline), track)
    assert (track.baseline, track.every_position, clause.passed) == (baseline, False, True), clause.message


@pytest.mark.parametrize(
    "x",
    [X, FLAT, pd.DataFrame(FLAT), FRAME[["size", "grade"]]],
    ids=["sequences", "flat", "frame", "gaps and categories"],
)
@pytest.mark.parametrize(("y", "metric"), [(RARE, "balanced_accuracy"), (X[:, 1, 0], "mae")])
def test_naming_a_metric_changes_neither_the_data_nor_the_split_nor_the_baseline(x, y, metric):
    unnamed, named = (bench.Track.from_arrays(x, y, metric=each) for each in (None, metric))
    assert unnamed.baseline == named.baseline == ("rnn_small" if x is X else "mlp")
    assert (unnamed.data["hash"], unnamed.data["summary"]) == (named.data["hash"], named.data["summary"])
    assert unnamed.notices == named.notices


def test_images_are_scaled_by_channel_and_a_recurrent_model_is_told_what_it_got():
    track = bench.Track.from_arrays(IMAGES, IMAGES[:, 2, 3, 1] / 7)
    seen = encoded(track, rows_of(track)[0])
    np.testing.assert_allclose([seen.mean((0, 1, 2)), seen.std((0, 1, 2))], [[0] * 3, [1] * 3], atol=1e-4)
    assert reference_scores(track)["ridge"] < 1e-3
    assert "(5, 6, 3)" in check_shapes(catalog.load_idea("model", "rnn_small"), track).message
    assert "transpose" in bench.Track.from_arrays(IMAGES.transpose(0, 3, 1, 2), RARE).notices[0].message


class OnGraphs(nn.Module):
    @nn.compact
    def __call__(self, x):
        sent = x["nodes"][x["edges"][:, 0]]
        return jnp.tanh(nn.Dense(8)(x["weights"] @ x["nodes"].at[x["edges"][:, 1]].add(sent)))


def test_a_model_gets_one_examples_dict_with_indices_and_matrices_as_given():
    track = bench.Track.from_arrays(GRAPHS, FLAT)
    train = rows_of(track)[0]
    seen = encoded(track, train)
    np.testing.assert_array_equal(seen["edges"], GRAPHS["edges"][train])
    np.testing.assert_allclose(seen["weights"], GRAPHS["weights"][train], rtol=1e-6)
    np.testing.assert_allclose(seen["nodes"].mean((0, 1)), 0, atol=1e-4)
    assert [clause for clause in check_contract(bench.Idea(OnGraphs), track) if not clause.passed] == []


def test_overlapping_forecasts_are_split_in_order_and_share_no_future():
    track = bench.Track.from_arrays(WINDOWS[:, :12], WINDOWS[:, 12:], forecast=True, metric="mae")
    train, validation, test = rows_of(track)
    assert (validation[0] - train[-1], test[0] - validation[-1]) == (6, 6)
    expected = np.abs(WINDOWS[test, 12:] - WINDOWS[test, 11:12]).mean()
    assert reference_scores(track)["last_value"] == pytest.approx(expected, 1e-5)


def test_independent_forecasts_are_shuffled_and_the_same_arrays_without_the_option_draw_a_warning():
    past, future = RANDOM.normal(size=(2, 100, 12, 2))
    track = bench.Track.from_arrays(past, future, forecast=True)
    assert (rows_of(track)[2][0] < 50, track.data["left_out"]["overlapping"], track.notices) == (True, 0, [])
    causal = bench.Track.from_arrays(past, future)
    assert (causal.every_position, "forecast=True" in causal.notices[0].message) == (True, True)
    assert bench.Track.from_arrays(past, future, every_position=True).notices == []


def test_a_frame_is_encoded_as_by_hand_from_its_training_rows():
    track = bench.Track.from_arrays(FRAME, RARE)
    train = rows_of(track)[0]
    numbers = pd.DataFrame({"size": FRAME["size"], "day": FRAME["day"].dt.day_of_year})
    standard = ((numbers - numbers.iloc[train].mean()) / numbers.iloc[train].std(ddof=0)).fillna(0)
    flags = [pd.get_dummies(FRAME[["colour", "grade"]]), FRAME[["size", "colour"]].isna()]
    expected = pd.concat([standard, *flags], axis=1).to_numpy(float)
    seen = np.asarray(encoded(track, range(200))[:, 0])
    assert seen.shape == expected.shape
    assert np.abs(seen[:, :, None] - expected[:, None]).max(0).min(0).max() < 1e-4  # in any order
    assert (track.data["missing"]["size"], track.data["left_out"]["incomplete"], track.notices) == (20, 0, [])


def test_held_out_rows_change_nothing_that_is_fitted():
    strange = FRAME[:20].assign(size=1e6 * FLAT[:20, 1], colour="blue")[FRAME.columns[::-1]]
    one, other = (
        bench.Track.from_arrays(FRAME[50:], FLAT[50:, 1], test=(x, FLAT[:20, 1]))
        for x in (FRAME[:20], strange)
    )
    np.testing.assert_array_equal(encoded(one, range(150)), encoded(other, range(150)))
    np.testing.assert_array_equal(other.read(strange), other.source[0][150:])


def test_a_frame_of_numbers_keeps_its_categories_and_its_rows_with_gaps():
    track = bench.Track.from_arrays(FRAME[["size", "grade"]], X[:, 1, 0])
    assert (track.data["left_out"]["incomplete"], codes_of(track)) == (0, [])
    assert encoded(track, [0]).shape == (1, 1, 1 + 1 + 3)  # the size, its gap and the three grades


LABELS = FLAT[:, 1] > 0


@pytest.mark.parametrize(
    ("column", "y", "codes"),
    [
        (np.where(LABELS, "paid", RANDOM.choice(["lost", "late"], 200)), LABELS, ["target_leak"]),
        (np.where(LABELS, RANDOM.random(200), np.nan), LABELS, ["target_leak"]),
        (np.exp(FLAT[:, 1] / 3), FLAT[:, 1], ["target_leak"]),
        (FLAT[:, 1] + 0.3 * X[:, 1, 1], FLAT[:, 1], []),
        (FLAT[:, 1] + 0.3 * X[:, 1, 1], LABELS, []),
        (RANDOM.permutation(200) + 5000, LABELS, ["row_id"]),
        ([f"u{at}" for at in range(200)], LABELS, ["row_id"]),
        (RANDOM.integers(10**4, 10**6, 200), LABELS, []),
    ],
)
def test_a_column_that_gives_the_target_away_or_is_an_id_draws_a_warning(column, y, codes):
    assert codes_of(bench.Track.from_arrays(FRAME.assign(extra=column), y)) == codes


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer])
def test_sound_public_tables_are_not_suspected(load):
    track = bench.Track.from_arrays(*load(return_X_y=True, as_frame=True), metric="auc")
    assert {"target_leak", "row_id"}.isdisjoint(codes_of(track))


def test_rows_of_a_few_categories_are_separate_cases():
    track = bench.Track.from_arrays(FRAME[["colour", "grade"]], LABELS)
    assert (sum(map(len, rows_of(track))), codes_of(track)) == (200, ["shared_examples"])


def test_classes_are_stratified_and_so_is_a_sample():
    track = bench.Track.from_arrays(X, RARE, folds=1)
    counts = [np.unique(RARE[rows], return_counts=True)[1].tolist() for rows in rows_of(track)]
    assert counts == [[123, 14, 1], [27, 3, 1], [27, 3, 1]]
    assert np.unique(RARE[track.generate(None, "train", 20)], return_counts=True)[1].tolist() == [17, 2, 1]


def test_groups_stay_whole_and_each_split_gets_the_rare_class():
    groups = np.arange(200) // 5
    y = np.isin(np.arange(200), [3, 77, 151])
    splits = rows_of(bench.Track.from_arrays(X, y, groups=groups, metric="auc"))
    assert [y[rows].sum() for rows in splits] == [1, 1, 1]
    assert sum(len(set(groups[rows])) for rows in splits) == 40


@pytest.mark.parametrize("alone", range(6))
def test_a_class_of_one_example_trains(alone):
    assert (
        alone
        in rows_of(bench.Track.from_arrays(X, np.where(np.arange(200) == alone, 2, LABELS), holdout=0.3))[0]
    )


def test_the_trivial_reference_is_the_best_constant_under_its_metric():
    y = np.arange(200) % 4 == 0
    f1, log_loss = (bench.Track.from_arrays(X, y, metric=name) for name in ("f1", "log_loss"))
    train, _, test = rows_of(f1)
    assert reference_scores(f1)["always_positive"] == pytest.approx(
        metrics.f1_score(y[test], [True] * len(test))
    )
    expected = metrics.log_loss(y[test], [y[train].mean()] * len(test))
    assert reference_scores(log_loss)["majority"] == pytest.approx(expected, 1e-5)


def macro_f1(logits, labels):
    return metrics.f1_score(labels, logits.argmax(-1), average="macro")


@pytest.mark.parametrize("metric", ["f1", bench.Metric.from_function(macro_f1, higher_is_better=True)])
def test_guessing_is_trivial_too_where_it_beats_every_constant(metric):
    generator = np.random.default_rng(0)
    track = bench.Track.from_arrays(
        generator.normal(size=(6000, 2)), generator.choice(3, 6000, p=[0.6, 0.3, 0.1]), metric=metric
    )
    scores = reference_scores(track)
    assert scores["majority"] == pytest.approx(2 * 0.6 / 1.6 / 3, abs=0.01)
    assert scores["guess"] == pytest.approx(1 / 3, abs=0.035)  # each class's F1 is then its frequency


def test_a_rare_class_makes_the_test_worth_fewer_examples_under_auc_alone():
    y = np.arange(200) % 10 == 0
    assert bench.Track.from_arrays(X, y, metric="auc", folds=1).data["class_balance"] == pytest.approx(
        4 * 0.1 * 0.9
    )
    assert "class_balance" not in bench.Track.from_arrays(X, y, metric="accuracy").data


def test_a_metric_implies_its_task():
    assert bench.Track.from_arrays(X, np.arange(200), metric="R2").data["classes"] is None
    assert bench.Track.from_arrays(X, 1.0 * LABELS, metric="auc").data["classes"] == ["0.0", "1.0"]


SHUFFLED = WINDOWS[RANDOM.permutation(len(WINDOWS))]


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X, ["a"] * 200, {}, "fewer than two classes: every label is 'a'"),
        (X, RARE, {"shuffle": False}, "'b', of example 177, is missing from the training split.*sorted"),
        (X[:190], RARE[:190], {"test": (X[190:], RARE[190:])}, "'c', of example 7 of `test`, is missing"),
        (X, np.arange(200) < 2, {"metric": "auc"}, "every validation example has the class 'False'"),
        (X, FLAT[:, 0], {"metric": "auc"}, "200 classes in 200 examples"),
        (X, RARE, {"metric": "mae", "task": "classification"}, "mae is for regression"),
        (X, RARE, {"metric": "roc_auc"}, "Did you mean 'auc'"),
        (X, RARE, {"metric": metrics.f1_score}, "Metric.from_function"),
        (WINDOWS[:, :12], WINDOWS[:, 12:], {}, "forecast=True"),
        (SHUFFLED[:, :12], SHUFFLED[:, 12:], {"forecast": True}, "in time order"),
        (FLAT, FLAT, {"forecast": True}, r"\(examples, time, channels\)"),
        ({**GRAPHS, "edges": GRAPHS["edges"][:9]}, RARE, {}, "'edges': 9"),
        (FRAME.assign(n=[*range(199), "n.k."]), RARE, {}, r"x\['n'\] holds numbers, but its row 199"),
        (FRAME.assign(n=np.inf), RARE, {}, r"x\['n'\]\[0\] is inf"),
        (FRAME, RARE, {"test": (FRAME[["size"]], RARE)}, "lack the columns 'colour'"),
        (np.broadcast_to(0.0, (200, 2000, 2000, 3)), RARE, {}, "above the limit"),
    ],
)
def test_bad_input_is_refused_with_its_place(x, y, options, message):
    with pytest.raises(bench.InputError, match=message):
        bench.Track.from_arrays(x, y, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("x", "y"), [(FRAME, np.where(FRAME["colour"] == "red", "in", "out")), (GRAPHS, LABELS)]
)
def test_a_saved_run_predicts_from_what_the_user_holds(x, y, tmp_path):
    track = bench.Track.from_arrays(x, y, metric="auc")
    brief = {"name": "quick", "trials": 1, "epochs": 5}
    report = bench.run(
        {"name": "mlp", "layers": 1}, track, protocol=brief, seeds=2, match="none", progress=False
    )
    logits = bench.load(report.save(tmp_path)).predictor(track=track)(x)
    test = rows_of(track)[2]
    expected = metrics.roc_auc_score(y[test], logits[test, 1] - logits[test, 0])
    assert report.to_dict()["idea"]["per_seed"][0] == pytest.approx(expected)


@pytest.mark.slow
def test_a_report_whose_frame_was_read_as_an_array_says_why_the_track_differs(tmp_path):
    labels = FLAT.sum(1) > 0  # which no column gives away
    as_array = bench.Track.from_arrays(FLAT, labels)
    summary = [line.replace(" within each class", "") for line in as_array.data["summary"]]
    unstratified = replace(as_array, data={**as_array.data, "summary": summary})
    brief = {"name": "quick", "trials": 1, "epochs": 5}
    report = bench.run("mlp", unstratified, protocol=brief, seeds=2, match="none", progress=False)
    stored = bench.load(report.save(tmp_path))
    with pytest.warns(UserWarning) as caught:
        stored.predictor(track=bench.Track.from_arrays(pd.DataFrame(FLAT), labels))
    assert "to_numpy" in str(caught[0].message) and "stratified" in str(caught[1].message)
    with warnings.catch_warnings(action="error", category=UserWarning):
        stored.predictor(track=unstratified)
