"""A win counts only once the recipe, the cost and an empty signature have been ruled out as its cause."""

import contextlib
import functools
import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import bench
from bench.experiment.arm import Arm
from bench.experiment.backends.jax.arm import prepare_arm
from bench.experiment.backends.jax.context import context_for
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.controls.idle_hooks import require_hooks_act
from bench.experiment.controls.recipes import changes_of, recipe_control, recipe_of
from bench.experiment.progress import ProgressLog
from bench.experiment.tuning.tuner import Choice
from bench.report.report import record_of
from bench.workflows.board import records
from bench.workflows.board.layout import board_of
from bench.workflows.confirm.selection import decide
from tests.support import BOUNDED, CURVED, LINEAR, TOY, a_win, codes, layer, run


def with_a_spare_weight(width=8):
    inner = layer(width)
    return bench.Model(lambda key, x: (inner.init(key, x), jnp.ones(())), lambda p, x: inner.apply(p[0], x))


def stalled(steps):
    return optax.linear_schedule(1.0, 0.0, 3)


# The baseline fails this signature, so only the recipe's control stands between the idea and `worked`.
ARRAYS = bench.Signature("arrays", lambda probe: len(jax.tree.leaves(probe.params)), low=2)
INERT = bench.Idea(with_a_spare_weight, name="inert", signatures=[ARRAYS])
PLAIN = bench.Idea(layer, name="plain")


@functools.cache
def confounded():
    return run(INERT, baseline=replace(PLAIN, schedule=stalled))


@pytest.mark.slow
def test_a_win_over_a_worse_schedule_is_confounded_and_every_format_says_what_earned_it(tmp_path):
    report = confounded()
    content = report.to_dict()
    assert content["changes"] == ["model", "schedule"]
    assert content["controls"]["recipe"]["per_seed"] == pytest.approx(content["idea"]["per_seed"], rel=1e-3)
    assert (report.practical_verdict, report.system_verdict) == ("helps", "partial")
    assert codes(content, "doubts") == {"confounded"}
    assert "The schedule earned the win" in content["doubts"][0]["message"]
    assert "but the win is in doubt" in str(report).partition("Track toy")[0]
    saved = [
        path.read_text() for path in report.save(tmp_path).iterdir() if path.suffix not in (".npz", ".log")
    ]
    assert all("stalled" in text for text in [str(report), report.to_table("latex"), *saved])


def test_a_run_its_audit_its_confirmation_and_the_board_agree(tmp_path):
    for name, report, system, outcome in [
        ("a", a_win(), "worked", "confirmed"),
        ("b", confounded(), "partial", "doubted"),
    ]:
        audit = bench.audit(report.save(tmp_path / name / "run"))
        (cell,) = json.loads(records.as_json(board_of(tmp_path / name)))["cells"]
        assert {report.system_verdict, audit.system_verdict_today} == {system}
        assert (cell["verdict"], cell["doubts"]) == ("helps", " ".join(codes(report.to_dict(), "doubts")))
        assert codes(audit.to_dict()) == codes(report.to_dict())
        assert decide([record_of(report)])[0].outcome == outcome


def test_a_stored_verdict_stays_and_the_audit_adds_today_s_doubts(tmp_path):
    content = a_win().to_dict()
    for check in content["mechanism_signature"]["checks"]:
        check.update(baseline_per_seed=None, controls_per_seed={}, distinguishes=None)
    (path := tmp_path / "bench_report.json").write_text(json.dumps(content))
    audit = bench.audit(path).to_dict()
    assert bench.load(path).system_verdict == audit["system_verdict"] == "worked"
    assert (audit["system_verdict_today"], codes(audit, "doubts")) == ("partial", {"signature_not_specific"})


@pytest.mark.slow
def test_a_better_model_that_also_brings_an_optimiser_has_worked():
    content = run(replace(CURVED, optimizer=optax.adabelief)).to_dict()
    assert content["controls"]["recipe"]["recipe"]["optimizer"] == content["idea"]["recipe"]["optimizer"]
    assert "adabelief" in content["idea"]["recipe"]["optimizer"]
    assert (content["system_verdict"], content["doubts"]) == ("worked", [])


def test_a_named_hook_is_described_by_what_it_takes_from_optax_alone():
    def checked(lr):
        assert callable(lr) or jnp.isfinite(lr)
        return optax.contrib.muon(lr)

    plan = make_plan(replace(CURVED, optimizer=checked), TOY, baseline=LINEAR)
    assert recipe_of(plan, plan.idea, {}).optimizer == "checked (optax.contrib.muon)"


def test_a_recipe_that_cannot_run_on_the_baseline_leaves_the_win_in_doubt():
    def decay_the_spare(params, key):
        weights, spare = params if isinstance(params, tuple) else params["only the idea has this"]
        return weights, 0.9 * spare

    content = run(replace(INERT, after_step=decay_the_spare), baseline=LINEAR).to_dict()
    (doubt,) = content["doubts"]
    assert (doubt["code"], list(content["controls"])) == ("confounded", ["not_run"])
    assert content["controls"]["not_run"]["recipe"] in doubt["message"]


def spare_of(params):
    return jax.tree.leaves(params)[1:]


