"""The rules that make a win a result, each on the record of a real win with other numbers in it."""

import statistics

import numpy as np
import pytest

from bench.core.verdict import WORSE
from bench.report import summary
from bench.report.provenance import Group
from bench.report.record import Controls, DataRecord
from bench.report.report import record_of
from bench.report.warnings import doubts_among, warnings_of
from bench.stats.gain import gains
from bench.stats.paired import compare_paired
from tests.support import a_race, a_win

JITTER = np.array([0.3, -0.2, 0.1, -0.4, 0.5, 0.0, -0.1, 0.2])


def scored(baseline, idea, trivial, metric="MSE"):
    record, higher = record_of(a_win()), metric in ("accuracy", "AUC", "F1", "R2")

    def arm(old, scores):
        return old.replace(per_seed=list(scores), mean=float(np.mean(scores)), std=float(np.std(scores)))

    return record.replace(
        baseline=arm(record.baseline, baseline),
        idea=arm(record.idea, idea),
        comparison=compare_paired(list(baseline), list(idea), higher_is_better=higher),
        references={"commonest" if higher else "mean": trivial},
        metric=metric,
        metric_direction="higher_is_better" if higher else "lower_is_better",
        ablation=None,
    )


def found(record):
    """For each code, whether it is a doubt."""
    warnings = warnings_of(record)
    return {each.code: each in doubts_among(warnings, record) for each in warnings}


def message(record, code):
    return next(each.message for each in warnings_of(record) if each.code == code)


def around(mean, spread=0.02):
    return mean * (1 + spread * JITTER)


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ((around(0.5), around(0.2), 1.0), {}),
        ((around(1.3), around(0.99), 1.0), {"no_learning": True}),
        (
            (around(0.2), around(0.9), 0.2, "accuracy"),
            {"no_learning": False},
        ),  # the baseline is at chance
        ((around(0.2), around(0.22), 0.2, "accuracy"), {"no_learning": True}),  # luck with 128 examples
        ((around(2.9e-14), around(2.4e-14), 1.0), {"saturated": True}),
        ((around(2.9e-7), around(2.4e-7), 1.0), {}),
        ((around(2.9e-14), around(2.4e-14), 1e-12), {}),  # the unit is small, and not the error
        ((around(0.9995, 1e-4), around(0.9995, -1e-4), 0.5, "accuracy"), {"saturated": False}),
        ((around(0.5), around(0.5) * (1 - 1e-7), 1.0), {"saturated": True}),
        ((1 - around(2.9e-7), 1 - around(2.4e-7), 0.0, "R2"), {}),  # as the same errors are under MSE
        ((1 - around(2.9e-14), 1 - around(2.4e-14), 0.0, "R2"), {"saturated": True}),
    ],
)
def test_a_win_must_be_a_result(figures, expected):
    codes = found(scored(*figures))
    assert {code: codes[code] for code in ("no_learning", "saturated") if code in codes} == expected


def test_luck_follows_the_examples_that_were_scored_and_the_rarest_class():
    def is_luck(idea, **data):
        record = scored(around(0.5), around(idea), 0.5, "AUC")  # on 128 examples
        return found(record.replace(data=DataRecord(**data)))["no_learning"]

    assert is_luck(0.56, examples={"test": 100_000})
    assert not is_luck(0.65)
    assert is_luck(0.65, class_balance=4 * 0.04 * 0.96)  # of 5 positives, an AUC has a deviation of 0.13


def test_an_arm_must_beat_the_best_of_the_references_that_ignore_the_input():
    record = scored(around(0.17), around(0.34), 0.17, "F1")
    assert found(record.replace(references={"majority": 0.17, "guess": 0.33}))["no_learning"] is True
    assert found(record.replace(references={"majority": 0.17, "ridge": 0.33}))["no_learning"] is False


def test_saturation_names_the_setting_that_makes_room():
    assert "protocol.n_train=32" in message(scored(around(3e-14), around(2e-14), 1.0), "saturated")


@pytest.mark.parametrize(
    ("track", "is_named"),
    [({"name": "mqar"}, True), ({"name": "mqar", "size": "hard"}, False), ({"name": "text"}, False)],
)
def test_saturation_names_a_harder_size_where_there_is_one(track, is_named):
    record = scored(around(0.9995, 1e-4), around(0.9995, -1e-4), 0.5, "accuracy")
    config = record.provenance.config.replace(track=Group(**track))
    record = record.replace(provenance=record.provenance.replace(config=config))
    assert ("track.size=hard" in message(record, "saturated")) == is_named


def test_a_seed_that_carries_the_difference_is_named_with_the_median():
    baseline = around(0.02)
    baseline[5] *= 40
    record = scored(baseline, around(0.02) - 0.001, 1.0)
    assert found(record)["dominant_seed"] is False  # the other seven win by themselves
    assert all(fact in message(record, "dominant_seed") for fact in ("Seed 5", "99%"))
    assert "median -1" in message(record, "dominant_seed")
    assert "dominant_seed" not in found(scored(around(0.5), around(0.2), 1.0))


