"""Each seed tunes itself, and a screen gives up early: first on scores in closed form, then in a real run."""

import functools
import math
import random
from dataclasses import replace

import numpy as np
import pytest

import bench
from bench.cli.main import main
from bench.core.errors import InputError
from bench.core.sweep import Sweep
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.tuning.dropping import deficit_of
from bench.experiment.tuning.per_seed import EachSeed, trials_for
from bench.experiment.tuning.space import space_for
from bench.experiment.tuning.tuner import Trial, most_typical
from bench.experiment.turns import answered
from bench.report.report import record_of
from bench.stats.sequential import Dropping
from tests.formats.support import SCHEMA, closed, faults
from tests.support import CURVED, LINEAR, TOY, a_win, codes, run, trainer_for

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
        return [each.setting["lr"] for each in next(EachSeed(6).search(space, [seed], False))]

    assert rates(SPACE, 3) == rates(space_for(WIDTHS, Sweep(lr=(1e-4, 1.0))), 3) != rates(SPACE, 4)
    counts, _ = np.histogram(np.log10([rates(SPACE, seed) for seed in range(1000)]), 8, (-4, 0))
    np.testing.assert_allclose(counts, 500, rtol=0.12)


@pytest.mark.parametrize("best", [1e-6, 50.0])
def test_the_range_moves_where_a_seed_chooses_its_end(best):
    assert max(decades_off(searched(bowl(best)), best)) < 1 / 3


def scored_by(loss):
    return lambda asked: [Trial(**vars(each), scores=(loss(each.setting, *each.seeds),)) for each in asked]


def gridded(**grid):
    return space_for(replace(CURVED, grid=grid), Sweep(lr=(1e-4, 1.0)))


def test_a_seed_s_search_is_the_same_beside_any_other_seeds():
    def loss(setting, seed):  # most seeds want rates above the range
        return math.log10(setting["lr"] / (30 if seed % 4 else 0.01)) ** 2

    together = searched(scored_by(loss), seeds=range(16))
    alone = [trial for seed in range(16) for trial in searched(scored_by(loss), seeds=[seed]).trials]
    assert together.trials == alone
    assert {trial.seeds[0] % 4 for trial in alone if trial.stage == "moved range"} == {1, 2, 3}


@pytest.mark.parametrize(
    ("grid", "trials"),
    [
        ({}, 6),
        ({"gain": [0.1, 0.3, 1.0]}, 8),
        ({"gain": [0.5, 1.0, 2.0], "width": [4, 8, 16]}, 10),
        ({"gain": {"low": 0.1, "high": 4.0}}, 9),
        ({"weight_decay": [0, 0.1, 1, 10]}, 9),
    ],
)
def test_each_seed_tries_every_value_of_a_small_grid_and_both_arms_get_as_many_trials(grid, trials):
    space = gridded(**grid)
    assert trials_for([SPACE, space]) == trials
    for own in (SPACE, space):
        for seed in SEEDS:
            tried = [trial.setting for trial in searched(bowl(0.01), own, trials, [seed]).trials]
            assert len({repr(setting) for setting in tried}) == len(tried) == trials
            assert {name: {each[name] for each in tried} for name in own.axes} == {
                name: set(values) for name, values in own.values.items()
            }


@pytest.mark.parametrize("budget", [1, 2, 3, 5, 12, 30])
def test_a_count_of_trials_is_spent_whatever_the_grid(budget):
    for space in (SPACE, gridded(gain=[step / 10 for step in range(1, 40)])):
        trials = searched(bowl(0.01), space, budget, [0]).trials
        assert sum(trial.stage != "moved range" for trial in trials) == budget


def test_a_larger_grid_of_the_idea_leaves_the_baseline_s_first_trials_as_they_were():
    assert searched(bowl(0.01), trials=12, seeds=[3]).trials[:6] == searched(bowl(0.01), seeds=[3]).trials