@pytest.mark.parametrize(
    ("hooks", "is_control"),
    [
        (
            {"aux_loss": lambda params, sown, size=0.1: size * sum(spare_of(params)), "traced": ["size"]},
            False,
        ),
        ({"after_step": lambda params, step: jax.tree.map(lambda p: p if p.ndim else p / 2, params)}, False),
        ({"aux_loss": lambda params, sown: optax.tree.norm(params)}, True),
        ({"after_step": lambda params, step: params}, True),  # which explains nothing of the idea either
    ],
)
def test_a_hook_that_acts_on_the_idea_alone_makes_no_control(hooks, is_control):
    plan = make_plan(replace(INERT, **hooks), TOY, baseline=PLAIN)
    with context_for(plan, ProgressLog(False)) as context:
        control, idea = (prepare_arm(context, "idea", arm) for arm in (recipe_control(plan), plan.idea))
        with contextlib.nullcontext() if is_control else pytest.raises(bench.InputError, match="nothing to"):
            require_hooks_act(context, control, Arm(idea, Choice(shared=idea.space.start)))


def test_a_win_whose_penalty_the_baseline_never_feels_stays_in_doubt():
    idea = replace(INERT, aux_loss=lambda params, sown: sum(leaf**2 for leaf in spare_of(params)))
    (doubt,) = run(idea).to_dict()["doubts"]
    assert (doubt["code"], "aux_loss finds nothing to act on" in doubt["message"]) == ("confounded", True)


def test_an_idle_penalty_that_comes_with_a_better_schedule_is_confounded_too():
    idea = bench.Idea(layer, name="penalised", aux_loss=lambda params, sown: 0.0)
    content = run(idea, baseline=replace(PLAIN, schedule=stalled)).to_dict()
    assert content["controls"]["recipe"]["recipe"]["aux_loss"] is None
    assert "The schedule earned the win, and not the aux_loss" in content["doubts"][0]["message"]


def spelt_twice():
    return lambda lr: optax.sgd(lr, 0.9)


@pytest.mark.parametrize(
    ("idea", "baseline", "expected"),
    [
        (CURVED, LINEAR, ["model"]),
        (bench.Idea(optimizer=optax.lion), PLAIN, ["optimizer"]),
        (CURVED, replace(LINEAR, optimizer=optax.sgd), ["model", "optimizer"]),
        (replace(CURVED, optimizer=spelt_twice()), replace(LINEAR, optimizer=spelt_twice()), ["model"]),
        (replace(CURVED, grid={"weight_decay": [0.0, 3.0]}), LINEAR, ["model", "optimizer"]),
        (replace(CURVED, aux_loss=lambda params, sown: 0.0), LINEAR, ["model", "aux_loss"]),
        (replace(PLAIN, fixed={"gain": 2.0}), PLAIN, ["model"]),
    ],
)
def test_what_the_idea_changes_is_found_whichever_arm_brings_it(idea, baseline, expected):
    assert changes_of(make_plan(idea, TOY, baseline=baseline)) == expected


def test_two_arms_never_share_a_name():
    plan = make_plan(replace(PLAIN, fixed={"gain": 2.0}), TOY, baseline=PLAIN)
    assert (plan.baseline.name, plan.idea.name) == ("plain", "plain (idea)")


def test_a_win_gets_its_ablation_unasked_unless_that_is_refused():
    assert run().to_dict()["ablation"]["per_seed"] == a_win().to_dict()["ablation"]["per_seed"]
    assert run(replace(CURVED, fixed={"gain": 2.0}), ablate=False).to_dict()["ablation"] is None


def test_an_idea_that_does_not_win_trains_no_control():
    loser = replace(LINEAR, schedule=stalled, ablation={"gain": 0.5})
    content = run(loser, baseline=PLAIN).to_dict()
    assert content["practical_verdict"] == "harms"
    assert (content["controls"], content["ablation"], content["matched"]) == ({}, None, {})


def test_a_signature_that_no_control_can_fail_earns_nothing_and_the_verdict_says_what_to_add():
    def sowing(width=8):
        def apply(params, x, sow):
            sow("y", y := layer(width).apply(params, x))
            return y

        return bench.Model(layer(width).init, apply)

    content = run(bench.Idea(sowing, signatures=[bench.signatures.recorded("y", low=-1, high=1)])).to_dict()
    assert (content["mechanism_signature"]["confirmed"], content["system_verdict"]) == (True, "partial")
    assert codes(content, "doubts") == {"no_ablation"}
    assert "ablation=" in content["doubts"][0]["message"]


@pytest.mark.slow
def test_a_constant_that_beats_an_overfitted_baseline_on_noise_has_not_learnt():
    noise = np.random.default_rng(0).normal(size=(120, 1, 31))
    track = bench.Track.from_arrays(noise[..., 1:], noise[:, 0, 0], holdout=0.3)
    track = replace(track, budget=replace(track.budget, epochs=30))
    constant = bench.Idea(lambda: layer(gain=0.0), name="constant", signatures=[BOUNDED], fixed={"lr": 0.02})
    report = run(constant, track, baseline=replace(LINEAR, fixed={"lr": 0.02}))
    assert (report.practical_verdict, report.system_verdict) == ("helps", "partial")
    assert codes(report.to_dict(), "doubts") == {"no_learning", "not_tuned"}
    assert decide([record_of(report)])[0].outcome == "doubted"
