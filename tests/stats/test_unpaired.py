import numpy as np
import pytest
from scipy import stats

from bench.core.verdict import BETTER, NO_DIFFERENCE
from bench.stats import unpaired
from bench.stats.unpaired import compare_unpaired


@pytest.mark.parametrize("sizes", [(2, 2), (5, 5), (4, 8), (7, 3)])
@pytest.mark.parametrize("decimals", [1, 9])
def test_agrees_with_scipy(sizes, decimals):
    generator = np.random.default_rng(sum(sizes))
    baseline, idea = (generator.normal(at / 3, 0.3, n).round(decimals) for at, n in enumerate(sizes))
    whole = [(arm * 10**decimals).round() for arm in (idea, baseline)]
    expected = stats.permutation_test(whole, lambda a, b, axis: a.sum(axis), n_resamples=np.inf)
    result = compare_unpaired(baseline, idea, higher_is_better=True)
    assert result.p_value == pytest.approx(expected.pvalue)
    u = stats.mannwhitneyu(idea, baseline).statistic
    assert result.probability_of_improvement == pytest.approx(u / np.prod(sizes))


def test_the_interval_ends_where_the_test_starts_to_reject():
    baseline, idea = np.random.default_rng(0).normal(size=(2, 6))
    low, high = compare_unpaired(baseline, idea).ci95
    for end, outward in ((low, -1e-9), (high, 1e-9)):
        assert compare_unpaired(baseline, idea - end - outward).verdict != NO_DIFFERENCE
        assert compare_unpaired(baseline, idea - end + outward).verdict == NO_DIFFERENCE


def test_sampling_agrees_with_enumeration(monkeypatch):
    generator = np.random.default_rng(0)
    arms = generator.normal(size=9), generator.normal(0.5, size=11)
    exact = compare_unpaired(*arms)
    monkeypatch.setattr(unpaired, "EXACT_SPLITS", 0)
    sampled = compare_unpaired(*arms)
    assert (exact.p_exact, sampled.p_exact) == (True, False)
    assert abs(sampled.p_value - exact.p_value) < 4 * sampled.p_error
    assert sampled.ci95 == pytest.approx(exact.ci95, abs=0.02)


def test_four_runs_of_each_are_the_least():
    few = compare_unpaired([5, 6, 7], [1, 2, 3])
    assert (few.p_value, few.verdict) == (2 / 20, NO_DIFFERENCE)
    assert "4 of each" in unpaired.warnings(few)[0].message
    assert compare_unpaired([5, 6, 7, 8], [1, 2, 3, 4]).verdict == BETTER
    assert compare_unpaired([1] * 5, [1] * 5).p_value == 1
