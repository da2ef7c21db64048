"""Saved runs that are shown together, and their verdicts after Holm's correction for all of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.core.verdict import BETTER, INVALID, NO_DIFFERENCE, WORSE, judge
from bench.report.fields import list_at, number_at, scores_at
from bench.report.view import View
from bench.stats import holm, signflip
from bench.stats.contrast import ALPHA, within
from bench.stats.gain import gains
from bench.stats.paired import never_trained

FAILED = "failed"  # in place of a practical verdict, for a run that gave no report


@dataclass(frozen=True)
class Corrected:
    practical: str
    system: str
    p_holm: float | None  # None without a test


def corrected(family: Sequence[View | None], wins_only: bool = False) -> list[Corrected]:
    """None stands for a run that failed. Like an invalid one it counts, with p = 1.

    Leaving it out would make the others' thresholds depend on what went wrong.

    Args:
        wins_only: As in a confirmation, an idea that is behind counts with p = 1 too.
    """
    p_values = [None if view is None else _evidence(view, wins_only) for view in family]
    counted = [1.0 if p_value is None else p_value for p_value in p_values]
    return [
        _judged(view, None if p_value is None else adjusted, threshold)
        for view, p_value, adjusted, threshold in zip(
            family, p_values, holm.holm(counted), holm.thresholds(counted), strict=True
        )
    ]


def gains_of(view: View) -> list[float]:
    """The idea's gain on each of the report's seeds; none where it lacks an arm's scores."""
    baseline, idea = scores_at(view.baseline), scores_at(view.idea)
    if not idea or len(idea) != len(baseline) or not all(map(math.isfinite, baseline + idea)):
        return []
    found = gains(baseline, idea, view.higher_is_better)
    if never_trained(len(idea), *(len(list_at(arm, "diverged")) for arm in (view.baseline, view.idea))):
        found = np.minimum(found, 0.0)
    return found.tolist()


def _evidence(view: View, wins_only: bool) -> float | None:
    p_value, verdict = number_at(view.comparison, "p_value"), view.comparison.get("verdict")
    if p_value is None or not 0 <= p_value <= 1 or verdict == INVALID:
        return None
    if wins_only and view.lead(view.comparison) <= 0:
        return 1.0
    levelled = holm.levelled(p_value, _alpha(view))
    # A win that the run itself withheld must not loosen the others' thresholds either.
    return 1.0 if levelled <= ALPHA and verdict not in (BETTER, WORSE) else levelled


def _judged(view: View | None, p_holm: float | None, threshold: float) -> Corrected:
    if view is None:
        return Corrected(FAILED, FAILED, None)
    alone = str(view.comparison.get("verdict"))
    stands = alone == INVALID or (p_holm is not None and p_holm <= ALPHA)
    verdict = judge(
        alone if stands else NO_DIFFERENCE,
        mechanism_confirmed=view.mechanism.get("confirmed") is True,
        doubted=bool(view.doubts),
        equivalent=_is_equivalent(view, threshold * _alpha(view) / ALPHA),
    )
    return Corrected(verdict.practical, verdict.system, p_holm)


def _is_equivalent(view: View, alpha: float) -> bool:
    """Calling two arms alike is a claim as well, so it is held to the corrected threshold."""
    diffs = scores_at(view.comparison, "per_seed_diffs")
    if view.comparison.get("equivalent") is not True or not diffs or not all(map(math.isfinite, diffs)):
        return False
    bound = (number_at(view.comparison, "margin") or 0) * abs(number_at(view.baseline, "mean") or 0)
    return within(signflip.interval(np.array(diffs), 2 * alpha), bound)


def _alpha(view: View) -> float:
    stated = number_at(view.comparison, "alpha")
    return stated if stated is not None and 1e-12 < stated < ALPHA else ALPHA
