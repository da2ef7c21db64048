"""Recomputes a stored report's comparisons and signature checks from their per-seed values."""

import math

from bench.core.errors import InputError
from bench.core.warning import ResultWarning
from bench.report.arms import ArmRecord
from bench.report.record import RunRecord
from bench.stats.comparison import Comparison
from bench.stats.paired import barring_untrained, compare_paired, with_misses, withheld
from bench.workflows.compare.scores import arm_of, with_diverged_imputed


def require_direction(record: RunRecord) -> None:
    words = record.metric_direction.lower().replace("_", " ").split()
    if words not in (["lower", "is", "better"], ["higher", "is", "better"], ["lower"], ["higher"]):
        raise InputError(
            "`metric_direction` must be 'lower is better' or 'higher is better', "
            f"not {record.metric_direction!r:.60}."
        )


def recompute(
    record: RunRecord, arm: ArmRecord, stated: Comparison
) -> tuple[Comparison, list[ResultWarning]]:
    """The idea's comparison with one of the report's arms, with the options of the `stated` one."""
    scores, diffs = (arm.per_seed, record.idea.per_seed), stated.diffs
    if from_diffs := not all(scores):
        if not diffs or not all(map(math.isfinite, diffs)):
            raise InputError(
                "Nothing can be recomputed: there is neither `per_seed` for both arms "
                "nor a whole `comparison.per_seed_diffs`."
            )
        level = arm.mean or 0.0  # only sets the scale of `effect` and `margin`
        scores = [level] * len(diffs), [level + diff for diff in diffs]
    both = [arm_of("baseline", scores[0]), arm_of("idea", scores[1])]
    (baseline, idea), warnings = with_diverged_imputed(both, record.higher_is_better)
    comparison = compare_paired(
        baseline.per_seed,
        idea.per_seed,
        higher_is_better=record.higher_is_better,
        margin=stated.margin,
        effect=stated.effect,
        alpha=stated.threshold,
        jackknives=(arm.jackknife, record.idea.jackknife),
    )
    if from_diffs:
        comparison = comparison.replace(
            per_seed_diffs=stated.per_seed_diffs, relative_change=None, relative_ci95=None
        )
    comparison = comparison.replace(imputed=bool(warnings or arm.diverged or record.idea.diverged))
    comparison = with_misses(comparison, len(arm.arrival.missed), len(record.idea.arrival.missed))
    if record.repeats_one_pair:
        comparison = withheld(comparison)
    return barring_untrained(comparison, len(arm.diverged), len(record.idea.diverged)), warnings
