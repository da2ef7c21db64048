"""Sentences about an experiment that is judged by the cost of reaching a target."""

import math

from bench.core.judge import UNITS
from bench.core.text import counted, number
from bench.report.arms import ArmRecord
from bench.report.record import JudgeRecord, RunRecord


def unit_of(judge: JudgeRecord) -> str:
    return UNITS.get(judge.cost, judge.cost)


def level(judge: JudgeRecord) -> str:
    return f"a validation {judge.metric} of {number(judge.target)}"


def outcome(record: RunRecord, judge: JudgeRecord) -> str:
    """Which arm reaches the target and how soon, as a sentence without its full stop."""
    idea, baseline, comparison = record.idea, record.baseline, record.comparison
    target = "the baseline's score" if judge.from_baseline else level(judge)
    if not (idea.arrival.is_reached or baseline.arrival.is_reached):
        return f"Neither {idea.name} nor {baseline.name} reaches {target}"
    if not (idea.arrival.is_reached and baseline.arrival.is_reached):
        one, other = (idea, baseline) if idea.arrival.is_reached else (baseline, idea)
        return f"{one.name} reaches {target}, and {other.name} never does"
    ratio, ends = 1 + (comparison.relative_change or 0), comparison.relative_ci95
    share = f"{number(ratio, 2 if ratio < 0.9 else 3)} {'of' if ratio < 1 else 'times'} the"
    share += "" if judge.from_baseline else " baseline's"
    between = " to ".join(number(1 + end, 2 if ratio < 0.9 else 3) for end in ends or ())
    cost = "time" if judge.cost == "time" else unit_of(judge)
    return f"{idea.name} reaches {target} in {share} {cost}" + (between and f" ({between})")


def how_much(record: RunRecord, judge: JudgeRecord, difference: str) -> str:
    idea, baseline = record.idea, record.baseline
    if not (idea.arrival.is_reached or baseline.arrival.is_reached):
        return best_scores(record, judge)
    return (
        f"It takes {number(idea.mean)} {unit_of(judge)} on average, and {baseline.name} "
        f"{number(baseline.mean)}: a difference of {difference}."
    )


def best_scores(record: RunRecord, judge: JudgeRecord) -> str:
    idea, baseline = (
        f"{number(best_score(arm, judge))} for {arm.name}" for arm in (record.idea, record.baseline)
    )
    return f"The best score on any seed is {idea} and {baseline}."


def best_score(arm: ArmRecord, judge: JudgeRecord) -> float | None:
    scores = filter(math.isfinite, arm.arrival.best)
    return (max if judge.higher_is_better else min)(scores, default=None)


def measurement(record: RunRecord, judge: JudgeRecord) -> str:
    """What the target is, how finely its cost is measured, and how many seeds never reach it."""
    origin = ": the worst final score of the tuned baseline, on separate seeds" * judge.from_baseline
    sentences = [
        f"A{level(judge)[1:]}{origin}.",
        f"It is checked every {counted(judge.resolution, 'step')} of {judge.steps:,}, so a cost may be too "
        f"high by up to {number(100 * judge.resolution / max(judge.steps, 1), 2)}% of a whole training.",
    ]
    if judge.cost == "time":
        sentences.append("Each seed's steps are timed again without validation, with the arms taking turns.")
    idea, baseline = (len(arm.arrival.missed) for arm in (record.idea, record.baseline))
    if idea or baseline:
        sentences.append(
            f"Of {counted(len(record.seeds), 'seed')}, {idea} of the idea's and {baseline} of the baseline's "
            f"never reach it. They count with the worst cost, {number(judge.worst)} {unit_of(judge)}."
        )
    else:
        sentences.append("Every seed of both arms reaches it.")
    return " ".join(sentences)