def test_the_rate_follows_a_value_of_the_grid_that_wants_another():
    def loss(setting, seed):
        level, best = {1.0: (2, 0.001), 3.0: (1, 0.03)}[setting["gain"]]
        return level + 0.1 * math.log10(setting["lr"] / best) ** 2

    choice = searched(scored_by(loss), gridded(gain=[1.0, 3.0]), 7)
    assert {setting["gain"] for setting in choice.by_seed.values()} == {3.0}
    assert max(decades_off(choice, 0.03)) < 1 / 2


def test_an_idea_is_not_dropped_for_the_first_value_of_its_grid():
    def loss(setting, seed):
        return (0.9 if setting["gain"] == 3 else 5) + 0.1 * math.log10(setting["lr"] / 0.01) ** 2

    idea = gridded(gain=[1.0, 3.0]), scored_by(loss)
    assert deficit_of(Dropping(), (SPACE, bowl(0.01)), idea, SEEDS, EachSeed(7), False) is None


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (None, 0, 1)),
        ({"name": "fast"}, (None, 0, 1)),
        ({"name": "quick", "trials": 2}, (2, 2, 1)),
        ({"name": "mine", "trials": 20}, (20, 0, 1)),
        ({"tuning_seeds": 4}, (12, 4, 4)),
        ({"finalists": 2}, (12, 4, 2)),
        ({"tuning_seeds": 0}, (None, 0, 1)),
    ],
)
def test_a_name_means_its_preset_and_either_key_asks_for_shared_tuning(given, expected):
    for protocol in (
        bench.Protocol(**given),
        make_plan(CURVED, TOY, baseline=LINEAR, protocol=given).protocol,
    ):
        assert (protocol.trials, protocol.tuning_seeds, protocol.finalists) == expected
        assert protocol.smoke == (given.get("name") == "quick")


def test_a_declared_weight_decay_is_tuned_like_any_other_value():
    def loss(setting, seed):
        return math.log10(setting["lr"] / 0.01) ** 2 + 0.1 * (setting["weight_decay"] != 1)

    choice = searched(scored_by(loss), gridded(weight_decay=[0, 0.1, 1, 10]), 9)
    assert {setting["weight_decay"] for setting in choice.by_seed.values()} == {1}


@pytest.mark.parametrize("trials", [1, 6])
def test_a_single_rate_is_tried_as_it_was_given(trials):
    choice = searched(bowl(0.01), space_for(CURVED, Sweep(lr=(0.01,))), trials)
    assert {setting["lr"] for setting in choice.by_seed.values()} == {0.01}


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
    deficit = deficit_of(Dropping(), (SPACE, bowl(0.01)), (SPACE, idea), SEEDS, EachSeed(6), False)
    assert (deficit and deficit.seeds) == after_seeds


def test_a_run_off_is_refused_where_each_seed_tunes_itself():
    with pytest.raises(InputError, match="finalists must be 1"):
        run(protocol={"name": "fast", "finalists": 2})


@functools.cache
def default_win():
    return run(WIDTHS, protocol="fair")


def test_a_default_run_earns_its_verdict_with_every_control(tmp_path):
    content = default_win().to_dict()
    assert (default_win().system_verdict, content["ablation"]["n"]) == ("worked", 8)
    assert faults(content, closed(SCHEMA)) == []
    assert not {"inconsistent", "unsupported"} & codes(bench.audit(default_win().save(tmp_path)).to_dict())


def test_each_seed_is_tested_at_the_best_of_its_own_trials():
    idea = default_win().to_dict()["idea"]
    for seed, chosen in enumerate(idea["per_seed_cfg"]):
        own = [trial for trial in idea["sweep"] if trial["seeds"] == [seed]]
        assert sum(trial["stage"] != "moved range" for trial in own) == 7
        assert min(own, key=lambda trial: trial["mean"])["cfg"] == chosen
    with trainer_for(WIDTHS) as trainer:
        again = trainer.score(trainer.train_lanes([(idea["per_seed_cfg"][5], 5)]), "test")
    assert again == pytest.approx([idea["per_seed"][5]])


