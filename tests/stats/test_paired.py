import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bench.core.errors import InputError
from bench.core.verdict import BETTER, NO_DIFFERENCE
from bench.stats import power, signflip
from bench.stats.paired import compare_paired, warnings

BASELINE = np.array([10.0, 12, 11, 13, 9, 10, 12, 11])
IDEA = np.array([8.0, 11, 8, 12, 9, 6, 10, 12])

scores = st.one_of(st.integers(-5, 20).map(lambda tenths: tenths / 10), st.floats(-1e100, 1e100))
pairs = st.lists(st.tuples(scores, scores), min_size=1, max_size=10).map(lambda rows: np.array(rows).T)


def codes(comparison):
    return [warning.code for warning in warnings(comparison)]


def test_values_worked_on_paper():
    result = compare_paired(BASELINE, IDEA)
    assert result.per_seed_diffs == (-2, -1, -3, -1, 0, -4, -2, 1)
    assert (result.delta_mean, result.idea_wins, result.n_pairs) == (-1.5, 6, 8)
    assert result.probability_of_improvement == 6.5 / 8
    # Subsets that sum to zero or more: none, +1, and +1 with either -1; each with and without the 0.
    assert result.p_value == 2 * 8 / 256
    assert result.relative_change == pytest.approx(stats.gmean(IDEA / BASELINE) - 1)
    t_interval = stats.ttest_rel(IDEA, BASELINE).confidence_interval()
    assert result.mde == pytest.approx((t_interval.high - t_interval.low) / 2)
    assert result.mde_rel_pct == pytest.approx(100 * result.mde / 11)
    assert result.mde80 == pytest.approx(1.19 * math.sqrt(18 / 7), rel=0.005)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(pairs, st.sampled_from([0.05, 0.008]))
def test_laws_that_hold_for_any_scores(arms, alpha):
    result = compare_paired(*arms, alpha=alpha, margin=0.1)
    json.dumps(result.to_dict(), allow_nan=False)
    excludes_zero = result.ci95 is not None and not result.ci95[0] <= 0 <= result.ci95[1]
    assert excludes_zero == (result.verdict != NO_DIFFERENCE)
    negated = compare_paired(*-arms, alpha=alpha, higher_is_better=True)
    assert (negated.p_value, negated.verdict) == (result.p_value, result.verdict)
    assert negated.idea_wins == result.idea_wins
    assert compare_paired(*arms[::-1], alpha=alpha).p_value == result.p_value


@pytest.mark.parametrize("n", [8, 20, 40])
def test_an_arm_against_itself(n):
    result = compare_paired(np.arange(1.0, n + 1), np.arange(1.0, n + 1))
    assert (result.p_value, result.verdict, result.ci95, result.idea_wins) == (1, NO_DIFFERENCE, (0, 0), 0)


@pytest.mark.parametrize("n", [1, 2, 5])
def test_fewer_than_six_pairs_are_never_significant(n):
    result = compare_paired(BASELINE[:n], BASELINE[:n] / 100)
    assert (result.verdict, result.ci95, result.mde80) == (NO_DIFFERENCE, None, None)
    assert "cannot reach 0.05 below 6 pairs" in warnings(result)[0].message


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_steps_in_accuracy_are_ties(dtype):
    correct = np.array([[181, 170, 193, 160], [182, 172, 190, 165]])
    assert compare_paired(*(correct / 200).astype(dtype)).p_value == 10 / 16


def test_large_counts_are_not_taken_for_rounded():
    assert compare_paired([16e6] * 8, [16e6 - 1] * 8).verdict == BETTER


def test_the_relative_change_needs_positive_scores():
    halved = compare_paired(BASELINE, BASELINE / 2)
    assert (halved.relative_change, *halved.relative_ci95) == pytest.approx([-0.5] * 3)
    assert compare_paired(BASELINE, IDEA - 6).relative_change is None


def test_equivalence_needs_the_90_percent_interval_inside_the_margin():
    # With five pairs that interval is the range of the differences: here -0.3 to 0.4, about a mean of 10.
    idea = [9.7, 10.1, 10.4, 10.0, 9.9]
    shown = [compare_paired([10] * 5, idea, margin=margin).equivalent for margin in (0.041, 0.039, None)]
    assert shown == [True, False, None]


def test_seeds_needed_follows_the_stated_effect_not_the_observed_one():
    needed = compare_paired(BASELINE, IDEA, effect=0.05).seeds_needed
    assert needed == compare_paired(BASELINE, IDEA + 3, effect=0.05).seeds_needed

    def t_power(n):
        return stats.nct.sf(stats.t.ppf(0.975, n - 1), n - 1, 0.55 / math.sqrt(18 / 7 / n))

    assert t_power(needed - 2) < 0.8 < t_power(needed + 1)


def test_the_detectable_shift_has_80_percent_power():
    # Six pairs are significant only when all have one sign.
    assert power.detectable(6, 0.05) == pytest.approx(stats.norm.ppf(0.8 ** (1 / 6)), rel=0.01)
    samples = np.random.default_rng(0).normal(power.detectable(10, 0.05), 1, (3000, 10))
    assert np.mean([signflip.p_value(diffs) <= 0.05 for diffs in samples]) == pytest.approx(0.8, abs=0.025)


def test_warnings():
    assert codes(compare_paired(BASELINE, IDEA)) == ["underpowered"]
    assert codes(compare_paired(BASELINE, IDEA, effect=0.5)) == []
    assert codes(compare_paired(BASELINE, IDEA - 5)) == []
    many = compare_paired(np.tile(BASELINE, 5), np.tile(IDEA, 5))
    assert (codes(many), many.p_exact) == (["inexact_p"], False)


@pytest.mark.parametrize(
    ("idea", "options", "message"),
    [
        ([1, math.nan], {}, "number 2 is nan"),
        ([1], {}, "baseline has 2 and the idea 1"),
        ([[1, 2]], {}, "flat list"),
        (["a", "b"], {}, "must be numbers"),
        ([1, 2], {"margin": -1}, "margin"),
        ([1, 2], {"alpha": 0.95}, "alpha"),
    ],
)
def test_bad_input(idea, options, message):
    with pytest.raises(InputError, match=message):
        compare_paired([1, 2], idea, **options)
