"""The record of a comparison, and what the paired and the unpaired test share."""

import math
import statistics
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from bench.core.errors import InputError, require_number
from bench.core.record import LARGEST_SCORE, Count, Flag, Interval, Number, Probability, Record, Score, one_of
from bench.core.text import number
from bench.core.verdict import BETTER, INVALID, NO_DIFFERENCE, WORSE
from bench.core.warning import ResultWarning
from bench.stats.signflip import Floats

ALPHA = 0.05
DEFAULT_EFFECT = 0.1
COST_TOLERANCE = 1.1  # costs within this factor count as equal

_IfUnpaired = Annotated[Count | None, Field(exclude_if=lambda count: count is None)]


class ExampleLuck(Record):
    """On fixed data, what the luck of the test examples adds to a comparison."""

    blocks: Count = 0  # below 2, the examples are too few for a verdict
    error: Number = None  # the standard error of `delta_mean` from the examples
    shared_error: Number = None  # the part of it that all seeds have in common
    p_seeds: Probability = None  # over the seeds alone
    p_examples: Probability = None  # over the blocks alone
    limited_by: Annotated[str, one_of("seeds", "examples")] = ""


class Comparison(Record):
    """The idea against another arm. Differences are the idea's score minus that arm's.

    Only unpaired runs have `n_baseline` and `n_idea`.
    """

    OPTIONAL = ("p_holm", "n_baseline", "n_idea", "no_worse", "examples")
    STRICT = ("per_seed_diffs",)

    delta_mean: Number = None
    ci95: Interval | None = None  # of level 1 - alpha, so it excludes zero exactly when p is significant
    p_value: Probability = None
    p_exact: Flag | None = None
    p_error: Number = None
    alpha: Probability = None
    verdict: Annotated[str, one_of(BETTER, NO_DIFFERENCE, WORSE, INVALID)] = ""
    system_worked: Flag = False
    relative_change: Number = None  # idea / baseline - 1, from log ratios
    relative_ci95: Interval | None = None
    probability_of_improvement: Probability = None
    mde: Number = None
    mde_rel_pct: Number = None
    mde80: Number = None
    effect: Number = None  # this and the margin are fractions of the baseline's mean
    seeds_needed: Count | None = None
    margin: Number = None
    equivalent: Flag | None = None
    no_worse: Flag | None = None  # whether the idea is shown not to trail by as much as the margin
    per_seed_diffs: tuple[Score, ...] | None = None
    idea_wins: Count | None = None
    n_pairs: Count | None = None
    n_baseline: _IfUnpaired = None
    n_idea: _IfUnpaired = None
    p_holm: Probability = None
    imputed: Flag = False
    examples: Annotated[ExampleLuck | None, Field(exclude_if=lambda luck: luck is None)] = None

    @property
    def diffs(self) -> list[float]:
        return list(self.per_seed_diffs or ())

    @property
    def ratio(self) -> float | None:
        """The idea's score over the other arm's, or None if its direction contradicts their difference.

        That can happen, since the ratio is a geometric mean, in which a seed with small scores counts fully.
        """
        if self.relative_change is None or self.relative_change * (self.delta_mean or 0) < 0:
            return None
        return 1 + self.relative_change

    @property
    def threshold(self) -> float:
        """The largest significant p. A report may hold itself to a stricter level, never a looser one."""
        return self.alpha if self.alpha is not None and 1e-12 < self.alpha < ALPHA else ALPHA

    @property
    def levelled_p(self) -> float:
        """The p-value, rescaled so that its threshold becomes 0.05. Without a test it is 1."""
        return 1.0 if self.p_value is None else min(1.0, self.p_value * (ALPHA / self.threshold))

    @property
    def level(self) -> str:
        """The confidence level of the intervals, such as "95%"."""
        return f"{100 * (1 - self.threshold):.4g}%"


def no_comparison() -> Comparison:
    """The empty comparison of an invalid experiment."""
    return Comparison(verdict=INVALID, per_seed_diffs=(), idea_wins=0, n_pairs=0)


def cost_ratio(more: Sequence[float], less: Sequence[float]) -> float:
    """The ratio of two arms' costs, given the cost of each seed; 1 if either is unknown.

    It is the larger of the ratios of the greatest and of the mean costs, so that one expensive choice
    among the other arm's seeds hides nothing.
    """
    if not (any(more) and any(less)):
        return 1.0
    return max(max(more) / max(less), statistics.fmean(more) / statistics.fmean(less))


