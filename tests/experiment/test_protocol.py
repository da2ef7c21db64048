"""Whole experiments on a toy track."""

import functools
from dataclasses import replace
from operator import attrgetter

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import bench
from bench.data.metrics import mean_of, squared_error
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.tuning.space import space_for
from tests.support import CURVED, LINEAR, SETTING, SHORT, TOY, a_win, codes, curved, layer, run, trainer_for


def audited_faults(report, folder):
    return [w for w in bench.audit(report.save(folder)).to_dict()["warnings"] if w["code"] == "inconsistent"]


def test_a_real_gain_with_its_mechanism_has_worked(tmp_path):
    content = a_win().to_dict()
    assert (content["practical_verdict"], content["system_verdict"]) == ("helps", "worked")
    assert content["comparison"]["p_value"] == 2 / 256
    assert content["comparison"]["p_holm"] == 4 / 256
    assert content["ablation"]["earned"] is True
    (check,) = content["mechanism_signature"]["checks"]
    assert max(check["per_seed"]) <= 1 < min(check["baseline_per_seed"])
    assert (check["confirmed"], check["distinguishes"]) == (True, True)
    assert not audited_faults(a_win(), tmp_path)


def test_the_report_follows_from_its_trials_and_scores():
    content = a_win().to_dict()
    for arm in (content["baseline"], content["idea"], content["ablation"]):
        assert len(arm["sweep"]) == SHORT["trials"]
        assert {trial["split"] for trial in arm["sweep"] + arm["run_off"]} == {"validation"}
        assert not {seed for trial in arm["sweep"] for seed in trial["seeds"]} & set(range(8))
        best_first = [trial["cfg"] for trial in sorted(arm["sweep"], key=lambda trial: trial["mean"])]
        runner_up = next(cfg for cfg in best_first if cfg["lr"] != best_first[0]["lr"])
        assert [trial["cfg"] for trial in arm["run_off"]] == [best_first[0], runner_up]
        assert arm["best_cfg"] == min(arm["run_off"], key=lambda trial: trial["mean"])["cfg"]
        assert arm["std"] == pytest.approx(np.std(arm["per_seed"]))
        assert arm["params"] == 3 * 8 + 9
    differences = np.subtract(content["idea"]["per_seed"], content["baseline"]["per_seed"])
    exact = stats.permutation_test([differences], np.mean, permutation_type="samples")
    assert content["comparison"]["p_value"] == pytest.approx(exact.pvalue)
    assert content["timing"]["steps"] + content["timing"]["reused_steps"] == 3 * (10 * 2 + 2 * 8) * 12 * 8


def test_other_test_data_cannot_change_what_is_chosen():
    def reversed_on_test(key, split, count):
        batch = curved(key, split, count)
        # Here the least trained model does best, so choosing on test data would pick another rate.
        return batch._replace(y=-batch.y) if split == "test" else batch

    usual, changed = a_win().to_dict(), run(track=replace(TOY, generate=reversed_on_test)).to_dict()
    for arm in ("baseline", "idea"):
        assert changed[arm]["per_seed"] != usual[arm]["per_seed"]
        for key in ("sweep", "run_off", "best_cfg"):
            assert changed[arm][key] == usual[arm][key]
    v1 = [
        run(track=replace(TOY, generate=data), protocol="v1", sweep="default").to_dict()
        for data in (curved, reversed_on_test)
    ]
    assert [content["idea"]["best_cfg"]["lr"] for content in v1] == [0.01, 0.001]


def test_v1_replays_its_flaws_and_says_so():
    content = run(protocol="v1", sweep="default").to_dict()
    baseline, idea = content["baseline"], content["idea"]
    assert [trial["cfg"]["lr"] for trial in baseline["sweep"]] == [0.001, 0.003, 0.01]
    assert min(trial["mean"] for trial in baseline["sweep"]) == pytest.approx(
        np.mean(baseline["per_seed"][:4])
    )
    assert min(trial["mean"] for trial in idea["sweep"]) == pytest.approx(idea["mean"])
    assert {"selection_on_test", "grid_edge"} <= codes(content)
    assert content["doubts"] == []


def test_negated_scores_with_the_direction_flipped_give_the_same_verdict():
    negated = mean_of("-MSE", lambda *pair: -squared_error(*pair), higher_is_better=True)
    usual, flipped = a_win().to_dict(), run(track=replace(TOY, metric=negated)).to_dict()
    assert flipped["idea"]["best_cfg"] == usual["idea"]["best_cfg"]
    assert flipped["idea"]["mean"] == pytest.approx(-usual["idea"]["mean"])
    for key in ("p_value", "verdict", "idea_wins"):
        assert flipped["comparison"][key] == usual["comparison"][key]
    assert codes(flipped) == codes(usual)


def test_the_baseline_as_the_idea_is_a_tie_and_neutral_within_a_margin():
    content = run(LINEAR, margin=0.05).to_dict()
    assert content["comparison"]["per_seed_diffs"] == [0] * 8
    assert content["comparison"]["p_value"] == 1
    assert (content["practical_verdict"], content["system_verdict"]) == ("neutral", "failed")


