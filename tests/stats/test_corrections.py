import numpy as np
import pytest

from bench.stats import family, signflip
from bench.stats.paired import compare_paired
from bench.stats.sequential import AUTO, FixedCount, Look


def test_holm_keeps_the_order_given():
    assert family.p_holm([0.5, 0.001, 0.2]) == pytest.approx([0.5, 0.003, 0.4])
    assert family.p_holm([0.04, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.12, 1, 1])
    assert family.p_holm([]) == []


def test_thresholds_give_the_verdicts_of_the_adjusted_values():
    for p_values in np.random.default_rng(0).uniform(0, 0.06, (200, 4)):
        by_threshold = p_values <= [each.threshold for each in family.holm(p_values)]
        assert by_threshold.tolist() == [p <= 0.05 for p in family.p_holm(p_values)]


def test_seven_comparisons_are_hopeless_on_eight_seeds():
    assert family.warnings(6, 8) == []  # 6 * 2/256 = 0.047
    (warning,) = family.warnings(7, 8)
    assert warning.code == "underpowered"
    assert "none can be significant" in warning.message
    assert "9 seeds would do" in warning.message


def test_a_comparison_without_a_test_counts_in_the_family():
    assert [(each.p_holm, each.threshold) for each in family.holm([None, 0.02])] == [
        (None, 0.05),
        (0.04, 0.025),
    ]


def looks_of(rule, alpha, diffs):
    looks, so_far = [], None
    while look := rule.next_look(alpha, so_far):
        looks.append(look)
        so_far = compare_paired(np.ones(look.seeds), 1 + diffs[: look.seeds], alpha=look.threshold)
    return looks


@pytest.mark.parametrize("alpha", [0.05, 0.01])
def test_the_looks_spend_alpha_and_no_more(alpha):
    looks = looks_of(AUTO, alpha, np.resize([0.5, -0.5], 32))
    assert [look.seeds for look in looks] == [8, 16, 32]
    assert sum(look.threshold for look in looks) == pytest.approx(alpha)


def test_each_look_can_reject_and_a_decision_ends_the_looks():
    for look in AUTO.looks:
        assert signflip.p_value(np.ones(look.seeds)) <= look.threshold
        assert look.seeds <= signflip.EXACT_PAIRS
    assert looks_of(AUTO, 0.05, np.ones(32)) == [Look(8, 0.008)]
    assert looks_of(FixedCount(5), 0.01, np.ones(32)) == [Look(5, 0.01)]
