import itertools
import math

import numpy as np
import pytest
from scipy import stats

from bench.stats import signflip


def scipy_p(diffs):
    return stats.permutation_test((diffs,), np.mean, permutation_type="samples", n_resamples=np.inf).pvalue


def integer_p(diffs):
    """The null distribution of whole numbers, by convolution: independent of any enumeration."""
    counts = np.ones(1)
    for size in np.abs(diffs):
        counts = np.pad(counts, (0, 2 * size)) + np.pad(counts, (2 * size, 0))
    sums = np.arange(len(counts)) - np.abs(diffs).sum()
    return counts[np.abs(sums) >= abs(diffs.sum())].sum() / counts.sum()


@pytest.mark.parametrize("n", [2, 3, 6, 8, 11])
def test_agrees_with_scipy(n):
    for diffs in np.random.default_rng(n).normal(0.4, 1, (5, n)):
        assert signflip.p_value(diffs) == pytest.approx(scipy_p(diffs))


@pytest.mark.parametrize("n", [8, 21, 32, 36])
@pytest.mark.parametrize("scale", [1, 0.1, 1e-12, 1e200])
def test_is_exact_with_ties_at_any_scale(n, scale):
    diffs = np.random.default_rng(n).integers(-4, 7, n)
    assert signflip.p_value(diffs * float(scale)) == integer_p(diffs)


@pytest.mark.parametrize("scale", [1, 1e-12])
def test_sums_that_differ_only_by_rounding_are_ties(scale):
    assert signflip.p_value(np.array([0.1, 0.2, -0.3, 0.5]) * scale) == 10 / 16


def test_one_huge_difference_does_not_swamp_the_rest():
    assert signflip.p_value(np.array([1e30, 0.1, 0.2, 0.3, 0.1, 0.2, 0.3, 0.4])) == 2 / 256


def test_a_sampled_p_is_repeatable_and_within_its_error():
    diffs = np.random.default_rng(0).integers(-9, 13, 60)
    sampled = signflip.p_value(diffs.astype(float))
    assert sampled == signflip.p_value(-diffs.astype(float))
    assert abs(sampled - integer_p(diffs)) < 4 * signflip.p_error(sampled, 60) < 0.02
    assert signflip.p_value(np.ones(60)) == 2 / signflip.SAMPLES


def test_the_interval_of_six_pairs_is_their_range():
    assert signflip.interval(np.array([3.0, -1, 4, 1, 5, 9]), 0.05) == (-1, 9)
    assert signflip.interval(np.array([3.0, -1, 4, 1, 5]), 0.05) is None


@pytest.mark.parametrize("n", [8, 13, 22])
def test_the_interval_ends_where_the_test_starts_to_reject(n):
    diffs = np.random.default_rng(n).standard_t(3, n)
    low, high = signflip.interval(diffs, 0.05)
    for end, outward in ((low, -1e-9), (high, 1e-9)):
        assert signflip.p_value(diffs - end - outward) <= 0.05 < signflip.p_value(diffs - end + outward)


@pytest.mark.parametrize("tied", [False, True])
def test_bisection_finds_the_ranked_subset_means(monkeypatch, tied):
    diffs = np.random.default_rng(1).normal(1, 2, 10).round(0 if tied else 9)
    means = sorted(np.mean(subset) for size in range(1, 11) for subset in itertools.combinations(diffs, size))
    rank = math.floor(0.025 * 2**10)
    monkeypatch.setattr(signflip, "LISTED_PAIRS", 0)
    assert signflip.interval(diffs, 0.05) == pytest.approx((means[rank - 1], means[-rank]), abs=1e-10)


def test_a_sampled_interval_is_near_the_t_interval():
    diffs = np.random.default_rng(0).normal(1, 1, 200)
    assert signflip.interval(diffs, 0.05) == pytest.approx(
        tuple(stats.ttest_1samp(diffs, 0).confidence_interval()), abs=0.005
    )
