"""Each seed tunes itself, and a screen gives up early: first on scores in closed form, then in a real run."""

import functools
import math
import random
from dataclasses import replace

import numpy as np
import pytest

import bench
from bench.core.errors import InputError
from bench.core.sweep import Sweep
from bench.experiment.tuning.dropping import deficit_of
from bench.experiment.tuning.per_seed import EachSeed, first_round
from bench.experiment.tuning.space import space_for
from bench.experiment.tuning.tuner import Trial, most_typical
from bench.experiment.turns import answered
from bench.stats.sequential import Dropping
from tests.formats.support import SCHEMA, closed, faults
from tests.support import CURVED, LINEAR, TOY, codes, run, trainer_for

SEEDS = range(8)
SPACE = space_for(CURVED, Sweep(lr=(1e-4, 1.0)))  # four steps of a factor of 10
WIDTHS = replace(CURVED, grid={"width": [7, 8]})


def bowl(best, level=1.0, calls=None):
    """Losses with a known best rate, and a tenth of noise between seeds."""

    def scores(proposals):
        if calls is not None:
            calls.append(len(proposals))
        return [
            Trial(**vars(each), scores=(level * loss(each.setting["lr"], *each.seeds),)) for each in proposals
        ]

    def loss(rate, seed):
        return (1 + 0.1 * math.log10(rate / best) ** 2) * random.Random(f"{level} {seed}").uniform(0.95, 1.05)

    return scores


def searched(scores, space=SPACE, trials=6, seeds=SEEDS):
    return answered(EachSeed(trials).search(space, seeds, False), scores)


def decades_off(choice, best):
    return [abs(math.log10(setting["lr"] / best)) for setting in choice.by_seed.values()]


@pytest.mark.parametrize("best", [1e-3, 0.004, 0.1])
def test_two_rounds_come_within_a_sixth_of_a_step_of_the_best_rate(best):
    calls = []
    trials = searched(bowl(best, calls=calls))
    assert calls == [32, 16]
    assert max(decades_off(trials, best)) < 1 / 6 + 0.01


def test_the_grid_is_shifted_by_the_seed_alone_and_favours_no_rate():
    def rates(space, seed):
        return [setting["lr"] for setting in first_round(space, seed, 6)]

    assert rates(SPACE, 3) == rates(space_for(WIDTHS, Sweep(lr=(1e-4, 1.0))), 3) != rates(SPACE, 4)
    counts, _ = np.histogram(np.log10([rates(SPACE, seed) for seed in range(1000)]), 8, (-4, 0))
    np.testing.assert_allclose(counts, 500, rtol=0.12)


@pytest.mark.parametrize("best", [1e-6, 50.0])
def test_the_range_moves_where_most_seeds_choose_its_end(best):
    assert max(decades_off(searched(bowl(best)), best)) < 1 / 3


def test_a_fixed_rate_is_kept():
    space = space_for(replace(CURVED, fixed={"lr": 0.5}), Sweep())
    assert {trial.setting["lr"] for trial in searched(bowl(1e-3), space).trials} == {0.5}


def test_the_typical_setting_is_one_that_was_chosen():
    chosen = [{"lr": 9, "w": 1}, {"lr": 1, "w": 2}, {"lr": 5, "w": 2}, {"lr": 2, "w": 2}]
    assert most_typical(chosen) == {"lr": 2, "w": 2}


@pytest.mark.parametrize(
    ("idea", "after_seeds"),
    [
        (bowl(0.01, 2.0), 2),
        (bowl(0.7, 2.0), 2),  # best at the range's end, but no better past it
        (bowl(0.01, 1.01), None),
        (bowl(0.01, 0.5), None),
        (bowl(1e4, 0.9), None),  # behind only for want of higher rates
        (bowl(0.01, math.nan), None),
    ],
)
def test_only_an_idea_that_is_clearly_behind_is_dropped(idea, after_seeds):
    deficit = deficit_of(Dropping(), (SPACE, bowl(0.01)), (SPACE, idea), SEEDS, 6, False)
    assert (deficit and deficit.seeds) == after_seeds


def test_a_run_off_is_refused_where_each_seed_tunes_itself():
    with pytest.raises(InputError, match="finalists must be 1"):
        run(protocol={"name": "fast", "finalists": 2})


@functools.cache
def fast_win():
    return run(WIDTHS, protocol="fast")


def test_a_fast_run_earns_its_verdict_with_every_control(tmp_path):
    content = fast_win().to_dict()
    assert (fast_win().system_verdict, content["ablation"]["n"]) == ("worked", 8)
    assert faults(content, closed(SCHEMA)) == []
    assert not {"inconsistent", "unsupported"} & codes(bench.audit(fast_win().save(tmp_path)).to_dict())


def test_each_seed_is_tested_at_the_best_of_its_own_trials():
    idea = fast_win().to_dict()["idea"]
    for seed, chosen in enumerate(idea["per_seed_cfg"]):
        own = [trial for trial in idea["sweep"] if trial["seeds"] == [seed]]
        assert (len(own), min(own, key=lambda trial: trial["mean"])["cfg"]) == (6, chosen)
    with trainer_for(WIDTHS) as trainer:
        again = trainer.score(trainer.train_lanes([(idea["per_seed_cfg"][5], 5)]), "test")
    assert again == pytest.approx([idea["per_seed"][5]])


def test_seeds_with_their_own_architectures_keep_their_weights_and_report_the_greatest_cost(tmp_path):
    idea, saved = fast_win().to_dict()["idea"], bench.load(fast_win().save(tmp_path))
    widths = [setting["width"] for setting in idea["per_seed_cfg"]]
    assert (set(widths), idea["params"]) == ({7, 8}, 3 * 8 + 8 + 1)
    x = np.ones((2, 3, 2), np.float32)
    for seed in map(widths.index, (7, 8)):
        assert saved.weights(seed=seed)["params"]["model"].shape == (3, widths[seed])
        assert saved.predictor(seed=seed, idea=WIDTHS, baseline=LINEAR, track=TOY)(x).shape == (2, 1)


def test_a_baseline_that_is_as_large_as_the_idea_on_only_some_seeds_is_resized():
    content = run(baseline=replace(LINEAR, grid={"width": [2, 8]}), protocol="fast", ablate=False).to_dict()
    assert {setting["width"] for setting in content["baseline"]["per_seed_cfg"]} == {2, 8}
    assert content["baseline"]["params"] == content["idea"]["params"]
    assert {setting["width"] for setting in content["matched"]["params"]["per_seed_cfg"]} == {8}


def test_a_rate_that_moving_the_range_does_not_reach_is_named():
    content = run(protocol="fast", sweep={"lr": [1e-5, 2e-5]}, ablate=False).to_dict()
    assert "is the highest tried on 8 of 8 seeds" in str(content["warnings"])
