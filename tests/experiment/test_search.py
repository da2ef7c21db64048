"""Shared tuning against scripted scores."""

import itertools
import math

import pytest

import bench
from bench.core.sweep import Sweep
from bench.experiment.controls.matching import closest_width
from bench.experiment.tuning.shared import finalists, search
from bench.experiment.tuning.space import space_for
from bench.experiment.tuning.tuner import Trial, ranked
from bench.experiment.turns import answered
from tests.support import layer


def tuned(score, budget=12, higher=False, sweep=None, **idea):
    def run(proposals):
        return [Trial(**vars(each), scores=(score(each.setting),) * 2) for each in proposals]

    trials = answered(
        search(space_for(bench.Idea(layer, **idea), sweep or Sweep()), budget, (0, 1), higher), run
    )
    return trials, ranked(trials, higher)[0].setting


def rates_of(trials):
    return [trial.setting["lr"] for trial in trials]


def bowl(best_rate):
    return lambda setting: math.log2(setting["lr"] / best_rate) ** 2 + setting["weight_decay"]


@pytest.mark.parametrize("best_rate", [0.0002, 0.002, 0.0085, 0.05, 0.9])
def test_the_range_moves_to_the_best_rate_and_the_half_step_closes_in(best_rate):
    trials, best = tuned(bowl(best_rate))
    assert abs(math.log2(best["lr"] / best_rate)) <= 0.4
    assert min(rates_of(trials)) < best["lr"] < max(rates_of(trials))


def test_the_best_rate_is_at_the_edge_when_the_budget_ends_first():
    trials, best = tuned(bowl(50.0), budget=6)
    assert best["lr"] == 1.73 == max(rates_of(trials))


@pytest.mark.parametrize("budget", [1, 2, 3, 7, 12, 30])
@pytest.mark.parametrize(
    "grid",
    [
        {},
        {"gain": [step / 50 for step in range(1, 99)]},
        {"lr": [10.0**-power for power in range(40)]},
        {"width": {"low": 4, "high": 64}},
    ],
)
def test_every_arm_gets_the_same_number_of_distinct_trials(budget, grid):
    trials, _ = tuned(bowl(0.01), budget, grid=grid)
    assert len({repr(trial.setting) for trial in trials}) == len(trials) == budget


def test_the_rate_is_settled_before_the_grid_is_touched():
    trials, best = tuned(lambda s: bowl(0.008)(s) - s["gain"], grid={"gain": [0.5, 1.0, 2.0]})
    assert [stage for stage, _ in itertools.groupby(t.stage for t in trials)] == [
        "range",
        "half step",
        "grid",
    ]
    assert {trial.setting["gain"] for trial in trials if trial.stage != "grid"} == {1.0}
    assert best == {"lr": 0.008, "gain": 2.0, "weight_decay": 0.0}


def test_the_order_of_a_grid_changes_nothing():
    one, _ = tuned(bowl(0.01), grid={"gain": [3.0, 0.5, 2.0], "width": [4, 16]})
    other, _ = tuned(bowl(0.01), grid={"width": [16, 4], "gain": [0.5, 2.0, 3.0, 2.0]})
    assert one == other


def test_a_small_grid_is_tried_whole_and_a_range_evenly():
    space = space_for(bench.Idea(layer, grid={"gain": [0.5, 1.0, 2.0], "width": [4, 8]}), Sweep())
    points = [space.first, *space.variations()]
    assert len({repr(point) for point in points}) == len(points) == space.size == 18

    space = space_for(bench.Idea(layer, grid={"gain": {"low": 0.01, "high": 100.0, "log": True}}), Sweep())
    decades = [math.floor(math.log10(point["gain"])) for point in itertools.islice(space.variations(), 40)]
    assert all(8 <= decades.count(decade) <= 12 for decade in (-2, -1, 0, 1))


def test_negated_scores_with_the_direction_flipped_give_the_same_trials():
    lower, best = tuned(bowl(0.05))
    higher, same = tuned(lambda setting: -bowl(0.05)(setting), higher=True)
    assert ([trial.setting for trial in lower], best) == ([trial.setting for trial in higher], same)


@pytest.mark.parametrize("broken", [math.nan, -math.inf, math.inf])
@pytest.mark.parametrize("limit", [0.01, 0.0005])
def test_a_rate_that_diverges_is_never_chosen(broken, limit):
    _, best = tuned(lambda setting: broken if setting["lr"] > limit else -setting["lr"])
    assert limit / 5 < best["lr"] <= limit


def test_one_diverged_seed_outweighs_good_scores():
    steady, lucky = (Trial({}, "range", "validation", (0, 1), scores) for scores in ((9, 9), (0, math.nan)))
    assert ranked([lucky, steady], higher_is_better=False) == [steady, lucky]


def test_a_dip_on_a_plateau_does_not_hide_the_best_rate():
    _, best = tuned(lambda setting: min(1 + bowl(0.008)(setting) / 100, 0.5 + bowl(0.15)(setting)))
    assert 0.1 < best["lr"] < 0.2


def test_finalists_differ_in_more_than_weight_decay():
    trials, best = tuned(bowl(0.008))
    assert [(s["lr"], s["weight_decay"]) for s in (t.setting for t in ranked(trials, False)[:2])] == [
        (0.008, 0),
        (0.008, 0.01),
    ]
    chosen = finalists(trials, 4, higher_is_better=False)
    assert (chosen[0], len({setting["lr"] for setting in chosen})) == (best, 4)


def test_a_fixed_rate_stays_fixed():
    trials, _ = tuned(bowl(0.01), fixed={"lr": 0.5})
    assert {trial.setting["lr"] for trial in trials} == {0.5}


@pytest.mark.parametrize("multiple", [1, 8])
@pytest.mark.parametrize("target", [300, 5000, 45_857, 400_000])
def test_the_closest_width_is_the_one_that_trying_all_finds(target, multiple):
    def cost(width):
        if width % multiple:
            raise bench.InputError("not a multiple of the heads")
        return 3 * width**2 + 16 * width + 1

    expected = min(range(multiple, 500, multiple), key=lambda width: abs(math.log(cost(width) / target)))
    assert closest_width(cost, {64: cost(64)}, target, 1.0, 12) == (expected, cost(expected))
