"""Ideas that would fool a careless bench."""

import functools
import json
import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import pytest

import bench
from bench.core.identities import is_broken
from bench.core.record import json_safe
from bench.core.track import Batch
from bench.data.heads import linear_head
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.checks.mechanism import judged
from bench.experiment.steps import execute
from bench.stats.pairing import pair_scores
from bench.stats.sequential import Dropping
from bench.training.trainer import Trainer
from tests.support import CURVED, LINEAR, TOY, codes, layer, run

NARROW = bench.Idea(functools.partial(layer, width=2), name="narrow")
WIDE = replace(CURVED, name="wide", fixed={"width": 16})


def every_position(key, split, count):
    x = jax.random.normal(key, (count, 6, 2))
    return Batch(x, x.cumsum(1)[..., :1], jnp.ones((count, 6)))


CAUSAL = replace(
    TOY,
    generate=every_position,
    head=linear_head(1, every_position=True),
    references={"zero": lambda train, validation: lambda x: 0 * x[..., :1]},
    every_position=True,
)


def mixing(mix):
    def apply(params, x):
        return x + params * mix(x)

    # The gate starts closed, so at first nothing of the mixer shows.
    return bench.Idea(lambda: bench.Model(lambda key, x: jnp.zeros(2), apply), name="mixer")


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(Trainer, "train", lambda *given, **options: pytest.fail("training began"))


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x.mean(0),
        lambda x: jnp.roll(x, -1, 0).at[-1].set(0),
        lambda x: jax.lax.stop_gradient(x[-1] > 0),
    ],
    ids=["mean over time", "one step ahead", "through a threshold"],
)
def test_reading_the_future_is_found_before_any_training(mix, no_training, tmp_path):
    report = run(mixing(mix), CAUSAL)
    content = report.to_dict()
    assert (content["comparison"]["verdict"], report.practical_verdict, report.system_verdict) == (
        "invalid",
        "invalid",
        "failed",
    )
    assert codes(content) == {"causal_leak"}
    assert "mixer reads the future" in str(bench.load(report.save(tmp_path)))
    assert bench.audit(tmp_path).practical_verdict == "invalid"


def test_no_idea_is_dropped_for_trailing_a_baseline_that_reads_the_future(monkeypatch):
    monkeypatch.setattr(Trainer, "train_lanes", lambda *given, **options: pytest.fail("training began"))
    plan = make_plan(LINEAR, CAUSAL, baseline=mixing(lambda x: x.mean(0)), protocol="fast")
    assert execute(replace(plan, dropping=Dropping()), progress=False).practical_verdict == "invalid"


@pytest.mark.slow
def test_a_causal_mixer_competes_and_so_does_any_where_only_the_end_is_scored():
    assert run(mixing(lambda x: x.cumsum(0) - x), CAUSAL).practical_verdict == "helps"
    assert run(mixing(lambda x: x.mean(0)), match="none").practical_verdict != "invalid"


@pytest.mark.slow
def test_a_leak_that_tuning_switches_on_is_found_too():
    def build(ahead=0):
        return bench.Model(lambda key, x: jnp.zeros(1), lambda params, x: jnp.roll(x, -ahead, 0) + params)

    def next_value(key, split, count):
        x, _, weights = every_position(key, split, count)
        return Batch(x, jnp.roll(x, -1, 1)[..., :1], weights)

    idea = bench.Idea(build, grid={"ahead": [0, 1]})
    report = run(idea, replace(CAUSAL, generate=next_value), protocol={"trials": 16, "tuning_seeds": 1})
    assert report.practical_verdict == "invalid"


@pytest.mark.slow
def test_the_baseline_made_wider_does_not_survive_matching(tmp_path):
    report = run(WIDE, baseline=NARROW)
    content = report.to_dict()
    assert content["comparison"]["verdict"] == "idea better (significant)"
    for measure in ("params", "flops"):
        assert content["matched"][measure][measure] == content["idea"][measure]
        assert content["matched"][measure]["comparison"]["p_value"] == 1
    assert {"cost_mismatch", "signature_not_specific"} <= codes(content, "doubts")
    assert report.system_verdict == "partial"
    assert "inconsistent" not in codes(bench.audit(report.save(tmp_path)).to_dict())


@pytest.mark.slow
def test_a_dearer_idea_that_beats_the_matched_baseline_has_worked():
    content = run(WIDE).to_dict()
    assert content["matched"]["params"]["best_cfg"]["width"] == 16
    assert ("cost_mismatch" in codes(content), content["system_verdict"]) == (False, "worked")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"baseline": bench.Idea(lambda: layer(squash=False))}, "has no `width`"),
        ({"baseline": bench.Idea(lambda width=8: layer(squash=False))}, "the nearest width"),
        ({"match": "none"}, "No baseline of the idea's cost"),
    ],
)
def test_cost_that_is_not_matched_is_a_doubt(options, reason):
    content = run(WIDE, **options).to_dict()
    assert content["matched"] == {}
    assert reason in next(doubt["message"] for doubt in content["doubts"] if doubt["code"] == "cost_mismatch")
    assert content["system_verdict"] == "partial"


@pytest.mark.slow
def test_a_dearer_baseline_that_wins_is_shrunk():
    content = run(NARROW, baseline=WIDE).to_dict()
    assert content["practical_verdict"] == "harms"
    assert content["matched"]["params"]["best_cfg"]["width"] == 2
    assert "cost_mismatch" in codes(content)


