import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from bench.core.verdict import BETTER, NO_DIFFERENCE, WORSE
from bench.report.reading import parse_report
from bench.workflows.confirm.selection import decide, fresh_seeds, seed_count, shortlist
from bench.workflows.saved_runs import SavedRun
from studies.confirm_simulated import Scenario, one_screen


def comparison(delta, p_value=0.5):
    verdict = NO_DIFFERENCE if p_value > 0.05 else BETTER if delta < 0 else WORSE
    return {"delta_mean": delta, "p_value": p_value, "verdict": verdict}


def report(name, delta, p_value=0.5, **more):
    arms = {"baseline": {"name": "gru"}, "idea": {"name": name}}
    return {"bench_version": 2, "track": "a", **arms, "comparison": comparison(delta, p_value), **more}


def chosen(*reports, top=None):
    return [
        run.record.idea.name
        for run in shortlist([SavedRun(Path(), parse_report(each)) for each in reports], top)
    ]


def decided(reports):
    return decide([each and parse_report(each) for each in reports])


def test_the_shortlist_has_those_ahead_by_their_lead():
    reports = report("near", -1, 0.01), report("far", -3), report("behind", 2), report("level", 0)
    assert chosen(*reports) == ["far", "near"]
    assert chosen(*reports, top=1) == ["far"]
    assert chosen(*({**each, "metric_direction": "higher is better"} for each in reports)) == ["behind"]


def test_size_alone_wins_no_place():
    assert chosen(report("big", -9, matched={"params": {"comparison": comparison(0.1)}})) == []


def test_tracks_share_the_places_and_are_ranked_apart():
    on_a = [report(f"a{rank}", -1000 + rank) for rank in range(9)]
    on_b = [report(f"b{rank}", -10 + rank, track="b") for rank in range(9)]
    assert chosen(*on_a, *on_b) == [f"{track}{rank}" for track in "ab" for rank in range(5)]


def test_an_idea_that_ran_twice_counts_with_its_most_seeds():
    few, many = ({"protocol": {"seeds": list(range(count))}} for count in (8, 16))
    assert chosen(report("x", -5, **few), report("x", 1, **many), report("y", -1, **few)) == ["y"]


def test_the_decision_is_holm_s_over_the_whole_shortlist():
    decisions = decided([report("a", -1, 0.01), report("b", -1, 0.02), report("worse", 1, 0.001), None])
    assert [each.p_holm for each in decisions] == pytest.approx([0.04, 0.06, 1, 1])
    assert [each.outcome for each in decisions] == ["confirmed", *["unconfirmed"] * 3]


def test_a_win_must_hold_against_the_resized_baseline_after_the_correction_too():
    def outcome(p_value):
        resized = {"params": {"comparison": comparison(-1, p_value)}}
        return decided([report("a", -2, 0.001, matched=resized), None])[0].outcome

    assert (outcome(0.02), outcome(0.03)) == ("confirmed", "doubted")


def test_a_baseline_that_never_trained_is_not_beaten():
    content = report("a", -1, 0.001)
    content["comparison"]["verdict"] = NO_DIFFERENCE
    assert decided([content])[0].outcome == "unconfirmed"


@pytest.mark.parametrize("candidates", [1, 3, 10, 100])
def test_the_seeds_give_the_stated_power(candidates):
    def power(n):
        return stats.nct.sf(stats.t.isf(0.025 / candidates, n - 1), n - 1, 0.75 * math.sqrt(n))

    assert power(seed_count(candidates) - 8) < 0.8 <= power(seed_count(candidates))


def test_fresh_seeds_skip_the_used_and_differ_between_shortlists():
    first = fresh_seeds(["a", "b"], 4, ())
    assert fresh_seeds(["b", "a"], 4, ()) == first
    assert fresh_seeds(["a", "b"], 2, first[:2]) == first[2:]
    assert not set(fresh_seeds(["a", "c"], 4, ())) & set(first)


def test_clearly_good_ideas_are_found_in_a_simulated_screen():
    assert one_screen(Scenario("", good=5, effect=3.0), np.random.default_rng(0))[:2] == (5, 5)
