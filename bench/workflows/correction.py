"""The verdicts of saved runs that are shown together, after Holm's correction for all of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.core.verdict import BETTER, FAILED, NO_DIFFERENCE, WORSE
from bench.core.warning import ResultWarning, against_the_win, codes_of
from bench.report.record import RunRecord
from bench.stats.comparison import ALPHA, Comparison, within
from bench.stats.family import holm, p_holm
from bench.stats.gain import gains_with_luck
from bench.stats.luck import SeedValues
from bench.stats.paired import never_trained


@dataclass(frozen=True)
class Corrected:
    practical: str
    system: str
    p_holm: float | None  # None without a test
    doubts: Sequence[ResultWarning] = ()


def corrected(family: Sequence[RunRecord | None], wins_only: bool = False) -> list[Corrected]:
    """Each run's verdict after the correction. None stands for a failed run, which counts too.

    Args:
        wins_only: Whether to judge as a confirmation does. An idea that is behind then counts with p = 1,
            and a win must also hold, after the correction, against each baseline of equal cost or recipe.
    """
    p_values = [_evidence(record, record.comparison, wins_only) if record else None for record in family]
    if wins_only:
        family = _held_to_their_controls(family, [1.0 if p is None else p for p in p_values])
    return [
        _judged(record, each.p_holm, each.threshold)
        for record, each in zip(family, holm(p_values), strict=True)
    ]


def control_comparisons(record: RunRecord) -> dict[str, Comparison]:
    """The idea's comparison with each stronger form of the baseline, by role."""
    return {role: arm.comparison for role, arm in record.stronger_baselines.items()}


def gains_of(record: RunRecord) -> SeedValues:
    """The idea's gain on each of the report's seeds. It is empty if an arm's scores are missing."""
    baseline, idea = record.baseline.per_seed, record.idea.per_seed
    if not idea or len(idea) != len(baseline) or not all(map(math.isfinite, baseline + idea)):
        return SeedValues.of([])
    found = gains_with_luck(record.baseline.values, record.idea.values, record.higher_is_better)
    if never_trained(len(idea), len(record.baseline.diverged), len(record.idea.diverged)):
        return SeedValues.of(np.minimum(found.per_seed, 0.0))
    return found


def _held_to_their_controls(
    family: Sequence[RunRecord | None], p_values: Sequence[float]
) -> list[RunRecord | None]:
    """Doubts a win unless its largest p, over the baseline and its stronger forms, passes the correction."""
    controls = [
        {
            role: _evidence(record, each, wins_only=True) or 1.0
            for role, each in control_comparisons(record).items()
        }
        if record
        else {}
        for record in family
    ]
    largest = p_holm([max([own, *others.values()]) for own, others in zip(p_values, controls, strict=True)])

    def held(
        record: RunRecord | None, own: float, others: dict[str, float], joint: float
    ) -> RunRecord | None:
        if record is None or not others or not own <= ALPHA < joint:
            return record
        is_recipe = max(others, key=others.__getitem__) == "recipe"
        code, kind = ("confounded", "the idea's recipe") if is_recipe else ("cost_mismatch", "equal cost")
        message = f"With the baseline of {kind} counted in, p is {joint:.2g} after the correction."
        return (
            record
            if code in codes_of(record.doubts)
            else record.replace(doubts=[*record.doubts, ResultWarning(code, message)])
        )

    return list(map(held, family, p_holm(p_values), controls, largest))


def _evidence(record: RunRecord, comparison: Comparison, wins_only: bool) -> float | None:
    if comparison.p_value is None or not 0 <= comparison.p_value <= 1 or record.is_invalid:
        return None
    # A win that the run itself withheld must not loosen the others' thresholds either.
    is_withheld = comparison.levelled_p <= ALPHA and comparison.verdict not in (BETTER, WORSE)
    return 1.0 if is_withheld or (wins_only and record.lead(comparison) <= 0) else comparison.levelled_p


def _judged(record: RunRecord | None, p_holm: float | None, threshold: float) -> Corrected:
    if record is None:
        return Corrected(FAILED, FAILED, None)
    stands = record.is_invalid or (p_holm is not None and p_holm <= ALPHA)
    comparison = record.comparison.replace(
        verdict=record.comparison.verdict if stands else NO_DIFFERENCE,
        equivalent=_is_equivalent(record, threshold * record.comparison.threshold / ALPHA),
    )
    verdict = record.replace(comparison=comparison).verdict
    return Corrected(verdict.practical, verdict.system, p_holm, against_the_win(record.doubts))


def _is_equivalent(record: RunRecord, alpha: float) -> bool:
    """Whether the arms are still equivalent at the corrected threshold, since that is a claim too."""
    diffs = record.comparison.diffs
    if not record.comparison.equivalent or not diffs or not all(map(math.isfinite, diffs)):
        return False
    bound = (record.comparison.margin or 0) * abs(record.baseline.mean or 0)
    return within(record.differences(record.baseline, record.comparison).interval(2 * alpha), bound)
