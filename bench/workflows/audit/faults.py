"""Faults of method that a report shows, and claims for which it holds no evidence."""

import math
import re
from collections.abc import Iterator, Mapping

from bench.core.text import number
from bench.core.verdict import BETTER, WORSE
from bench.core.warning import ResultWarning
from bench.report.reading import SavedReport
from bench.report.record import ArmRecord, RunRecord, TrialRecord
from bench.report.summary import COSTS
from bench.stats.comparison import COST_TOLERANCE, Comparison
from bench.workflows.audit import stored

_PARAMETERS_IN_PROSE = re.compile(
    r"(?<![\w.,])(\d{1,3}(?:,\d{3}){1,4}|\d{1,15}) (?:trainable )?param(?:eter)?s\b"
)


def of_tuning(record: RunRecord) -> Iterator[ResultWarning]:
    baseline, idea, protocol = record.baseline, record.idea, record.protocol
    for role, arm in _main_arms(record):
        if not arm.sweep:
            message = f"No trials of the {role} are recorded, so its tuning cannot be checked."
            yield ResultWarning("unsupported", message)
        yield from _selection_on_test(role, arm, record.higher_is_better)
        yield from grid_edge(role, arm, record.higher_is_better)
    if 0 < len(baseline.sweep) < len(idea.sweep):
        counts = f"{len(idea.sweep)} trials and the baseline {len(baseline.sweep)}"
        yield ResultWarning("unsupported", f"The idea had {counts}, so tuning alone may favour the idea.")
    if protocol.select_on == "test" and not any(trial.split == "test" for trial in idea.sweep):
        yield ResultWarning("selection_on_test", "The protocol chooses settings by their test scores.")
    if shared := [seed for seed in protocol.tuning_seeds if seed in protocol.seeds]:
        yield ResultWarning("selection_on_test", f"Seeds {shared} were used both to tune and to evaluate.")


def grid_edge(role: str, arm: ArmRecord, higher_is_better: bool) -> Iterator[ResultWarning]:
    rates = sorted({trial.lr for trial in arm.sweep if trial.lr is not None})
    best = _best_trial(arm, higher_is_better)
    if best is None or best.lr is None or best.lr not in (rates[0], rates[-1]):
        return
    end = "lowest" if best.lr == rates[0] else "highest"
    where = "the only one" if len(rates) == 1 else f"the {end} of {len(rates)}"
    message = (
        f"The {role}'s best learning rate, {best.lr:g}, is {where} tried, so the {role} may be under-tuned."
    )
    yield ResultWarning("grid_edge", message)


def of_cost(
    saved: SavedReport, comparison: Comparison, controls: Mapping[str, Comparison]
) -> Iterator[ResultWarning]:
    """`controls` holds the recomputed comparison with each, by role."""
    if comparison.verdict not in (BETTER, WORSE):
        return
    winner, loser = ("idea", "baseline") if comparison.verdict == BETTER else ("baseline", "idea")
    costs = {measure: _costs(saved, measure) for measure in ("params", "flops")}
    if not any(costs.values()):
        yield ResultWarning(
            "unsupported", "The arms' sizes are not recorded, so cost may explain the result."
        )
    for measure, cost in costs.items():
        if not cost or (more := cost[winner]) <= COST_TOLERANCE * (less := cost[loser]):
            continue
        if (again := controls.get(f"matched_{measure}")) is None:
            gap = "no baseline of the idea's cost was run"
        elif again.verdict != comparison.verdict:
            gap = f"against a baseline of the idea's cost the verdict is: {again.verdict}"
        elif (resized := saved.record.matched[measure].cost(measure)) and not (
            1 / COST_TOLERANCE <= resized / cost["idea"] <= COST_TOLERANCE
        ):
            gap = f"the resized baseline, with {resized:,.0f}, does not match it either"
        else:
            continue
        excess = f"{more / less:.2f} times the {loser}'s {COSTS[measure]} ({more:,.0f} against {less:,.0f})"
        yield ResultWarning("cost_mismatch", f"The {winner} wins with {excess}, and {gap}.")


