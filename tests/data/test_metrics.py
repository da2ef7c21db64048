"""Each metric against scikit-learn, over a split that its batches do not divide."""

import functools
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import bench
from bench.data.metrics import OF_AMOUNTS, OF_LABELS, f1_of
from bench.training.data import score_split
from tests.support import CURVED, SETTING, TOY, trainer_for

RANDOM = np.random.default_rng(0)


def scored(metric, predictions, targets, weights):
    """With the predictions as the input."""
    score = functools.partial(score_split, replace(TOY, metric=metric), lambda x: x, (), batch_size=16)
    return metric.value(jax.jit(score)(bench.Batch(predictions, targets, weights)))


def of_labels(name, logits, y):
    said, chances, is_binary = logits.argmax(-1), softmax(logits, axis=-1), logits.shape[1] == 2
    return {
        "accuracy": lambda: sk.accuracy_score(y, said),
        "auc": lambda: sk.roc_auc_score(y, logits @ [-1, 1] if is_binary else chances, multi_class="ovr"),
        "f1": lambda: sk.f1_score(y, said, average="binary" if is_binary else "macro"),
        "balanced_accuracy": lambda: sk.balanced_accuracy_score(y, said),
        "log_loss": lambda: sk.log_loss(y, chances),
    }[name]()


@pytest.mark.parametrize("name", OF_LABELS)
@pytest.mark.parametrize(("classes", "shape"), [(2, (101,)), (4, (37, 3))])
def test_a_metric_of_labels(name, classes, shape):
    y = np.minimum(RANDOM.geometric(0.6, shape) - 1, classes - 1)
    logits = RANDOM.normal(size=(*shape, classes)) + np.eye(classes)[y]
    logits = np.float32(logits.round() if classes == 2 else logits)  # with ties
    kept = RANDOM.random(shape) < 0.9
    expected = of_labels(name, logits[kept].astype(float), y[kept])
    metric = f1_of(1) if (name, classes) == ("f1", 2) else OF_LABELS[name]
    assert scored(metric, logits, y, np.float32(kept)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("mse", sk.mean_squared_error),
        ("mae", sk.mean_absolute_error),
        ("rmse", sk.root_mean_squared_error),
        ("r2", sk.r2_score),
    ],
)
@pytest.mark.parametrize("shape", [(101, 1), (37, 4, 2)])
def test_a_metric_of_amounts_far_from_zero(name, theirs, shape):
    y = np.float32(10_000 + RANDOM.normal(size=shape))
    predictions = np.float32(y + 0.5 * RANDOM.normal(size=shape))
    columns = shape[-1] if name == "rmse" else y[0].size  # an output's RMSE is over all its steps
    expected = theirs(*(part.reshape(-1, columns).astype(float) for part in (y, predictions)))
    assert scored(OF_AMOUNTS[name], predictions, y, np.ones(len(y))) == pytest.approx(expected, rel=1e-5)


def quantile_error(level):
    def error(predictions, targets):
        return np.quantile(abs(predictions - targets), level)

    return replace(TOY, metric=bench.Metric.from_function(error, higher_is_better=False))


def test_a_function_scores_lanes_and_curves_and_an_edit_to_it_is_not_taken_from_the_store():
    for level in (0.5, 0.9):
        with trainer_for(CURVED, quantile_error(level), keep_results=True, epochs=1, n_val=50) as trainer:
            ((lane,), (wild,)) = trainer.train([SETTING, {**SETTING, "lr": 1e30}], [0], curve=True)
            score, diverged = trainer.score([lane, wild], "validation")
            x, y, _ = trainer.data.examples(0, "validation")
            predictor = trainer.programs(SETTING).job.predictor(trainer.lane(SETTING, 0))
        expected = np.quantile(abs(jax.jit(predictor.predict)(lane.weights, x) - y), level)
        assert [score, lane.validation[8]] == pytest.approx([expected] * 2, rel=1e-4)
        assert not np.isfinite(diverged)


def test_an_edit_to_a_tolerance_that_noise_never_meets_is_not_taken_from_the_store():
    def validated(tolerance):
        def hits(predictions, targets):
            return np.mean(abs(predictions - targets) < tolerance)

        track = replace(TOY, metric=bench.Metric.from_function(hits, higher_is_better=True))
        with trainer_for(CURVED, track, keep_results=True, epochs=1, n_val=50) as trainer:
            (lanes,) = trainer.train([SETTING], [0], curve=True)
            stale = [replace(lanes[0], validation={8: -1.0})]
            assert trainer.score(stale, "validation") == [lanes[0].validation[8]]
            return trainer.data.digest(0, "validation")

    assert validated(1e-3) != validated(2e-3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda predictions, targets: predictions - targets, "must return one real number"),
        (lambda predictions, targets: predictions[:, 1], r"given predictions \(128, 1\).*IndexError"),
        (sk.r2_score, "takes the targets first"),
        ("auc", "Expected a function"),
    ],
)
def test_a_faulty_function_is_refused_before_training(function, message):
    with pytest.raises(bench.InputError, match=message):
        metric = bench.Metric.from_function(function, higher_is_better=True)
        with trainer_for(CURVED, replace(TOY, metric=metric)):
            pass
