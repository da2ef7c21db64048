"""Sequences of unequal length, and tokens."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import bench
from bench.core import catalog
from bench.experiment.checks.contract import check_contract
from bench.training.predictor import assemble
from tests.data.arrays.support import codes_of, reference_scores, rows_of
from tests.support import CURVED, run

RANDOM = np.random.default_rng(0)
LENGTHS = RANDOM.integers(1, 8, 120)
SEQUENCES = [RANDOM.normal(3, 2, (length, 2)) for length in LENGTHS]
TOKENS = [RANDOM.integers(0, 30, length) for length in LENGTHS]
SUMS = np.array([sequence[:, 0].sum() for sequence in SEQUENCES])
RUNNING = [sequence[:, 0].cumsum() for sequence in SEQUENCES]
RAGGED = bench.Track.from_arrays(SEQUENCES, SUMS)
BRIEF = {"protocol": {"name": "quick", "trials": 1, "epochs": 2}, "seeds": 2, "match": "none"}


def pad(sequences, time, value):
    array = np.full((len(sequences), time, *sequences[0].shape[1:]), value, sequences[0].dtype)
    for row, sequence in zip(array, sequences, strict=True):
        row[: len(sequence)] = sequence
    return array


@pytest.mark.parametrize(("time", "value"), [(7, 0), (20, -999), (9, np.inf), (9, np.nan)])
def test_neither_the_length_nor_the_value_of_the_padding_reaches_the_track(time, value):
    x, y = pad(SEQUENCES, time, value), pad(RUNNING, time, value)
    whole = bench.Track.from_arrays(x, SUMS, lengths=LENGTHS)
    stepwise = bench.Track.from_arrays(x, y, lengths=LENGTHS, every_position=True)
    assert (whole.data, whole.budget, whole.notices) == (RAGGED.data, RAGGED.budget, [])
    assert stepwise.data == bench.Track.from_arrays(pd.Series(SEQUENCES), RUNNING).data


def test_padded_tokens_and_labels_need_not_be_in_the_vocabulary():
    labels = [tokens % 25 for tokens in TOKENS]
    track = bench.Track.from_arrays(pad(TOKENS, 12, -7), pad(labels, 12, 99), lengths=LENGTHS, vocabulary=30)
    assert track.data == bench.Track.from_arrays(TOKENS, labels, vocabulary=30).data
    assert track.data["classes"] == list(map(str, range(25)))
    assert reference_scores(track)["by_token"] == 1


def test_the_label_minus_100_is_not_scored():
    labels = [np.where(np.arange(len(tokens)) == 1, -100, tokens % 2) for tokens in TOKENS]
    track = bench.Track.from_arrays(TOKENS, labels, vocabulary=30)
    assert (track.data["classes"], track.source[2].sum()) == (["0", "1"], (LENGTHS - (LENGTHS > 1)).sum())


def test_scales_and_scores_count_real_steps_alone():
    track = bench.Track.from_arrays(SEQUENCES, RUNNING)
    train, _, test = rows_of(track)
    steps = np.concatenate([SEQUENCES[row] for row in train])
    expected = (SEQUENCES[0] - steps.mean(0)) / steps.std(0)
    np.testing.assert_allclose(track.encoder(8).apply({}, SEQUENCES[0]), expected, atol=1e-5)
    known, asked = (np.concatenate([RUNNING[row] for row in rows]) for rows in (train, test))
    assert reference_scores(track)["mean"] == pytest.approx(np.mean((asked - known.mean()) ** 2), 1e-4)
    assert reference_scores(RAGGED)["ridge"] < 1e-3


def test_a_padded_test_set_has_its_own_lengths():
    x = pad(SEQUENCES, 9, 0)
    track = bench.Track.from_arrays(
        x[:100], SUMS[:100], lengths=LENGTHS[:100], test=(x[100:, :8], SUMS[100:], LENGTHS[100:])
    )
    assert rows_of(track)[2] == list(range(100, 120))
    np.testing.assert_array_equal(track.source[0], RAGGED.source[0])


WEIGHTS_FOR_EACH_STEP = ["linear", "nlinear"]  # so they take one padded length alone


@pytest.mark.slow
@pytest.mark.parametrize("model", sorted({*catalog.files("model")} - {*WEIGHTS_FOR_EACH_STEP}))
def test_a_built_in_model_answers_as_it_does_without_padding(model):
    predictor = assemble(catalog.load_idea("model", model), {"width": 8}, RAGGED)

    @jax.jit
    def answers(x):
        weights = predictor.init(jax.random.key(0), x[0])
        return predictor.predict(weights, x), predictor.predict(weights, x[:, :3])

    with_padding, without = answers(RAGGED.source[0][LENGTHS == 3][:2])
    np.testing.assert_allclose(with_padding, without, rtol=1e-4, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize("model", WEIGHTS_FOR_EACH_STEP)
def test_a_linear_model_is_a_map_of_the_real_steps(model):
    report = run(catalog.load_idea("model", model), RAGGED, **BRIEF)
    head, short = report.weights()["params"]["head"], SEQUENCES[np.argmax(LENGTHS == 3)]
    real = RAGGED.encoder(1).apply({}, short).ravel()
    expected = RAGGED.head.apply(head | {"kernel": head["kernel"][: real.size]}, real[None])
    np.testing.assert_allclose(report.predictor()([short])[0], expected, rtol=1e-4)
    with pytest.raises(bench.InputError, match=r"trained on examples of shape \(7, 2\) and given \(11, 2\)"):
        report.predictor()([np.ones((11, 2))])


class Pooling(nn.Module):
    masked: bool = False

    @nn.compact
    def __call__(self, x, mask):
        return jnp.tanh(nn.Dense(4)(x)).mean(0, where=mask[:, None] if self.masked else None)


def test_check_finds_a_model_that_reads_the_padding():
    def failed(**fixed):
        return [each.name for each in check_contract(bench.Idea(Pooling), RAGGED, fixed) if not each.passed]

    assert (failed(), failed(masked=True)) == (["padding"], [])


@pytest.mark.slow
def test_a_run_refuses_it_and_a_sound_model_predicts_from_a_list():
    with pytest.raises(bench.InputError, match="reads the padding"):
        run(bench.Idea(Pooling), RAGGED, **BRIEF)
    predict = run(CURVED, RAGGED, **BRIEF).predictor()
    longer = RANDOM.normal(size=(11, 2))
    np.testing.assert_allclose(predict([*SEQUENCES[:3], longer])[:3], predict(SEQUENCES)[:3], rtol=1e-5)


def replaced(sequences, at, new):
    return [new if place == at else old for place, old in enumerate(sequences)]


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (replaced(SEQUENCES, 7, np.ones((0, 2))), SUMS, {}, r"x\[7\] is an empty sequence"),
        (pad(SEQUENCES, 7, 0), SUMS, {"lengths": replaced(LENGTHS, 7, 0)}, r"x\[7\] is an empty sequence"),
        (pad(SEQUENCES, 7, 0), SUMS, {"lengths": replaced(LENGTHS, 7, 8)}, r"lengths\[7\] is 8"),
        (pad(SEQUENCES, 7, 0), SUMS, {"lengths": np.ones((120, 7), int)}, r"mask.sum\(1\)"),
        (replaced(SEQUENCES, 7, np.ones((2, 3))), SUMS, {}, r"x\[7\] has the shape \(2, 3\)"),
        (replaced(SEQUENCES, 7, [[0, 0], [0, np.inf]]), SUMS, {}, r"x\[7, 1, 1\] is inf"),
        (replaced(SEQUENCES, 7, np.ones((2_000_000, 2))), SUMS, {}, r"steps of x\[7\], x is above the limit"),
        (SEQUENCES, replaced(RUNNING, 7, np.ones(9)), {}, r"y\[7\] has 9 targets"),
        (
            replaced(TOKENS, 7, [1, 30]),
            SUMS,
            {"vocabulary": 30},
            r"x\[7\] has the token 30 at step 1, outside",
        ),
        (replaced(TOKENS, 7, [-1]), SUMS, {"vocabulary": 30}, r"x\[7\] has the token -1"),
        (replaced(TOKENS, 7, [0.5]), SUMS, {"vocabulary": 30}, r"x\[7\] has the token 0.5"),
        (SEQUENCES, SUMS, {"vocabulary": 30}, "whole numbers"),
    ],
)
def test_bad_sequences_are_refused_by_their_index(x, y, options, message):
    with pytest.raises(bench.InputError, match=message):
        bench.Track.from_arrays(x, y, **options)


@pytest.mark.parametrize("x", [TOKENS, RANDOM.integers(0, 50, (120, 20))])
def test_integers_without_a_vocabulary_are_amounts_with_a_warning(x):
    (warning,) = bench.Track.from_arrays(x, SUMS).notices
    assert "vocabulary=" in warning.message
    assert codes_of(bench.Track.from_arrays(x, SUMS, vocabulary=50)) == []