def test_five_seeds_are_never_significant_and_each_keeps_its_score():
    content = run(seeds=[7, 0, 3, 1, 2], protocol={**SHORT, "finalists": 1}).to_dict()
    assert content["comparison"]["idea_wins"] == 5
    assert content["practical_verdict"] == "inconclusive"
    assert "below 6 pairs" in next(w["message"] for w in content["warnings"] if w["code"] == "underpowered")
    first = content["idea"]["run_off"][0]["per_seed"]
    assert first == [a_win().to_dict()["idea"]["run_off"][0]["per_seed"][seed] for seed in (7, 0, 3, 1, 2)]


def test_seeds_auto_stops_at_a_clear_result_and_goes_on_without_one(tmp_path):
    clear, tied = run(seeds="auto"), run(LINEAR, seeds="auto")
    assert [(r.to_dict()["n_seeds"], r.to_dict()["comparison"]["alpha"]) for r in (clear, tied)] == [
        (8, 0.008),
        (32, 0.025),
    ]
    assert tied.to_dict()["baseline"]["per_seed"][:8] == clear.to_dict()["baseline"]["per_seed"]
    assert not audited_faults(tied, tmp_path)


def test_a_smoke_run_cannot_have_worked():
    content = run(protocol={"name": "quick", "epochs": 12}, sweep={"lr": [0.01, 0.03, 0.1, 0.3]}).to_dict()
    assert (content["practical_verdict"], content["system_verdict"]) == ("helps", "partial")
    assert "smoke_run" in codes(content, "doubts")


def test_an_ablation_that_does_as_well_is_a_doubt():
    content = run(replace(CURVED, signatures=[], ablation={"gain": 1.001}), ablate=True).to_dict()
    assert content["ablation"]["earned"] is False
    assert (codes(content, "doubts"), content["system_verdict"]) == ({"mechanism_not_needed"}, "partial")


def test_an_idea_without_a_model_trains_the_baseline_s_from_its_weights():
    same = bench.Idea(optimizer=lambda lr, weight_decay=0.0: optax.adamw(lr, weight_decay=weight_decay))
    assert run(same).to_dict()["comparison"]["per_seed_diffs"] == [0] * 8


def test_signatures_may_use_numpy_and_need_not_fit_the_baseline():
    def with_layer(width=8):
        inner = layer(width)
        return bench.Model(
            lambda *a: {"own": inner.init(*a)}, lambda params, x: inner.apply(params["own"], x)
        )

    signatures = [
        bench.Signature("numpy", lambda probe: float(np.linalg.matrix_rank(probe.params["own"])), low=3),
        bench.Signature(
            "falls", lambda probe: jnp.diff(probe.diagnostics["update_norm"][jnp.array([10, -1])]), high=0
        ),
        bench.Signature("breaks late", lambda probe: [][int(probe.inputs.sum() * 0)], high=0),
    ]
    idea = bench.Idea(with_layer, signatures=signatures, identities=lambda: {"sum": 2, "involution": False})
    content = run(idea).to_dict()
    rank, falls, broken = content["mechanism_signature"]["checks"]
    assert (rank["per_seed"], rank["baseline_per_seed"], rank["distinguishes"]) == ([3] * 8, None, None)
    assert (falls["confirmed"], falls["distinguishes"]) == (True, False)
    assert (broken["confirmed"], broken["note"]) == (
        False,
        "not measured: IndexError: list index out of range",
    )
    assert content["math_check"] == {"sum": 2, "involution": False}
    assert "identity_failed" in codes(content)
    assert content["system_verdict"] == "partial"


@pytest.mark.parametrize(
    ("change", "part"),
    [
        *(
            ({"protocol": {size: 3}}, "backend.budget")
            for size in ("epochs", "batch_size", "n_train", "n_val", "n_test")
        ),
        ({"protocol": {"epoch_share": 0.5}}, "backend.budget"),
        ({"protocol": "v1"}, "backend.sweep"),
        ({"sweep": "quasi_random"}, "backend.sweep"),
        ({"seeds": 3}, "seeds"),
    ],
)
def test_each_size_changes_the_plan(change, part):
    plan = functools.partial(make_plan, CURVED, TOY, baseline=LINEAR)
    assert attrgetter(part)(plan(**change)) != attrgetter(part)(plan())


@functools.cache
def final_losses(**change):
    protocol = bench.Protocol(**change)
    with trainer_for(CURVED, protocol=protocol) as trainer:
        return [each.diagnostics[-1, 0] for each in trainer.train([SETTING], protocol.seeds_for_target)[0]]


@pytest.mark.parametrize("change", [{"warmup": 0.5}, {"decay": False}, {"clip": None}, {"tuning_seeds": 1}])
def test_each_part_of_the_recipe_changes_the_scores(change):
    assert final_losses(**change) != final_losses()


def test_the_user_s_rates_beat_an_arm_s_own():
    idea = replace(CURVED, grid={"lr": [0.1, 0.2]})
    plans = [make_plan(idea, TOY, baseline=LINEAR, sweep=sweep) for sweep in ("default", {"lr": [0.5]})]
    assert [space_for(plan.idea, plan.backend.sweep).rates for plan in plans] == [(0.1, 0.2), (0.5,)]


def test_the_chosen_setting_has_a_validation_curve_that_ends_at_its_score():
    with trainer_for(CURVED) as trainer:
        (plain,), (traced,) = (trainer.train([SETTING], [0, 1], curve=curve) for curve in (False, True))
        final = trainer.score(plain, "validation")
    assert list(traced[0].validation) == list(range(12, 97, 12))
    assert [lane.validation[96] for lane in traced] == final
    assert traced[0].validation[12] > final[0]
