"""Saved runs that are shown together, and their verdicts after Holm's correction for all of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.core.verdict import BETTER, FAILED, NO_DIFFERENCE, WORSE
from bench.report.record import RunRecord
from bench.stats import holm, signflip
from bench.stats.comparison import ALPHA, within
from bench.stats.gain import gains
from bench.stats.paired import never_trained


@dataclass(frozen=True)
class Corrected:
    practical: str
    system: str
    p_holm: float | None  # None without a test


def corrected(family: Sequence[RunRecord | None], wins_only: bool = False) -> list[Corrected]:
    """None stands for a run that failed. Like an invalid one it counts, with p = 1.

    Leaving it out would make the others' thresholds depend on what went wrong.

    Args:
        wins_only: As in a confirmation, an idea that is behind counts with p = 1 too.
    """
    p_values = [None if record is None else _evidence(record, wins_only) for record in family]
    counted = [1.0 if p_value is None else p_value for p_value in p_values]
    return [
        _judged(record, None if p_value is None else adjusted, threshold)
        for record, p_value, adjusted, threshold in zip(
            family, p_values, holm.holm(counted), holm.thresholds(counted), strict=True
        )
    ]


def gains_of(record: RunRecord) -> list[float]:
    """The idea's gain on each of the report's seeds; none where it lacks an arm's scores."""
    baseline, idea = record.baseline.per_seed, record.idea.per_seed
    if not idea or len(idea) != len(baseline) or not all(map(math.isfinite, baseline + idea)):
        return []
    found = gains(baseline, idea, record.higher_is_better)
    if never_trained(len(idea), len(record.baseline.diverged), len(record.idea.diverged)):
        found = np.minimum(found, 0.0)
    return found.tolist()


def _evidence(record: RunRecord, wins_only: bool) -> float | None:
    comparison = record.comparison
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
    return Corrected(verdict.practical, verdict.system, p_holm)


def _is_equivalent(record: RunRecord, alpha: float) -> bool:
    """Calling two arms alike is a claim as well, so it is held to the corrected threshold."""
    diffs = record.comparison.diffs
    if not record.comparison.equivalent or not diffs or not all(map(math.isfinite, diffs)):
        return False
    bound = (record.comparison.margin or 0) * abs(record.baseline.mean or 0)
    return within(signflip.interval(np.array(diffs), 2 * alpha), bound)