def of_signatures(record: RunRecord) -> Iterator[ResultWarning]:
    if not stored.mechanism_confirmed(record):
        return
    checks = stored.bounded_checks(record)
    if record.is_version_1:
        if not _mentions(record, "toleran|threshold|bound"):
            yield ResultWarning("unsupported", "The mechanism is `confirmed` against no stated tolerance.")
        controlled = _mentions(record, "baseline")
    else:
        controlled = any(check.baseline_per_seed for check in checks)
    if not controlled:
        message = "The signature was not measured on the baseline, which might pass it too."
        yield ResultWarning("signature_not_specific", message)
    elif checks and all(check.holds_on(check.baseline_per_seed) for check in checks):
        yield ResultWarning("signature_not_specific", "The baseline passes every check of the signature too.")


def of_evidence(record: RunRecord, comparison: Comparison) -> Iterator[ResultWarning]:
    stated = record.comparison
    if not (record.baseline.per_seed and record.idea.per_seed):
        message = "The arms' per-seed scores are missing, so the test rests on the stated differences."
        yield ResultWarning("unsupported", message)
    if stated.mde and comparison.mde80 and stated.mde80 is None:
        message = (
            f"The stated mde, {number(stated.mde)}, is found only about half the time. "
            f"With 80% power these seeds find {number(comparison.mde80)}."
        )
        yield ResultWarning("underpowered", message)
    for role, arm in _main_arms(record):
        if arm.diverged:
            yield ResultWarning(
                "diverged", f"The {role} diverged on seeds {arm.diverged}, whose scores are imputed."
            )
    sign = 1 if record.higher_is_better else -1
    means = [arm.mean for _, arm in _main_arms(record) if arm.mean is not None]
    for name, score in record.references.items():
        if score is not None and means and all(sign * score > sign * mean for mean in means):
            message = f"The reference {name!r}, at {number(score)}, beats both arms."
            yield ResultWarning("beaten_by_reference", message)


def _main_arms(record: RunRecord) -> list[tuple[str, ArmRecord]]:
    return [("baseline", record.baseline), ("idea", record.idea)]


def _best_trial(arm: ArmRecord, higher_is_better: bool) -> TrialRecord | None:
    scored = [trial for trial in arm.sweep if trial.mean is not None]
    chosen = [trial for trial in scored if trial.cfg == arm.best_cfg]
    return (max if higher_is_better else min)(
        chosen or scored, key=lambda trial: trial.mean or 0, default=None
    )


def _selection_on_test(role: str, arm: ArmRecord, higher_is_better: bool) -> Iterator[ResultWarning]:
    """Where a trial does not say what it was scored on, its mean may give it away."""
    best, scores = _best_trial(arm, higher_is_better), arm.per_seed
    if best and best.split == "test":
        yield ResultWarning("selection_on_test", f"The {role}'s setting was chosen by its test scores.")
    if best is None or best.mean is None or best.split or len(set(scores)) < 2:
        return
    for count in range(len(scores), 1, -1):
        # Training the same seeds again moves a float32 score in its sixth digit.
        if math.isclose(best.mean, sum(scores[:count]) / count, rel_tol=1e-5):
            which = f"all {count}" if count == len(scores) else f"the first {count}"
            message = (
                f"The {role}'s setting was chosen on test data: its winning sweep mean, "
                f"{best.mean:.5g}, is the mean of {which} reported test scores."
            )
            yield ResultWarning("selection_on_test", message)
            return


def _costs(saved: SavedReport, measure: str) -> dict[str, float]:
    """Of both arms by role, or of neither. Version 1's envelope may give the parameters in words."""
    metrics, costs = saved.envelope.metrics, {}
    for (role, arm), sentence in zip(_main_arms(saved.record), (metrics.baseline, metrics.idea), strict=True):
        in_words = set(_PARAMETERS_IN_PROSE.findall(sentence)) if measure == "params" else set()
        costs[role] = arm.cost(measure) or (
            float(in_words.pop().replace(",", "")) if len(in_words) == 1 else 0
        )
    return costs if all(costs.values()) else {}


def _mentions(record: RunRecord, pattern: str) -> bool:
    """Whether version 1's own names for its measurements do."""
    measurements = record.mechanism_signature.extras
    nested = [key for value in measurements.values() if isinstance(value, dict) for key in value]
    return any(re.search(pattern, key, re.IGNORECASE) for key in (*measurements, *nested))
