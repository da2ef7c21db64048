import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.stats.betting import Bet, Outcome, Screen, level_of, wealth
from bench.stats.comparison import Comparison

INF, NAN = math.inf, math.nan
GAINS = st.floats(-1e6, 1e6).filter(lambda gain: gain == 0 or abs(gain) > 1e-9)


def test_the_evidence_is_that_worked_out_on_paper():
    first = 1 + math.tanh(1)
    second = first * (1 + math.tanh(2 / 1.5))
    np.testing.assert_allclose(list(wealth([1, 2])), [(first, 1), (second, 2)])
    assert list(wealth([0, 0])) == [(1, 0), (1, 0)]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(GAINS, min_size=1, max_size=7))
def test_over_all_sign_flips_the_evidence_averages_one(gains):
    flipped = (np.array(gains) * signs for signs in itertools.product((1, -1), repeat=len(gains)))
    assert np.mean([list(wealth(each))[-1][0] for each in flipped]) == pytest.approx(1)


def test_over_all_sign_flips_a_bet_wins_no_more_often_than_its_level():
    sizes = np.random.default_rng(0).exponential(size=12)
    stops = [Bet().stop(0.05, (sizes * signs).tolist()) for signs in itertools.product((1, -1), repeat=12)]
    assert 0.005 < np.mean([bool(stop and stop.outcome == Outcome.AHEAD) for stop in stops]) <= 0.05


def test_the_levels_of_a_search_sum_to_alpha_and_a_keep_earns_more():
    assert sum(level_of(0.05, test, 0) for test in range(1, 99_981)) == pytest.approx(
        0.05 * (1 - 20 / 100_000)
    )
    assert level_of(0.05, 7, 2) == pytest.approx(3 * level_of(0.05, 7, 0))


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ([1, 1, 1], None),
        ([3, -1, -1, -0.5], (Outcome.AHEAD, 4)),
        ([0], (Outcome.BEHIND, 1)),
        ([1, -2, 9, 9], (Outcome.BEHIND, 2)),
        ([1, -INF], (Outcome.FAILED, 2)),
        ([NAN], (Outcome.FAILED, 1)),
        ([INF, -1], (Outcome.BEHIND, 2)),
    ],
)
def test_the_screen(gains, expected):
    stop = Screen().stop(1, gains)
    assert (stop and (stop.outcome, stop.seeds)) == expected


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ([1] * 10, None),
        ([1] * 32, (Outcome.AHEAD, 11)),  # 1.7616 ** 11 = 507
        ([-1] * 32, (Outcome.BEHIND, 2)),
        ([0] * 32, (Outcome.BEHIND, 7)),
        ([1, 1, -1] * 10 + [1, 1], (Outcome.UNDECIDED, 32)),
        ([1, -INF, 1], (Outcome.FAILED, 2)),
        ([INF, -INF, NAN] + [1] * 20, (Outcome.AHEAD, 14)),  # failures are no evidence
        ([INF] * 32, (Outcome.INCUMBENT_FAILS, 4)),
    ],
)
def test_the_bet(gains, expected):
    stop = Bet().stop(1 / 420, gains)
    assert (stop and (stop.outcome, stop.seeds)) == expected


@pytest.mark.parametrize("rule", [Screen, Bet])
def test_the_size_of_a_round_never_changes_the_result(rule):
    def result(rule, gains):
        so_far = None
        while look := rule.next_look(0.01, so_far):
            so_far = Comparison(per_seed_diffs=gains[: look.seeds])
        return rule.stop(0.01, so_far.diffs)

    for gains in np.random.default_rng(0).normal(0.6, size=(40, 32)).tolist():
        assert result(rule(1), gains) == result(rule(3), gains) == result(rule(8), gains)