@pytest.mark.parametrize(("role", "is_doubt"), [("idea", True), ("baseline", False)])
def test_flops_that_are_a_lower_bound_undermine_only_the_arm_that_may_hide_cost(role, is_doubt):
    record = record_of(a_win())
    arm = getattr(record, role).replace(flops_exact=False)
    assert found(record.replace(**{role: arm}))["cost_unknown"] is is_doubt
    assert summary.megaflops(arm).startswith("over ")


@pytest.mark.parametrize(
    ("baseline", "ablation", "is_specific"),
    [
        ([2.0] * 8, [2.0] * 8, True),
        ([2.0] * 8, None, False),
        ([0.5] * 8, [2.0] * 8, False),  # what the baseline has too cannot be what won
        (None, [2.0] * 8, True),
        ([0.5] * 8, [0.5] * 8, False),
        (
            [2.0] * 8,
            [0.5] * 7 + [1.01],
            False,
        ),  # a bound at the edge of the noise catches a seed of any model
        ([2.0] * 8, [float("nan")] * 8, False),
    ],
)
def test_a_signature_needs_an_ablation_that_fails_it_and_no_baseline_that_passes(
    baseline, ablation, is_specific
):
    record = record_of(a_win())
    (check,) = record.mechanism_signature.checks
    checks = [check.replace(baseline_per_seed=baseline, controls_per_seed={"ablation": ablation or []})]
    record = record.replace(mechanism_signature=record.mechanism_signature.replace(checks=checks))
    assert found(record).get("signature_not_specific", False) is not is_specific


def test_a_signature_that_size_alone_brings_or_only_a_shrunk_ablation_fails_is_not_specific():
    record = record_of(a_win())
    (check,) = record.mechanism_signature.checks

    def measured(record, **values):
        checks = [check.replace(**values)]
        return found(record.replace(mechanism_signature=record.mechanism_signature.replace(checks=checks)))

    resized = record.replace(matched={"params": record.ablation}, ablation=None)
    assert "signature_not_specific" not in measured(resized, controls_per_seed={"matched_params": [2.0] * 8})
    assert measured(resized, controls_per_seed={"matched_params": [0.5] * 8})["signature_not_specific"]
    shrunk = record.replace(ablation=record.ablation.replace(params=record.idea.params // 3))
    assert "signature_not_specific" not in measured(record, baseline_per_seed=None)
    assert measured(shrunk, baseline_per_seed=None)["signature_not_specific"]


def test_a_control_that_was_due_and_is_missing_is_a_doubt():
    record = record_of(a_win())
    assert found(record.replace(changes=["model", "optimizer"]))["confounded"] is True
    broken = record.replace(ablation=None, controls=Controls(not_run={"ablation": "It raised."}))
    assert found(broken)["mechanism_not_needed"] is True


def held_to(record, baseline, idea):
    def held(arm, rate):
        return arm.replace(grid=arm.grid.replace(lr_fixed=True), best_cfg={"lr": rate}) if rate else arm

    return record.replace(baseline=held(record.baseline, baseline), idea=held(record.idea, idea))


@pytest.mark.parametrize(
    ("rates", "changes", "expected"),
    [
        ((0.1, 0.1), ["model"], ["not_tuned"]),
        ((0.1, 0.1), ["model", "optimizer"], ["confounded"]),
        ((0.1, 0.2), ["model"], ["confounded"]),
        ((0.1, None), ["model"], ["confounded"]),
        ((None, 0.1), ["model"], []),
    ],
)
def test_a_baseline_that_was_held_to_a_rate_gives_one_doubt(rates, changes, expected):
    record = held_to(record_of(a_win()), *rates).replace(changes=changes)
    assert [doubt.code for doubt in doubts_among(warnings_of(record), record)] == expected


@pytest.mark.parametrize(("folds", "is_doubted"), [(0, True), (1, True), (5, False)])
def test_a_win_in_steps_is_doubted_where_all_seeds_share_their_validation_examples(folds, is_doubted):
    race = record_of(a_race())
    assert "shared_test" not in found(race)
    fixed = race.replace(data=DataRecord(hash="a", examples={"validation": 128}, folds=folds))
    assert found(fixed).get("shared_test", False) == is_doubted
    assert "shared_test" not in found(fixed.replace(comparison=fixed.comparison.replace(verdict=WORSE)))


def test_people_read_the_sample_deviation_and_the_json_keeps_the_population_s():
    idea = a_win().to_dict()["idea"]
    assert idea["std"] == pytest.approx(statistics.pstdev(idea["per_seed"]))
    spread = summary.score(record_of(a_win()).idea).partition("± ")[2]
    assert float(spread) == pytest.approx(statistics.stdev(idea["per_seed"]), rel=0.04)
    assert spread in str(a_win())
    assert spread in a_win().to_table("latex")


def test_the_gain_of_an_r_squared_keeps_its_scale_when_one_seed_falls_below_zero():
    assert gains([0.5, -0.1], [0.6, 0.2], higher_is_better=True) == pytest.approx([0.1, 0.3])
