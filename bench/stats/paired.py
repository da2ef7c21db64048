"""Compares two arms on the same seeds, which gives the `comparison` of a report."""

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
    ExampleLuck,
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
from bench.stats.luck import Jackknives, SeedValues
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
    jackknives: Jackknives = (None, None),
) -> Comparison:
    """Compares finite scores that are paired by position, with the sign-flip test.

    Args:
        margin: The arms are `equivalent` if they differ by less than this fraction of the baseline's mean.
        effect: The difference that `seeds_needed` is for, as a fraction of the baseline's mean (default 0.1).
        alpha: The largest significant p. The intervals have level 1 - alpha, so the smaller threshold of
            a repeated look or of Holm's correction widens them, and they keep 95% coverage.
        jackknives: Each arm's scores without each block of test examples, on fixed data. The sampling
            noise of the examples then counts too, in p and in the intervals.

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
    theirs, ours = map(SeedValues.of, (baseline, idea), jackknives)
    differences = ours - theirs
    diffs, n_pairs = differences.per_seed, len(idea)
    delta, level = differences.mean, abs(theirs.mean)

    errors = rounding(baseline) + rounding(idea)
    p_value = differences.p_value(errors)
    p_error = signflip.p_error(p_value, n_pairs)
    verdict = verdict_of(p_value <= alpha, delta, higher_is_better)
    relative_change, relative_ci95 = _relative_change(theirs, ours, alpha)
    gains = diffs if higher_is_better else -diffs
    wins, ties = int(np.sum(gains > 0)), int(np.sum(gains == 0))

    mde = mde80 = seeds_needed = None
    if n_pairs > 1:
        deviation = spread(diffs)
        mde = power.t_quantile(n_pairs - 1, 0.975) * deviation / math.sqrt(n_pairs)
        mde80, seeds_needed = _power(differences, deviation, effect * level, alpha)

    comparison = Comparison(
        delta_mean=delta,
        per_seed_diffs=tuple(diffs.tolist()),
        idea_wins=wins,
        n_pairs=n_pairs,
        ci95=agreeing(differences.interval(alpha), p_value <= alpha),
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
        examples=_example_luck(differences, errors),
    )
    if margin is None:
        return comparison
    one_sided = differences.interval(2 * alpha)
    return comparison.replace(**against_margin(one_sided, float(margin) * level, higher_is_better))


def never_trained(n_pairs: int, *diverged: int) -> bool:
    """Whether any arm diverged on every seed, given each arm's count of diverged seeds."""
    return max(diverged) >= n_pairs


def barring_untrained(comparison: Comparison, *diverged: int) -> Comparison:
    """Withdraws a win or an equivalence if an arm diverged on every seed, since that shows neither."""
    if not never_trained(len(comparison.diffs), *diverged):
        return comparison
    verdict = NO_DIFFERENCE if comparison.verdict == BETTER else comparison.verdict
    return comparison.replace(verdict=verdict, system_worked=False, **_NOT_SHOWN)


def with_misses(comparison: Comparison, *missed: int) -> Comparison:
    """Withdraws an equivalence if an arm's count of seeds that missed the target is not 0.

    The costs of those seeds are unknown, so they cannot be called alike.
    """
    return comparison.replace(imputed=True, **_NOT_SHOWN) if any(missed) else comparison


def withheld(comparison: Comparison) -> Comparison:
    """The comparison without its verdict, for pairs that are copies of each other, so p means nothing."""
    return comparison.replace(verdict=NO_DIFFERENCE, system_worked=False, **_NOT_SHOWN)


def warnings(comparison: Comparison) -> list[ResultWarning]:
    """The warnings `underpowered` and `inexact_p`, where they apply."""
    fewest = signflip.fewest_pairs(comparison.threshold)
    if len(comparison.diffs) >= fewest:
        return power_and_sampling_warnings(comparison, len(comparison.diffs))
    message = (
        f"p cannot reach {comparison.threshold:.3g} below {fewest} pairs, so with {comparison.n_pairs} "
        "no difference is significant, however large. Run more seeds."
    )
    return [ResultWarning("underpowered", message)]


def _power(
    differences: SeedValues, deviation: float, effect: float, alpha: float
) -> tuple[float | None, int | None]:
    """The difference that is detected with 80% power, and the seeds needed to detect `effect` likewise."""
    detectable, n_pairs = functools.partial(power.detectable, alpha=alpha), len(differences.per_seed)
    if differences.influences is not None and differences.blocks < 2:
        return None, None
    errors = power.t_detectable(differences.blocks - 1, alpha) if differences.blocks else 0.0
    floor, shared = errors * differences.error, errors * differences.shared_error
    mde80 = None
    if n_pairs >= signflip.fewest_pairs(alpha):
        mde80 = max(math.hypot(detectable(n_pairs) * deviation, shared), floor)
    if effect <= floor:
        return mde80, None
    return mde80, power.seeds_needed(effect * math.sqrt(1 - (shared / effect) ** 2), deviation, detectable)


def _example_luck(differences: SeedValues, errors: Floats) -> ExampleLuck | None:
    if differences.influences is None:
        return None
    diffs = differences.per_seed
    of_seeds = spread(diffs) / math.sqrt(len(diffs)) if len(diffs) > 1 else math.inf
    # The examples are the limit where they account for half of the whole variance or more.
    is_data = math.sqrt(2) * differences.error >= math.hypot(of_seeds, differences.shared_error)
    return ExampleLuck(
        blocks=differences.blocks,
        error=differences.error,
        shared_error=differences.shared_error,
        p_seeds=signflip.p_value(diffs, errors),
        p_examples=differences.p_examples,
        limited_by="examples" if is_data or differences.blocks < 2 else "seeds",
    )


def _relative_change(
    baseline: SeedValues, idea: SeedValues, alpha: float
) -> tuple[float | None, Interval | None]:
    if min(baseline.per_seed.min(), idea.per_seed.min()) <= 0:
        return None, None
    theirs, ours = (arm.mapped(np.log(arm.per_seed), 1 / arm.per_seed) for arm in (baseline, idea))
    log_ratios = ours - theirs
    return relative(float(log_ratios.per_seed.mean()), log_ratios.interval(alpha))
