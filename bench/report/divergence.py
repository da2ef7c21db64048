"""What a report's diverged seeds and trials say against its result."""

import math
import statistics
from collections.abc import Iterator

from bench.core.record import Json, canonical
from bench.core.text import counted
from bench.core.warning import ResultWarning
from bench.report.arms import ArmRecord, is_ablation, learning_rate
from bench.report.record import RunRecord

CHANCE_RUNS = 1  # so many runs may diverge by chance, as at the edge of stability


def about_divergence(record: RunRecord) -> Iterator[ResultWarning]:
    idea, baseline = record.idea, record.baseline
    for role, arm in record.arms.items():
        seeds = ", ".join(map(str, arm.diverged))
        if arm.never_trained and not is_ablation(role):
            message = (
                f"{arm.name} diverged on every seed, even at its best setting, so no win can be claimed."
            )
            yield ResultWarning("diverged", message + _first_fault(arm), undermines_win=True)
        elif arm is idea and len(arm.diverged) > len(baseline.diverged):
            message = (
                f"{arm.name} diverged on more seeds than the baseline: {seeds}. They count with the worst "
                f"finite score, which may flatter it.{_first_fault(arm)} Make it stable."
            )
            yield ResultWarning("diverged", message, undermines_win=True)
        elif arm.diverged:
            message = f"{arm.name} diverged on seeds {seeds}, which count with the worst score."
            yield ResultWarning("diverged", message + _first_fault(arm))
    ours, theirs = _at_sound_rates(idea), _at_sound_rates(baseline)
    if len(idea.diverged) <= len(baseline.diverged) and ours > theirs + CHANCE_RUNS:
        message = (
            f"{idea.name} diverged in {counted(ours, 'tuning run')} at or below its chosen learning rate, "
            f"and the baseline in {theirs}. Tuning kept the runs that survived. Make it stable."
        )
        yield ResultWarning("unstable", message, undermines_win=True)


def _at_sound_rates(arm: ArmRecord) -> int:
    """How many tuning runs diverged at or below the chosen rate. Any model diverges at a high enough one."""

    def point(setting: Json) -> str:
        return canonical({**setting, "lr": None, "weight_decay": None})

    chosen = arm.per_seed_cfg or [arm.best_cfg or {}]
    points, typical = set(map(point, chosen)), statistics.median(learning_rate(each) or 0 for each in chosen)
    return sum(
        not math.isfinite(score)
        for trial in (*arm.sweep, *arm.run_off)
        if point(trial.cfg) in points and (trial.lr or 0) <= typical
        for score in trial.per_seed
    )


def _first_fault(arm: ArmRecord) -> str:
    if not arm.faults:
        return ""
    first = min(arm.faults, key=lambda fault: (fault.parameter is None, fault.step))
    cause = (
        f"through the parameter {first.parameter}" if first.parameter else "with no one parameter at fault"
    )
    return f" Seed {first.seed} first went wrong at step {first.step:,}, {cause}."
