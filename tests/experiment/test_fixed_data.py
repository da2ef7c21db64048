"""Experiments on fixed data, and the commands that read their reports."""

import functools
import json
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import bench
from bench.cli.main import main
from bench.data.arrays import budget
from bench.experiment.backends.jax import duration
from bench.parts import series_track
from bench.report.report import record_of
from bench.stats.luck import Jackknife
from bench.workflows.board.pairs import Member, _pair
from bench.workflows.compare.runs import compare_runs
from bench.workflows.confirm.selection import decide
from bench.workflows.suite.judging import judge_suite
from tests.data.arrays.support import rows_of
from tests.support import CURVED, LINEAR, RATES, codes

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(160, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * RANDOM.normal(size=160)
PROTOCOL = {"name": "one", "trials": 1, "epochs": 40}


def run(track, idea=CURVED, baseline=LINEAR, **options):
    idea, baseline = (replace(arm, fixed={**arm.fixed, "lr": 0.05}) for arm in (idea, baseline))
    return bench.run(
        idea, track, **{"baseline": baseline, "protocol": PROTOCOL, "progress": False, **options}
    )


def tuned(track, **options):
    """A win is in doubt unless the learning rate was tuned."""
    protocol = PROTOCOL | {"trials": 6}
    options = {"baseline": LINEAR, "protocol": protocol, "sweep": RATES, "progress": False, **options}
    return bench.run(CURVED, track, **options)


@functools.cache
def on_folds():
    return tuned(track := bench.Track.from_arrays(X, Y)), track


@functools.cache
def lucky():
    """A win on every seed, all of it in one block of the test examples."""
    record = record_of(on_folds()[0])
    losses = np.ones((8, 16)) + 1e-3 * RANDOM.normal(size=(8, 16))

    def arm(record, losses):
        rows = (losses.sum(1, keepdims=True) - losses) / 15
        scores = {"per_seed": losses.mean(1).tolist(), "mean": losses.mean()}
        return record.replace(**scores, jackknife=Jackknife(without_block=rows.tolist()))

    return record.replace(
        baseline=arm(record.baseline, losses + 9 * (np.arange(16) == 0)), idea=arm(record.idea, losses)
    )


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["mse", "auc", "f1"])
def test_the_jackknife_is_the_metric_of_each_seed_s_predictor_without_each_block(metric):
    y = Y if metric == "mse" else Y > 1.5
    track = bench.Track.from_arrays(X, y, metric=metric)
    report = on_folds()[0] if metric == "mse" else run(track, seeds=[5])
    score = {
        "mse": lambda y, out: metrics.mean_squared_error(y, out),
        "auc": lambda y, out: metrics.roc_auc_score(y, out[:, 1] - out[:, 0]),
        "f1": lambda y, out: metrics.f1_score(y, out.argmax(1)),
    }[metric]
    content, rows = report.to_dict(), np.array(rows_of(track, 5)[2])
    at, out, blocks = (
        content["protocol"]["seeds"].index(5),
        report.predictor(seed=5)(X[rows]),
        track.blocks(rows),
    )
    assert content["idea"]["per_seed"][at] == pytest.approx(score(y[rows], out), 1e-4)
    expected = [score(y[rows][blocks != b], out[blocks != b]) if b in blocks else np.nan for b in range(16)]
    np.testing.assert_allclose(
        np.array(content["idea"]["jackknife"]["without_block"][at], float), expected, 1e-4
    )


def test_a_real_gain_holds_and_audit_finds_the_same_and_sees_an_edit(tmp_path):
    report, _ = on_folds()
    content = report.to_dict()
    assert (report.system_verdict, content["comparison"]["examples"]["blocks"]) == ("worked", 16)
    assert all(words in " ".join(str(report).split()) for words in ("Limited by", "holds rows of this data"))
    audit = bench.audit(report.save(tmp_path / "run"))
    assert audit.to_dict()["comparison"]["ci95"] == pytest.approx(content["comparison"]["ci95"])
    assert "inconsistent" not in codes(audit.to_dict())
    for row in content["idea"]["jackknife"]["without_block"]:
        row[:8] = [score and 10 * score for score in row[:8]]
    (tmp_path / "edited.json").write_text(json.dumps(content))
    edited = bench.audit(tmp_path / "edited.json")
    assert (edited.practical_verdict, "inconsistent" in codes(edited.to_dict())) == ("inconclusive", True)


