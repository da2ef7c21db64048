"""The luck of the test examples, against SciPy and on simulated losses."""

import numpy as np
import pytest
from scipy import stats

from bench.stats.luck import BLOCKS, Jackknife, SeedValues
from bench.stats.paired import compare_paired


def jackknife(losses, factor=1.0):
    """From a loss for each seed and block."""
    rows = (losses.sum(1, keepdims=True) - losses) / (losses.shape[1] - 1)
    return Jackknife(without_block=rows.tolist(), variance_factor=factor)


def compared(baseline, idea, **options):
    return compare_paired(
        baseline.mean(1), idea.mean(1), jackknives=(jackknife(baseline), jackknife(idea)), **options
    )


def losses(draw, seeds, of_seeds, of_examples, shift=0.0, count=8):
    """Two arms whose difference has a part for each seed, one for each block, and some of its own."""
    baseline = 10 + draw.normal(size=(1, BLOCKS)) + np.zeros((count, 1))
    noise = of_seeds * draw.normal(size=(count, 1)) + of_examples * draw.normal(size=BLOCKS)
    return baseline, baseline + shift + noise + seeds * draw.normal(size=(count, BLOCKS))


def test_seeds_that_agree_leave_the_t_test_over_the_blocks():
    baseline, idea = losses(np.random.default_rng(0), 1e-9, 0, 1, shift=-0.5)
    found, expected = compared(baseline, idea), stats.ttest_rel(idea[0], baseline[0])
    assert (found.examples.p_seeds, found.examples.limited_by) == (2 / 256, "examples")
    assert found.p_value == pytest.approx(expected.pvalue, rel=1e-4)
    assert found.ci95 == pytest.approx(tuple(expected.confidence_interval()), rel=1e-4)


def test_examples_that_agree_leave_the_exact_test_over_the_seeds():
    baseline, idea = losses(np.random.default_rng(1), 0, 1, 0, shift=-1)
    found, plain = compared(baseline, idea), compare_paired(baseline.mean(1), idea.mean(1))
    assert (found.p_value, found.ci95) == (pytest.approx(plain.p_value), pytest.approx(plain.ci95))
    assert found.examples.limited_by == "seeds"


@pytest.mark.parametrize("sizes", [(0.1, 0, 1), (0.1, 0.35, 0.5), (1, 0, 0), (0.1, 1, 0.1)])
def test_equal_arms_are_declared_different_in_no_more_than_5_of_100(sizes):
    draw = np.random.default_rng(2)
    pairs = (losses(draw, *sizes) for _ in range(600))
    differences = [
        SeedValues.of(b.mean(1), jackknife(b)) - SeedValues.of(a.mean(1), jackknife(a)) for a, b in pairs
    ]
    false = sum(each.differs(0.05) for each in differences)
    assert stats.binomtest(false, 600, 0.05, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize("shift", np.linspace(0, 1.2, 7))
def test_p_is_the_level_at_which_the_interval_reaches_zero(shift):
    baseline, idea = losses(np.random.default_rng(3), 0.3, 0.3, 0.6, shift, count=12)
    differences = SeedValues.of(idea.mean(1), jackknife(idea)) - SeedValues.of(
        baseline.mean(1), jackknife(baseline)
    )
    p = differences.p_value()
    assert np.prod(differences.interval(min(p * 1.001, 0.999))) > 0 or p > 0.99
    assert np.prod(differences.interval(p * 0.999) or (0, 0)) <= 0


def test_the_variance_factor_scales_the_standard_error_of_a_mean():
    rows = np.random.default_rng(4).normal(size=(1, BLOCKS))
    assert SeedValues.of(rows.mean(1), jackknife(rows, 4.0)).error == pytest.approx(2 * stats.sem(rows[0]))


def test_a_test_of_one_block_gives_no_verdict_and_a_diverged_seed_no_luck():
    scores, unknown = np.linspace(1, 2, 8), Jackknife(without_block=[[np.nan] * BLOCKS] * 8)
    found = compare_paired(scores + 5, scores, jackknives=(unknown, unknown), margin=0.9)
    assert (found.p_value, found.ci95, found.equivalent) == (1, None, False)
    baseline, idea = losses(np.random.default_rng(5), 0, 0, 0, shift=-1)
    failed = Jackknife(without_block=[[], *jackknife(baseline).without_block[1:]])
    found = compare_paired(baseline.mean(1), idea.mean(1), jackknives=(failed, jackknife(idea)))
    assert (found.examples.error, found.p_value) == (pytest.approx(0, abs=1e-9), 2 / 256)


def test_no_count_of_seeds_is_advised_where_the_examples_hide_the_effect():
    found = compared(*losses(np.random.default_rng(6), 0.01, 0.01, 5))
    assert (found.seeds_needed, found.mde80 > 1) == (None, True)
