"""Under `fast`, short runs find the range of rates: first on scores in closed form, then in real runs."""

import math
import random

import numpy as np
import pytest

import bench
from bench.core.errors import InputError
from bench.core.sweep import Sweep
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.command import command_for
from bench.experiment.fingerprint.identity import config_of
from bench.experiment.tuning.per_seed import EachSeed
from bench.experiment.tuning.space import space_for
from bench.experiment.tuning.tuner import Trial
from bench.experiment.turns import answered
from tests.formats.support import SCHEMA, closed, faults
from tests.support import CURVED, SETTING, TOY, run, trainer_for

SPACE = space_for(CURVED, Sweep(lr=(1e-3, 1.0)))  # three steps of a factor of 10
SEEDS = range(16)


def searched(early, final, seeds=SEEDS):
    """On losses that are least at one rate in a short run, and at another in a whole one."""

    def scores(proposals):
        def loss(each):
            return (
                1 + math.log10(each.setting["lr"] / (final if each.share == 1 else early)) ** 2
            ) / each.share

        return [Trial(**vars(each), scores=(loss(each),)) for each in proposals]

    return answered(EachSeed(3, 0.25).search(SPACE, seeds, False), scores)


@pytest.mark.parametrize(
    ("early", "final"), [(0.03, 0.03), (0.003, 0.3), (100, 0.003), (1e-5, 1e-4), (30, 30)]
)
def test_whole_runs_find_the_best_rate_however_the_short_ones_mislead(early, final):
    choice = searched(early, final)
    assert max(abs(math.log10(each["lr"] / final)) for each in choice.by_seed.values()) < 0.26
    assert {trial.share for trial in choice.trials} == {1}


def test_short_runs_that_point_the_right_way_leave_about_three_whole_ones():
    choice = searched(0.03, 0.03)
    assert len(choice.short) == 3 * len(SEEDS) <= len(choice.trials) <= 3.5 * len(SEEDS)


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("trials", [3, 5])
def test_a_model_that_learns_late_and_only_at_high_rates_is_not_left_on_its_plateau(noise, trials):
    def scores(proposals):
        def accuracy(each):
            has_learned = each.share == 1 and each.setting["lr"] >= 0.1
            return 1.0 if has_learned else 0.5 + random.Random(str(each)).uniform(-noise, noise)

        return [Trial(**vars(each), scores=(accuracy(each),)) for each in proposals]

    choice = answered(EachSeed(trials, 0.25).search(SPACE, SEEDS, True), scores)
    assert min(each["lr"] for each in choice.by_seed.values()) >= 0.1


def test_the_command_repeats_a_fast_protocol_without_short_runs():
    plan = make_plan("mlp", "dynamics", protocol={"name": "fast", "range_share": 1})
    assert "protocol.range_share=1" in command_for(config_of(plan))


def test_a_seeds_search_is_the_same_in_any_company():
    alone, together = searched(0.003, 0.3, [5]), searched(0.003, 0.3)
    assert list(alone.trials) == [trial for trial in together.trials if trial.seeds == (5,)]


@pytest.mark.parametrize("keep_results", [False, True])
def test_a_short_run_goes_on_to_the_bits_of_an_unbroken_one(keep_results):
    lanes, steps = [(SETTING, 701), (SETTING, 702)], TOY.budget.steps
    with trainer_for(CURVED) as trainer:
        expected = trainer.train_lanes(lanes, curve=True)
    with trainer_for(CURVED, keep_results=keep_results) as trainer:
        short = trainer.train_lanes(lanes, curve=True, share=0.25)
        assert trainer.runtime.steps == 2 * steps // 4
        whole = trainer.train_lanes(lanes, curve=True)
        assert trainer.runtime.steps == 2 * steps
        again = trainer.train_lanes(lanes, curve=True, share=0.25)
        early = [lane.validation[steps // 4] for lane in expected]
        assert trainer.score(short, "validation") == trainer.score(again, "validation") == early
    for own, theirs in zip(whole, expected, strict=True):
        assert own.validation == theirs.validation
        np.testing.assert_array_equal(own.weights.params["model"], theirs.weights.params["model"])


def test_a_report_counts_its_short_runs_and_the_store_gives_it_again():
    first, second = (run(protocol="fast", ablate=False, seeds=range(710, 718)).to_dict() for _ in range(2))
    arms = [first[role] for role in ("baseline", "idea")]
    assert [len(arm["short_runs"]) for arm in arms] == [24, 24] and not faults(closed(SCHEMA), first)
    runs = 0
    for arm in arms:
        whole, short = (
            {str([each["cfg"], each["seeds"]]) for each in arm[key]} for key in ("sweep", "short_runs")
        )
        runs += len(whole) + len(short - whole) / 4
    assert first["timing"]["steps"] == TOY.budget.steps * runs
    assert (second["timing"]["steps"], second["timing"]["reused_steps"]) == (0, first["timing"]["steps"])
    assert second["idea"]["per_seed"] == first["idea"]["per_seed"]


@pytest.mark.parametrize("share", [0, 1.5, "half"])
def test_a_share_that_is_no_fraction_is_refused(share):
    with pytest.raises(InputError, match="range_share"):
        bench.Protocol(range_share=share)