def test_luck_with_a_few_examples_wins_in_no_suite_board_or_comparison(tmp_path):
    record = lucky()
    assert np.all(np.less(record.idea.per_seed, record.baseline.per_seed))
    aggregate = judge_suite("s", {"a": record, "b": record}).aggregate
    assert (aggregate.p_value > 0.3, aggregate.p_exact) == (True, None)
    other = record.replace(idea=record.baseline)
    assert _pair(Member("a", record), Member("b", other)).p_value > 0.3
    for name, each in (("a", other), ("b", record)):
        (tmp_path / f"{name}.json").write_text(json.dumps(each.to_dict()))
    compared = compare_runs(str(tmp_path / "a.json"), str(tmp_path / "b.json"), None, None).compared
    assert (compared.practical_verdict, compared.comparison.examples.p_seeds) == ("inconclusive", 2 / 256)


def test_a_board_s_caption_names_the_test_of_fixed_data(tmp_path):
    (tmp_path / "bench_report.json").write_text(json.dumps(lucky().to_dict()))
    assert main(["board", str(tmp_path), "--out", str(tmp_path / "table.tex")]) == 0
    caption = (tmp_path / "table.tex").read_text()
    assert ("test examples" in caption, "exact" in caption) == (True, False)


def test_a_confirmation_corrects_the_examples_luck_for_the_whole_screen():
    record = record_of(on_folds()[0])
    luck = record.comparison.examples.replace(p_examples=0.01)
    modest = record.replace(comparison=record.comparison.replace(examples=luck))
    assert [decide([modest], screened)[0].outcome for screened in (1, 4, 20)] == [
        "confirmed",
        "confirmed",
        "doubted",
    ]


@pytest.mark.slow
def test_a_sample_at_the_bound_is_a_doubt_on_any_verdict_and_one_that_is_asked_for_is_none(monkeypatch):
    monkeypatch.setattr(budget, "MOST_POSITIONS", 100)
    track = bench.Track.from_arrays(X, Y)
    bounded = run(track, LINEAR, seeds=2)
    assert (bounded.practical_verdict, codes(bounded.to_dict(), "doubts")) == (
        "inconclusive",
        {"sampled_data"},
    )
    assert "in doubt" in str(bounded).splitlines()[0] + str(bounded).splitlines()[1]
    asked = run(track, LINEAR, seeds=2, protocol=PROTOCOL | {"n_train": 50})
    assert "sampled_data" not in codes(asked.to_dict())
    assert "50 for training" in " ".join(str(asked).split())


def test_a_long_run_says_how_long_and_how_to_shorten_it_and_scores_the_same(monkeypatch, capsys):
    monkeypatch.setattr(duration, "_WORTH_TIMING", 0)
    monkeypatch.setattr(duration, "LONG_SECONDS", 0)
    report, track = on_folds()
    again = tuned(track, progress=None, ablate=False)
    assert "protocol.epochs" in capsys.readouterr().err
    assert again.to_dict()["idea"]["per_seed"] == report.to_dict()["idea"]["per_seed"]