def test_seeds_with_their_own_architectures_keep_their_weights_and_report_the_greatest_cost(tmp_path):
    idea, saved = default_win().to_dict()["idea"], bench.load(default_win().save(tmp_path))
    widths = [setting["width"] for setting in idea["per_seed_cfg"]]
    assert (set(widths), idea["params"]) == ({7, 8}, 3 * 8 + 8 + 1)
    x = np.ones((2, 3, 2), np.float32)
    for seed in map(widths.index, (7, 8)):
        assert saved.weights(seed=seed)["params"]["model"].shape == (3, widths[seed])
        assert saved.predictor(seed=seed, idea=WIDTHS, baseline=LINEAR, track=TOY)(x).shape == (2, 1)


def test_a_baseline_that_is_as_large_as_the_idea_on_only_some_seeds_is_resized():
    content = run(baseline=replace(LINEAR, grid={"width": [2, 8]}), protocol="fair", ablate=False).to_dict()
    assert {setting["width"] for setting in content["baseline"]["per_seed_cfg"]} == {2, 8}
    assert content["baseline"]["params"] == content["idea"]["params"]
    assert [{s["width"] for s in arm["per_seed_cfg"]} for arm in content["matched"].values()] == [{8}]


def test_a_rate_that_moving_the_range_does_not_reach_is_named():
    content = run(protocol="fast", sweep={"lr": [1e-5, 2e-5]}, ablate=False).to_dict()
    assert "is the highest tried on 8 of 8 seeds" in str(content["warnings"])


@pytest.mark.slow
def test_tables_give_each_seed_the_cost_of_its_own_choice():
    frame = default_win().to_frame().query("arm == 'idea'")
    widths = [setting["width"] for setting in default_win().to_dict()["idea"]["per_seed_cfg"]]
    assert list(frame["params"]) == [4 * width + 1 for width in widths]
    assert "29 to 33" in default_win().to_table()
    assert record_of(default_win()).idea.costliest_cfg["width"] == 8


def test_a_win_with_more_parameters_on_average_is_doubted_without_a_control():
    baseline = replace(LINEAR, grid={"width": [2, 8]})
    content = run(baseline=baseline, protocol="fair", ablate=False, match="none").to_dict()
    assert content["baseline"]["params"] == content["idea"]["params"]
    assert "cost_mismatch" in codes(content, "doubts")


@pytest.mark.slow
def test_a_resized_baseline_goes_on_tuning_what_costs_nothing():
    baseline = replace(LINEAR, grid={"gain": [1.0, 1.01]}, fixed={"width": 4})
    matched = run(baseline=baseline, protocol="fair", ablate=False).to_dict()["matched"]["params"]
    assert {(trial["cfg"]["width"], trial["cfg"]["gain"]) for trial in matched["sweep"]} == {
        (8, 1),
        (8, 1.01),
    }


def test_the_recipe_names_each_batch_size_that_a_seed_chose():
    report = run(
        replace(LINEAR, name="batches", grid={"batch_size": [16, 32]}), protocol="fair", match="none"
    )
    assert {setting["batch_size"] for setting in report.to_dict()["idea"]["per_seed_cfg"]} == {16, 32}
    assert "batch size is 16 or 32" in " ".join(str(report).split())


def test_only_shared_tuning_says_that_it_compares_two_settings():
    assert ["two settings" in " ".join(str(each).split()) for each in (a_win(), default_win())] == [
        True,
        False,
    ]


def test_ideas_whose_grids_call_for_different_trials_are_still_compared(tmp_path):
    plain = run(protocol="fair", ablate=False)
    assert [each.to_dict()["protocol"]["trials"] for each in (plain, default_win())] == [6, 7]
    folders = [str(each.save(tmp_path / name)) for name, each in (("a", plain), ("b", default_win()))]
    assert main(["compare", *folders]) == 0