def as_scores(arm: str, values: ArrayLike) -> Floats:
    try:
        scores = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {arm}'s scores must be numbers, one per seed: {error}") from None
    if scores.ndim != 1 or scores.size == 0:
        raise InputError(f"The {arm} needs a flat list with one score per seed, not shape {scores.shape}.")
    if len(unusable := np.flatnonzero(~(np.abs(scores) <= LARGEST_SCORE))):
        raise InputError(
            f"The {arm}'s score number {unusable[0] + 1} is {scores[unusable[0]]}. "
            f"Scores must be finite, and below {LARGEST_SCORE:g} in size."
        )
    return scores


def check_settings(alpha: float, margin: float | None, effect: float | None) -> None:
    for name, value in (("margin", margin), ("effect", effect)):
        if value is not None:
            require_number(name, value)
    require_number("alpha", alpha)
    if alpha >= 0.5:
        raise InputError(f"alpha is a rate of false verdicts and must be below 0.5, not {alpha!r}.")


def rounding(scores: Floats) -> Floats:
    """How far storage may have moved each score. Equal accuracies often arrive rounded to float32."""
    with np.errstate(over="ignore"):
        narrow = np.abs(scores).astype(np.float32)
    # Counts and halves fit float32 too, but were never rounded.
    was_float32 = np.array_equal(narrow, np.abs(scores)) and np.any(scores % 2**-8 != 0)
    return np.spacing(narrow).astype(float) if was_float32 else np.spacing(np.abs(scores))


def spread(values: Floats) -> float:
    """The standard deviation (ddof 1), without squares that could overflow or vanish."""
    return math.hypot(*(values - values.mean())) / math.sqrt(len(values) - 1)


def verdict_of(significant: bool, delta: float, higher_is_better: bool) -> str:
    if not significant:
        return NO_DIFFERENCE
    return BETTER if (delta > 0) == higher_is_better else WORSE


def agreeing(interval: Interval | None, significant: bool) -> Interval | None:
    """The interval, extended to zero if the test is not significant and only rounding excludes zero."""
    if interval is None or significant:
        return interval
    return min(interval[0], 0.0) + 0.0, max(interval[1], 0.0) + 0.0  # adding zero turns -0.0 into 0.0


def relative(log_ratio: float, interval: Interval | None) -> tuple[float | None, Interval | None]:
    """A mean log ratio and its interval as fractional changes, where those fit a float."""
    if max(log_ratio, *(interval or (0.0,))) > math.log(LARGEST_SCORE):
        return None, None
    return math.expm1(log_ratio), (math.expm1(interval[0]), math.expm1(interval[1])) if interval else None


def within(interval: Interval | None, bound: float) -> bool:
    return interval is not None and -bound < interval[0] and interval[1] < bound


def against_margin(interval: Interval | None, bound: float, higher_is_better: bool) -> dict[str, bool]:
    """The fields `equivalent` and `no_worse`, from the interval of two one-sided tests."""
    no_worse = interval is not None and (-interval[0] if higher_is_better else interval[1]) < bound
    return {"equivalent": within(interval, bound), "no_worse": no_worse}


def percent_of(value: float | None, level: float) -> float | None:
    percent = math.inf if value is None or level == 0 else 100 * value / level
    return percent if math.isfinite(percent) else None


def power_and_sampling_warnings(comparison: Comparison, seeds: int) -> list[ResultWarning]:
    found = []
    undecided = comparison.verdict == NO_DIFFERENCE and not comparison.equivalent
    if undecided and comparison.mde80 is not None and (comparison.seeds_needed or 0) > seeds:
        message = (
            f"{seeds} seeds reliably find only differences of {number(comparison.mde80)} or more. "
            f"Finding one of {100 * (comparison.effect or DEFAULT_EFFECT):g}% of the baseline's mean takes "
            f"about {comparison.seeds_needed:,} seeds."
        )
        found.append(ResultWarning("underpowered", message))
    elif undecided and comparison.examples and comparison.mde80 and comparison.seeds_needed is None:
        message = (
            f"These seeds and examples reliably find only differences of {number(comparison.mde80)} or more. "
            f"Finding one of {100 * (comparison.effect or DEFAULT_EFFECT):g}% of the baseline's mean takes "
            "more data."
        )
        found.append(ResultWarning("underpowered", message))
    if not comparison.p_exact:
        message = (
            f"There are too many seeds to enumerate, so p = {number(comparison.p_value)} is sampled, "
            f"with a standard error of {number(comparison.p_error, 2)}."
        )
        found.append(ResultWarning("inexact_p", message))
    return found