@pytest.mark.slow
def test_a_report_from_before_folds_predicts_on_its_one_split_and_audit_doubts_it(tmp_path):
    report = run(bench.Track.from_arrays(X, Y, folds=1), ablate=False)
    content, path = report.to_dict(), report.save(tmp_path) / "bench_report.json"
    assert content["idea"]["jackknife"]["variance_factor"] == 1 + 24 / 112
    del content["data"]["folds"], content["comparison"]["examples"]
    del content["idea"]["jackknife"], content["baseline"]["jackknife"]
    path.write_text(json.dumps(content))
    predict = bench.load(path).predictor(seed=3, idea=CURVED, track=bench.Track.from_arrays(X, Y))
    np.testing.assert_array_equal(predict(X), report.predictor(seed=3)(X))
    assert "shared_test" in codes(bench.audit(path).to_dict(), "doubts")


def test_a_win_on_the_way_to_a_target_is_doubted_on_one_split():
    report = run(bench.Track.from_arrays(X, Y, folds=1), judge="steps", target=0.7, ablate=False)
    assert report.practical_verdict == "helps"
    assert "shared_test" in codes(report.to_dict(), "doubts")


class Everything(nn.Module):
    """A model with state, for any kind of input."""

    width: int = 4
    squash: bool = True

    @nn.compact
    def __call__(self, x, train: bool, mask=None):
        if isinstance(x, dict) or x.ndim == 3:
            x = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(x)], dtype=jnp.float32)[None]
        steps = self.variable("counts", "steps", jnp.zeros, ())
        steps.value += train and not self.is_initializing()
        hidden = nn.Dense(self.width)(x)
        return jnp.tanh(hidden) if self.squash else hidden


def series(folder, **options):
    u, noise = RANDOM.normal(size=(2, 300))
    np.savez(folder / "series.npz", y=u + np.roll(u, 1) + 0.1 * noise, u=u)
    return series_track(folder / "series.npz", "y", "u", time=None, window=4, **options)


WORDS = pd.DataFrame({"kind": RANDOM.choice(list("abc"), 160), "shade": RANDOM.choice(list("xy"), 160)})
NUMBERS = pd.DataFrame(X, columns=["a", "b"])
KINDS = {
    "numbers": lambda folder: bench.Track.from_arrays(NUMBERS, Y),
    "categories": lambda folder: bench.Track.from_arrays(WORDS, Y > 1),
    "gaps": lambda folder: bench.Track.from_arrays(NUMBERS.mask(NUMBERS > 1).join(WORDS), Y),
    "array": lambda folder: bench.Track.from_arrays(X, Y > 1, metric="auc"),
    "ragged": lambda folder: bench.Track.from_arrays(
        [RANDOM.normal(size=(2 + n % 3, 2)) for n in range(160)], Y
    ),
    "tokens": lambda folder: bench.Track.from_arrays(RANDOM.integers(9, size=(160, 5)), Y > 1, vocabulary=9),
    "image": lambda folder: bench.Track.from_arrays(RANDOM.normal(size=(160, 5, 5, 1)), Y),
    "dict": lambda folder: bench.Track.from_arrays({"a": X, "b": RANDOM.integers(3, size=160)}, Y),
    "forecast": lambda folder: bench.Track.from_arrays(*RANDOM.normal(size=(2, 160, 3, 2)), forecast=True),
    "series": series,
    "free run": functools.partial(series, free_run=True),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [kind if kind == "numbers" else pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS]
)
def test_every_kind_of_data_takes_an_idea_with_a_signature_an_ablation_a_hook_and_state(kind, tmp_path):
    idea = replace(
        CURVED,
        build=Everything,
        after_step=lambda params, step: jax.tree.map(lambda each: 0.999 * each, params),
    )
    track, plain = KINDS[kind](tmp_path), bench.Idea(Everything, name="plain", fixed={"squash": False})
    protocol = PROTOCOL | {"epochs": 1}
    content = run(track, idea, baseline=plain, seeds=2, ablate=True, protocol=protocol).to_dict()
    assert all(
        content[arm]["flops_exact"] and not content[arm]["diverged"]
        for arm in ("baseline", "idea", "ablation")
    )
    assert content["mechanism_signature"]["confirmed"]
    assert content["comparison"]["examples"]["blocks"] >= 2
    assert bench.check(idea, track).passed
