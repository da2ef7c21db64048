"""Recomputes a stored report's comparisons and signature checks from their per-seed values."""

import math
from dataclasses import replace

from bench.core.errors import InputError
from bench.core.record import Json
from bench.core.verdict import is_broken
from bench.core.warning import ResultWarning
from bench.report.fields import list_at, number_at, object_at, objects_at, scores_at
from bench.report.reading import is_number
from bench.stats.contrast import ALPHA
from bench.stats.paired import Comparison, barring_untrained, compare_paired
from bench.workflows.compare.scores import arm_of, with_diverged_imputed


def higher_is_better(report: Json) -> bool:
    direction = report.get("metric_direction")
    words = str(direction).lower().replace("_", " ").split()
    if words not in (["lower", "is", "better"], ["higher", "is", "better"], ["lower"], ["higher"]):
        raise InputError(
            f"`metric_direction` must be 'lower is better' or 'higher is better', not {direction!r:.60}."
        )
    return words[0] == "higher"


def recompute(
    baseline: Json, idea: Json, stated: Json, higher: bool
) -> tuple[Comparison, list[ResultWarning]]:
    """The comparison of two stored arms, asked with the settings that the `stated` one records."""
    alpha, margin, effect = (number_at(stated, key) for key in ("alpha", "margin", "effect"))
    scores = scores_at(baseline), scores_at(idea)
    diffs = scores_at(stated, "per_seed_diffs")
    from_diffs = not all(scores)
    if from_diffs:
        if not diffs or not all(map(math.isfinite, diffs)):
            raise InputError(
                "Nothing can be recomputed: there is neither `per_seed` for both arms "
                "nor a whole `comparison.per_seed_diffs`."
            )
        level = number_at(baseline, "mean") or 0.0  # only sets the scale of `effect` and `margin`
        scores = [level] * len(diffs), [level + diff for diff in diffs]
    arms, notices = with_diverged_imputed([arm_of("baseline", scores[0]), arm_of("idea", scores[1])], higher)
    comparison = compare_paired(
        arms[0].per_seed,
        arms[1].per_seed,
        higher_is_better=higher,
        margin=margin,
        effect=effect,
        alpha=min(alpha or ALPHA, ALPHA),  # a report may hold itself to a stricter level, never a looser
    )
    if from_diffs:
        comparison = replace(
            comparison, per_seed_diffs=tuple(diffs), relative_change=None, relative_ci95=None
        )
    diverged = [len(list_at(arm, "diverged")) for arm in (baseline, idea)]
    return barring_untrained(comparison, *diverged), notices


def holds(check: Json, key: str = "per_seed") -> bool | None:
    """Whether a signature's check is within its bounds on every seed; None without bounds or values."""
    low, high, values = number_at(check, "low"), number_at(check, "high"), scores_at(check, key)
    if (low is None and high is None) or not values:
        return None
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    return all(low <= value <= high for value in values)


def mechanism_confirmed(report: Json) -> bool:
    """From the checks' values. Version 1 has none, so its word is taken, with a warning elsewhere."""
    signature = object_at(report, "mechanism_signature")
    if report["bench_version"] == 1:
        return signature.get("confirmed") is True
    checks = bounded_checks(report)
    identity_failed = any(map(is_broken, object_at(report, "math_check").values()))
    return bool(checks) and all(map(holds, checks)) and not identity_failed


def bounded_checks(report: Json) -> list[Json]:
    checks = objects_at(object_at(report, "mechanism_signature"), "checks")
    return [check for check in checks if is_number(check.get("low")) or is_number(check.get("high"))]
