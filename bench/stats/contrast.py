"""What paired and unpaired comparisons share: the record, the checks of their input, and their warnings."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bench.core.errors import InputError, require_number
from bench.core.text import number
from bench.core.verdict import BETTER, NO_DIFFERENCE, WORSE
from bench.core.warning import ResultWarning
from bench.stats.signflip import Floats

ALPHA = 0.05
DEFAULT_EFFECT = 0.1
COST_TOLERANCE = 1.1  # costs within this factor count as equal
_LARGEST_SCORE = 1e300  # leaves room for sums

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """The idea against the baseline. Differences are idea minus baseline, whichever direction is better."""

    delta_mean: float
    ci95: Interval | None  # of level 1 - alpha, so it excludes zero exactly when the verdict is significant
    p_value: float
    p_exact: bool
    p_error: float | None
    alpha: float
    verdict: str
    system_worked: bool
    relative_change: float | None  # idea / baseline - 1, from log ratios
    relative_ci95: Interval | None
    probability_of_improvement: float
    mde: float | None
    mde_rel_pct: float | None
    mde80: float | None
    effect: float  # this and the margin are fractions of the baseline's mean
    seeds_needed: int | None
    margin: float | None
    equivalent: bool | None

    def to_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


def as_scores(arm: str, values: ArrayLike) -> Floats:
    try:
        scores = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {arm}'s scores must be numbers, one per seed: {error}") from None
    if scores.ndim != 1 or scores.size == 0:
        raise InputError(f"The {arm} needs a flat list with one score per seed, not shape {scores.shape}.")
    if len(unusable := np.flatnonzero(~(np.abs(scores) <= _LARGEST_SCORE))):
        raise InputError(
            f"The {arm}'s score number {unusable[0] + 1} is {scores[unusable[0]]}. "
            f"Scores must be finite, and below {_LARGEST_SCORE:g} in size."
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
    """An end that only rounding keeps from zero is put on it, as the test treats that tie."""
    if interval is None or significant:
        return interval
    return min(interval[0], 0.0) + 0.0, max(interval[1], 0.0) + 0.0  # adding zero turns -0.0 into 0.0


def relative(log_ratio: float, interval: Interval | None) -> tuple[float | None, Interval | None]:
    """A mean log ratio and its interval as fractional changes, where those fit a float."""
    if max(log_ratio, *(interval or (0.0,))) > math.log(_LARGEST_SCORE):
        return None, None
    return math.expm1(log_ratio), (math.expm1(interval[0]), math.expm1(interval[1])) if interval else None


def within(interval: Interval | None, bound: float) -> bool:
    return interval is not None and -bound < interval[0] and interval[1] < bound


def percent_of(value: float | None, level: float) -> float | None:
    percent = math.inf if value is None or level == 0 else 100 * value / level
    return percent if math.isfinite(percent) else None


def power_and_sampling_notices(contrast: Contrast, seeds: int) -> list[ResultWarning]:
    found = []
    undecided = contrast.verdict == NO_DIFFERENCE and not contrast.equivalent
    if undecided and contrast.mde80 is not None and (contrast.seeds_needed or 0) > seeds:
        message = (
            f"{seeds} seeds reliably find only differences of {number(contrast.mde80)} or more. "
            f"Finding one of {100 * contrast.effect:g}% of the baseline's mean takes about "
            f"{contrast.seeds_needed:,} seeds."
        )
        found.append(ResultWarning("underpowered", message))
    if not contrast.p_exact:
        message = (
            f"There are too many seeds to enumerate, so p = {number(contrast.p_value)} is sampled, "
            f"with a standard error of {number(contrast.p_error, 2)}."
        )
        found.append(ResultWarning("inexact_p", message))
    return found