@pytest.mark.slow
def test_matching_on_request_happens_whatever_the_result(monkeypatch):
    monkeypatch.setattr(
        Trainer, "step_seconds", lambda self, setting, seeds: self.programs(setting).parameters
    )
    content = run(replace(LINEAR, name="linear too", fixed={"width": 16}), match="all").to_dict()
    widths = {measure: arm["best_cfg"]["width"] for measure, arm in content["matched"].items()}
    assert widths == {"params": 16, "flops": 16, "time": 16}


@pytest.mark.parametrize("broken", [math.nan, math.inf, -math.inf])
def test_a_diverged_seed_gets_the_worse_of_the_worst_score_and_the_trivial_one(broken):
    pairing = pair_scores(
        [1.0, broken, 5.0, 1.0], [broken, 2.0, 2.0, broken], False, trivial=[3.0, 9.0, 3.0, 7.0]
    )
    assert (pairing.control, pairing.idea, pairing.comparison.imputed) == ([1, 9, 5, 1], [5, 2, 2, 7], True)


def failing(threshold):
    """Gives NaN on the seeds whose first weight, which training cannot move, is above the threshold."""

    def build(width=8):
        inner = layer(width)

        def apply(params, x):
            return inner.apply(params[0], x) * jnp.where(params[1] > threshold, jnp.nan, 1)

        return bench.Model(lambda key, x: (inner.init(key, x), jax.random.normal(key)), apply)

    return bench.Idea(build, name="failing", fixed={"weight_decay": 0.0})


@pytest.mark.slow
def test_diverged_seeds_stay_in_the_pairing_and_the_json_stays_strict(tmp_path):
    report = run(failing(0.3))
    content = json.loads(
        (report.save(tmp_path) / "bench_report.json").read_text(), parse_constant=pytest.fail
    )
    assert 0 < len(content["idea"]["diverged"]) < 8 == content["comparison"]["n_pairs"]
    assert all(
        content["idea"]["per_seed"][seed] >= max(content["baseline"]["per_seed"])
        for seed in content["idea"]["diverged"]
    )
    assert content["comparison"]["imputed"] is True
    assert "diverged" in codes(content)
    assert "imputed" in str(report)


def test_a_baseline_that_never_trains_gives_no_win():
    content = run(baseline=failing(-math.inf)).to_dict()
    assert content["baseline"]["diverged"] == list(range(8))
    assert content["comparison"]["idea_wins"] == 8
    assert (content["practical_verdict"], content["comparison"]["system_worked"]) == ("inconclusive", False)
    assert "diverged on every seed" in content["warnings"][0]["message"]


def test_a_baseline_held_to_one_rate_is_tuned_as_a_control_and_a_better_reference_is_named():
    def oracle(train, validation):
        return lambda x: jnp.sin(2 * x[:, -1, :1]) + x[:, -1, 1:] ** 2

    track = replace(TOY, references={**TOY.references, "oracle": oracle})
    content = run(track=track, baseline=replace(LINEAR, fixed={"lr": 1e-4})).to_dict()
    assert content["controls"]["recipe"]["best_cfg"]["lr"] > 1e-3
    assert content["controls"]["recipe"]["mean"] < content["baseline"]["mean"]
    assert "grid_edge" not in codes(content)  # the user chose that rate
    assert content["references"]["oracle"] == pytest.approx(0, abs=1e-10)
    assert "beaten_by_reference" in codes(content)


def refuses_width_3(width=8):
    if width == 3:
        raise ValueError("three is too odd")
    return layer(width)


@pytest.mark.parametrize(
    ("idea", "message"),
    [
        (
            bench.Idea(refuses_width_3, grid={"width": [3, 8]}),
            r"(?s)three is too odd.*test_guards.py:\d+: raise",
        ),
        (
            bench.Idea(lambda: bench.Model(lambda key, x: {}, lambda params, x: x[1:])),
            r"returned the shape \(2, 2\)",
        ),
        (bench.Idea(lambda width: layer(width)), "no value for width"),
        (replace(CURVED, signatures=[bench.signatures.log_det()]), "bench.recurrent"),
        (replace(CURVED, signatures=[bench.signatures.unit_norm("keys")]), "no intermediate named 'keys'"),
        (layer, r"bench.Idea\(\.\.\.\)"),
    ],
)
def test_a_faulty_idea_is_refused_before_any_training(idea, message, no_training):
    with pytest.raises(bench.InputError, match=message):
        run(idea)


@pytest.mark.slow
def test_a_leak_is_found_in_a_model_with_a_narrow_domain_on_a_track_that_does_not_declare_itself(no_training):
    def positive(key, split, count):
        x, y, weights = every_position(key, split, count)
        return Batch(jnp.exp(x), y, weights)

    cheat = bench.Idea(
        lambda: bench.Model(lambda key, x: jnp.zeros(1), lambda p, x: jnp.roll(jnp.log(x), -1, 0))
    )
    assert run(cheat, replace(CAUSAL, generate=positive, every_position=None)).practical_verdict == "invalid"
    assert (TOY.needs_causality, replace(CAUSAL, every_position=False).needs_causality) == (False, False)


@pytest.mark.parametrize(
    ("baseline", "distinguishes"), [([math.nan, 0.5], False), ([math.nan, 2.0], True), ([math.nan], None)]
)
def test_a_diverged_baseline_seed_is_no_evidence_that_a_signature_is_specific(baseline, distinguishes):
    assert judged(CURVED.signatures[0], [0.5], baseline).distinguishes is distinguishes


@pytest.mark.parametrize(
    ("value", "broken"),
    [(jnp.array([[True, False]]), True), (math.nan, True), ([0, 0.0], False), (True, False)],
)
def test_an_identity_is_broken_by_anything_false_or_not_finite(value, broken):
    assert is_broken(json_safe(value)) is broken
