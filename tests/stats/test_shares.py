import numpy as np
import pytest
from scipy.stats import binomtest, permutation_test

from bench.stats import shares
from bench.stats.luck import SeedValues


def share_of(lost, gained):
    return shares.share_of(SeedValues.of(lost), SeedValues.of(gained))


def test_the_ends_are_where_scipy_s_test_begins_to_reject():
    draw = np.random.default_rng(0)
    gained = draw.normal(1, 0.2, 8)
    lost = 0.4 * gained + draw.normal(0, 0.1, 8)
    share, (low, high) = share_of(lost, gained)

    def p(candidate):
        return permutation_test([lost - candidate * gained], np.mean, permutation_type="samples").pvalue

    assert share == pytest.approx(lost.mean() / gained.mean())
    assert max(p(low - 1e-4), p(high + 1e-4)) <= 0.05 < min(p(low + 1e-4), p(high - 1e-4))


@pytest.mark.parametrize("truth", [0.0, 0.5, 1.0])
def test_the_interval_covers_the_true_share_in_95_of_100(truth):
    covered = []
    for baseline, idea, ablation in np.random.default_rng(1).normal(0, 0.15, (200, 3, 8)):
        _, (low, high) = share_of(truth + ablation - idea, 1 + baseline - idea)
        covered.append(low <= truth <= high)
    assert binomtest(sum(covered), len(covered), 0.953).pvalue > 0.01  # the test's level on 8 seeds is 12/256


def test_a_gain_that_could_be_zero_bounds_no_share():
    assert share_of(np.ones(8), np.array([1.0, -0.9] * 4))[1] is None
