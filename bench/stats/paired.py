"""Two arms on the same seeds: the `comparison` of a report."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from bench.core.errors import InputError
from bench.core.record import Interval
from bench.core.verdict import BETTER, NO_DIFFERENCE
from bench.core.warning import ResultWarning
from bench.stats import power, signflip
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
    spread,
    verdict_of,
)
from bench.stats.signflip import Floats

_NOT_SHOWN = {"equivalent": None, "no_worse": None}


def compare_paired(
    baseline: ArrayLike,
    idea: ArrayLike,
    *,
    higher_is_better: bool = False,
    margin: float | None = None,
    effect: float | None = None,
    alpha: float = ALPHA,
) -> Comparison:
    """Compares finite scores that are paired by position, with the sign-flip test.

    Args:
        margin: the arms are `equivalent` if they differ by less than this fraction of the baseline's mean.
        effect: the fraction of the baseline's mean that `seeds_needed` is for; 0.1 unless given.
        alpha: the largest significant p. The intervals have level 1 - alpha, so the smaller threshold of
            a repeated look or of Holm's correction widens them, and they keep 95% coverage.

    >>> compare_paired([2.0, 2.1, 2.2, 2.3, 2.4, 2.5], [1.0, 1.2, 1.1, 1.4, 1.3, 1.2]).p_value
    0.03125
    """
    check_settings(alpha, margin, effect)
    baseline, idea = as_scores("baseline", baseline), as_scores("idea", idea)
    if len(baseline) != len(idea):
        raise InputError(
            f"Paired scores need one of each arm per seed, but the baseline has {len(baseline)} "
            f"and the idea {len(idea)}."
        )
    effect = DEFAULT_EFFECT if effect is None else float(effect)
    diffs, n_pairs = idea - baseline, len(idea)
    delta, level = math.fsum(diffs) / n_pairs, abs(math.fsum(baseline)) / n_pairs

    errors = rounding(baseline) + rounding(idea)
    p_value = signflip.p_value(diffs, errors)
    p_error = signflip.p_error(p_value, n_pairs)
    verdict = verdict_of(p_value <= alpha, delta, higher_is_better)
    relative_change, relative_ci95 = _relative_change(baseline, idea, alpha)
    gains = diffs if higher_is_better else -diffs
    wins, ties = int(np.sum(gains > 0)), int(np.sum(gains == 0))

    mde = mde80 = seeds_needed = None
    if n_pairs > 1:
        deviation = spread(diffs)
        detectable = functools.partial(power.detectable, alpha=alpha)
        mde = power.t_quantile(n_pairs - 1, 0.975) * deviation / math.sqrt(n_pairs)
        mde80 = detectable(n_pairs) * deviation if n_pairs >= signflip.fewest_pairs(alpha) else None
        seeds_needed = power.seeds_needed(effect * level, deviation, detectable)

    comparison = Comparison(
        delta_mean=delta,
        per_seed_diffs=tuple(diffs.tolist()),
        idea_wins=wins,
        n_pairs=n_pairs,
        ci95=agreeing(signflip.interval(diffs, alpha), p_value <= alpha),
        p_value=p_value,
        p_exact=p_error is None,
        p_error=p_error,
        alpha=float(alpha),
        verdict=verdict,
        system_worked=verdict == BETTER,
        relative_change=relative_change,
        relative_ci95=relative_ci95,
        probability_of_improvement=(wins + ties / 2) / n_pairs,
        mde=mde,
        mde_rel_pct=percent_of(mde, level),
        mde80=mde80,
        effect=effect,
        seeds_needed=seeds_needed,
        margin=None if margin is None else float(margin),
    )
    if margin is None:
        return comparison
    one_sided = signflip.interval(diffs, 2 * alpha)
    return comparison.replace(**against_margin(one_sided, float(margin) * level, higher_is_better))


def never_trained(n_pairs: int, *diverged: int) -> bool:
    """Whether an arm diverged on every seed, from each arm's count of diverged seeds."""
    return max(diverged) >= n_pairs


def barring_untrained(comparison: Comparison, *diverged: int) -> Comparison:
    """An arm that never trained shows neither that the idea beats it nor that the two are alike."""
    if not never_trained(len(comparison.diffs), *diverged):
        return comparison
    verdict = NO_DIFFERENCE if comparison.verdict == BETTER else comparison.verdict
    return comparison.replace(verdict=verdict, system_worked=False, **_NOT_SHOWN)


def with_misses(comparison: Comparison, *missed: int) -> Comparison:
    """From each arm's count of seeds that never reach a target. Their costs are unknown, and not alike."""
    return comparison.replace(imputed=True, **_NOT_SHOWN) if any(missed) else comparison


def withheld(comparison: Comparison) -> Comparison:
    """For pairs that are copies of one another, whose p means nothing."""
    return comparison.replace(verdict=NO_DIFFERENCE, system_worked=False, **_NOT_SHOWN)


def warnings(comparison: Comparison) -> list[ResultWarning]:
    """`underpowered` and `inexact_p`, where they apply."""
    fewest = signflip.fewest_pairs(comparison.threshold)
    if len(comparison.diffs) >= fewest:
        return power_and_sampling_warnings(comparison, len(comparison.diffs))
    message = (
        f"p cannot reach {comparison.threshold:.3g} below {fewest} pairs, so with {comparison.n_pairs} "
        "no difference is significant, however large. Run more seeds."
    )
    return [ResultWarning("underpowered", message)]


def _relative_change(baseline: Floats, idea: Floats, alpha: float) -> tuple[float | None, Interval | None]:
    if min(baseline.min(), idea.min()) <= 0:
        return None, None
    log_ratios = np.log(idea) - np.log(baseline)
    return relative(float(log_ratios.mean()), signflip.interval(log_ratios, alpha))
