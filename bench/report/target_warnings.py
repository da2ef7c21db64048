"""Reasons to distrust a result that is judged by the cost of reaching a target."""

from collections.abc import Iterator

import numpy as np

from bench.core.text import number
from bench.core.verdict import BETTER, WORSE
from bench.core.warning import ResultWarning
from bench.report.record import JudgeRecord, RunRecord
from bench.report.targets import best_scores, level, unit_of
from bench.stats import signflip
from bench.stats.comparison import COST_TOLERANCE

FEW_CHECKS = 4  # for a seed that needs no more checks, rounding up is a quarter of its cost or more


def about_target(record: RunRecord) -> Iterator[ResultWarning]:
    if (judge := record.judge) is None:
        return
    yield from _about_misses(record, judge)
    yield from _about_resolution(record, judge)
    ratio = 1 + (record.comparison.relative_change or 0)
    is_slight = 1 / COST_TOLERANCE < ratio < COST_TOLERANCE
    if judge.cost == "time" and record.comparison.verdict in (BETTER, WORSE) and is_slight:
        message = "The times differ by under 10%, which a busy machine can cause. Try judge=steps or flops."
        yield ResultWarning("clock_noise", message, undermines_win=True)


def _about_misses(record: RunRecord, judge: JudgeRecord) -> Iterator[ResultWarning]:
    arms, seeds = (record.idea, record.baseline), len(record.seeds)
    if not any(arm.arrival.is_reached for arm in arms):
        message = (
            f"Neither arm reaches {level(judge)}. {best_scores(record, judge)} "
            "Choose an easier target, or raise protocol.epochs."
        )
        yield ResultWarning("target_missed", message)
    elif record.comparison.verdict == BETTER and _rests_on_misses(record):
        message = (
            f"The win rests on seeds where {record.baseline.name} never reaches the target, but its "
            f"training ends after {number(max(record.baseline.arrival.whole))} {unit_of(judge)}, and the "
            "idea is not clearly faster than that. Raise protocol.epochs."
        )
        yield ResultWarning("target_missed", message, undermines_win=True)
    elif often := [arm for arm in arms if 2 * len(arm.arrival.missed) >= seeds]:
        counts = " and ".join(f"{arm.name} on {len(arm.arrival.missed)}" for arm in often)
        message = f"The target is missed by {counts} of {seeds} seeds, so the size of the effect is imputed."
        yield ResultWarning("target_missed", message)


def _rests_on_misses(record: RunRecord) -> bool:
    """Whether the win is lost if a baseline seed that misses the target costs only its whole training."""
    baseline, idea = record.baseline, record.idea
    rows = zip(record.seeds, baseline.per_seed, baseline.arrival.whole, idea.per_seed, strict=False)
    only_baseline = set(baseline.arrival.missed) - set(idea.arrival.missed)
    diffs = np.array([ours - (whole if seed in only_baseline else its) for seed, its, whole, ours in rows])
    if not (only_baseline and diffs.size):
        return False
    return bool(diffs.sum() >= 0 or signflip.p_value(diffs) > record.comparison.threshold)


def _about_resolution(record: RunRecord, judge: JudgeRecord) -> Iterator[ResultWarning]:
    def mostly_within(checks: int, steps: list[float]) -> bool:
        return 2 * sum(each <= checks * judge.resolution for each in steps) > len(steps)

    if early := [a for a in (record.idea, record.baseline) if mostly_within(FEW_CHECKS, a.arrival.steps)]:
        message = (
            f"Most seeds of {' and '.join(arm.name for arm in early)} reach the target within "
            f"{FEW_CHECKS} validation checks, so their cost is coarsely measured. Choose a harder target, "
            "or lower protocol.epochs."
        )
        # A baseline that has reached the target by the first check may have needed no steps at all.
        yield ResultWarning("coarse_target", message, mostly_within(1, record.baseline.arrival.steps))
