"""Compares two arms of independent runs, by the permutation test of the difference in means.

Swapping k runs of the idea with k of the baseline gives a difference at least as extreme as a positive
observed one exactly when the idea's k have no greater mean. So, as with sign flips, the test counts
such gaps between means, and the ends of its interval are their order statistics.
"""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from bench.core.record import Interval
from bench.core.verdict import BETTER
from bench.core.warning import ResultWarning
from bench.stats import power
from bench.stats.comparison import (
    ALPHA,
    DEFAULT_EFFECT,
    Comparison,
    against_margin,
    agreeing,
    as_scores,
    check_settings,
    percent_of,
    power_and_sampling_warnings,
    relative,
    rounding,
    verdict_of,
)
from bench.stats.signflip import SAMPLES, Floats

EXACT_SPLITS = 3_000_000  # enough for 12 runs against 12


def compare_unpaired(
    baseline: ArrayLike,
    idea: ArrayLike,
    *,
    higher_is_better: bool = False,
    margin: float | None = None,
    effect: float | None = None,
    alpha: float = ALPHA,
) -> Comparison:
    """Compares independent runs, with the options of `compare_paired`. p is twice the smaller tail."""
    check_settings(alpha, margin, effect)
    baseline = np.sort(as_scores("baseline", baseline))
    idea = np.sort(as_scores("idea", idea))
    effect = DEFAULT_EFFECT if effect is None else float(effect)
    delta, level = float(idea.mean() - baseline.mean()), abs(float(baseline.mean()))
    runs = len(baseline) + len(idea)

    gaps = _gaps(baseline, idea)
    exact = _splits(len(baseline), len(idea)) <= EXACT_SPLITS
    slack = sum(_typical_rounding(scores) for scores in (baseline, idea))
    tail = 1 + int(min(np.sum(gaps <= slack), np.sum(gaps >= -slack)))
    p_value = min(1.0, 2 * tail / (1 + len(gaps)))
    verdict = verdict_of(p_value <= alpha, delta, higher_is_better)
    ci95 = agreeing(_interval(gaps, alpha), p_value <= alpha)

    relative_change = relative_ci95 = mde = mde80 = seeds_needed = None
    if min(baseline[0], idea[0]) > 0:
        logs = np.log(baseline), np.log(idea)
        log_ratio = float(logs[1].mean() - logs[0].mean())
        relative_change, relative_ci95 = relative(log_ratio, _interval(_gaps(*logs), alpha))
    if runs > 2:
        spread = math.hypot(*(baseline - baseline.mean()), *(idea - idea.mean())) / math.sqrt(runs - 2)
        error = spread * math.sqrt(1 / len(baseline) + 1 / len(idea))
        mde = power.t_quantile(runs - 2, 0.975) * error
        mde80 = power.t_detectable(runs - 2, alpha) * error if ci95 else None
        seeds_needed = power.seeds_needed(effect * level, spread, lambda seeds: _detectable(seeds, alpha))
    below = np.searchsorted(baseline, idea, "left") + np.searchsorted(baseline, idea, "right")
    idea_higher = float(below.sum()) / (2 * len(baseline) * len(idea))  # a tie counts half

    comparison = Comparison(
        delta_mean=delta,
        n_baseline=len(baseline),
        n_idea=len(idea),
        ci95=ci95,
        p_value=p_value,
        p_exact=exact,
        p_error=None if exact else math.sqrt(p_value * (2 - p_value) / SAMPLES),
        alpha=float(alpha),
        verdict=verdict,
        system_worked=verdict == BETTER,
        relative_change=relative_change,
        relative_ci95=relative_ci95,
        probability_of_improvement=idea_higher if higher_is_better else 1 - idea_higher,
        mde=mde,
        mde_rel_pct=percent_of(mde, level),
        mde80=mde80,
        effect=effect,
        seeds_needed=seeds_needed,
        margin=None if margin is None else float(margin),
    )
    if margin is None:
        return comparison
    return comparison.replace(**against_margin(_interval(gaps, 2 * alpha), margin * level, higher_is_better))


def warnings(comparison: Comparison) -> list[ResultWarning]:
    """The warnings `underpowered` and `inexact_p`, where they apply."""
    if comparison.ci95 is not None:
        return power_and_sampling_warnings(
            comparison, min(comparison.n_baseline or 0, comparison.n_idea or 0)
        )
    fewest = next(
        seeds for seeds in itertools.count(2) if math.isfinite(_detectable(seeds, comparison.threshold))
    )
    message = (
        f"p cannot reach {comparison.threshold:.3g} with {comparison.n_baseline} runs against "
        f"{comparison.n_idea}, however large the difference. {fewest} of each are the least that can."
    )
    return [ResultWarning("underpowered", message)]


def _splits(n_baseline: int, n_idea: int) -> int:
    """The number of ways to assign the runs to the arms. Beyond 64 runs an arm, it is only a lower bound."""
    return math.comb(n_baseline + n_idea, min(n_baseline, n_idea, 64))


def _detectable(seeds: int, alpha: float) -> float:
    if _splits(seeds, seeds) < 2 / alpha:
        return math.inf
    return power.t_detectable(2 * seeds - 2, alpha) * math.sqrt(2 / seeds)


def _typical_rounding(scores: Floats) -> float:
    """The median rounding error, since one huge score must not turn every other gap into a tie."""
    errors = rounding(scores) + len(scores) * np.finfo(float).eps * np.abs(scores)
    return float(np.median(errors[scores != 0])) if scores.any() else 0.0


def _interval(gaps: Floats, alpha: float) -> Interval | None:
    rank = math.floor(alpha * (1 + len(gaps)) / 2)
    return (float(gaps[rank - 1]), float(gaps[-rank])) if rank else None


def _gaps(baseline: Floats, idea: Floats) -> Floats:
    """The sorted gaps of all swaps: the mean of the idea's swapped runs minus that of the baseline's."""
    if _splits(len(baseline), len(idea)) > EXACT_SPLITS:
        return np.sort(_sampled_gaps(baseline, idea))

    def means(scores: Floats, size: int) -> Floats:
        return np.array(list(itertools.combinations(scores.tolist(), size))).mean(axis=1)

    sizes = range(1, min(len(baseline), len(idea)) + 1)
    gaps = [np.subtract.outer(means(idea, size), means(baseline, size)).ravel() for size in sizes]
    return np.sort(np.concatenate(gaps))


def _sampled_gaps(baseline: Floats, idea: Floats) -> Floats:
    generator = np.random.default_rng(0)
    sizes = generator.hypergeometric(len(baseline), len(idea), len(idea), size=SAMPLES - 1)
    sizes = np.maximum(sizes, 1)  # the empty swap, one in millions, is already counted

    def sums(scores: Floats) -> Floats:
        """Selection sampling: each run is taken with the chance that fills the rest of its subset."""
        wanted, total = sizes.copy(), np.zeros(len(sizes))
        for index, score in enumerate(scores):
            taken = generator.random(len(sizes)) * (len(scores) - index) < wanted
            total += score * taken
            wanted -= taken
        return total

    return (sums(idea) - sums(baseline)) / sizes
