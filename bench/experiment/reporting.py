"""Turns an experiment's findings into its report, whichever backend trained the arms."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from bench.core.record import json_safe
from bench.core.verdict import BETTER
from bench.core.warning import ResultWarning
from bench.experiment.arm import Arm, Findings
from bench.experiment.backends.interface import Session
from bench.experiment.tuning.given import Repeated
from bench.experiment.tuning.tuner import Trial
from bench.report.arms import (
    AblationRecord,
    ArmRecord,
    ControlRecord,
    GridRecord,
    Scores,
    TrialRecord,
    is_ablation,
    kind_of,
)
from bench.report.record import Controls, RunRecord
from bench.report.report import Report
from bench.report.shares import with_shares
from bench.report.warnings import doubts_among, warnings_of
from bench.stats.comparison import ALPHA, Comparison
from bench.stats.family import p_holm
from bench.stats.pairing import Pairing


def report_of(session: Session, record: RunRecord, findings: Findings | None) -> Report:
    if any(isinstance(tuner, Repeated) for tuner in session.plan.other_tuners.values()):
        record = record.replace(provenance=record.provenance.replace(repeated_trials=True))
    attachments, verdict, log = session.attachments(findings), record.verdict, session.log
    record = record.replace(
        system_verdict=verdict.system, practical_verdict=verdict.practical, timing=session.timing()
    )
    log.note(f"{record.comparison.verdict}: {verdict.practical}, {verdict.system}")
    return Report(record.to_dict() | session.own_content(), "\n".join(log.lines) + "\n", **attachments)


def invalid_record(session: Session, cause: ResultWarning) -> RunRecord:
    return _on_seeds(session.unscored(), session.plan.seeds).replace(warnings=[cause])


def scored_record(session: Session, findings: Findings) -> RunRecord:
    pairing, met = findings.pairing, _corrected(findings)

    def control(role: str, arm: Arm, own: Pairing) -> ControlRecord:
        keys: dict[str, Any] = dict(_arm(session, arm, own.control), comparison=met[role])
        if not is_ablation(role):
            return ControlRecord(**keys)
        is_chance = kind_of(role) == "component" and (met[role].p_holm or 0) > ALPHA
        return AblationRecord(**keys, earned=met[role].verdict == BETTER and not is_chance)

    record = _on_seeds(session.unscored(), findings.idea.seeds).replace(
        baseline=_arm(session, findings.baseline, pairing.control),
        idea=_arm(session, findings.idea, pairing.idea),
        comparison=met["baseline"],
        controls=Controls(not_run=dict(findings.not_run)),
    )
    controls = {role: control(role, *each) for role, each in findings.controls.items()}
    record = with_shares(record.with_controls(controls))
    record = session.with_measurements(record, findings)
    warnings = [*warnings_of(record), *record.warnings]
    # Version 1 reports had no doubts, and protocol v1 replays their verdicts.
    doubts = [] if session.plan.protocol.replays_v1 else doubts_among(warnings, record)
    return record.replace(warnings=warnings, doubts=doubts)


def _corrected(findings: Findings) -> dict[str, Comparison]:
    """The idea's comparisons by role, with Holm's correction. The components are a family of their own."""
    met = {**findings.controls, "baseline": (findings.baseline, findings.pairing)}
    adjusted: dict[str, Comparison] = {}
    for are_components in (False, True):
        family = {
            role: each for role, each in met.items() if (kind_of(role) == "component") == are_components
        }
        tests = dict(family.values())  # one for each arm, however many roles it has
        by_arm = dict(
            zip(tests, p_holm([each.comparison.levelled_p for each in tests.values()]), strict=True)
        )
        adjusted |= {role: own.comparison.replace(p_holm=by_arm[arm]) for role, (arm, own) in family.items()}
    return adjusted


def summary_of(scores: Sequence[float]) -> Scores:
    """The scores, with the mean and the spread of those that are finite."""
    finite = list(filter(math.isfinite, scores))
    mean, std = (statistics.fmean(finite), statistics.pstdev(finite)) if finite else (None, None)
    return Scores(mean=mean, std=std, per_seed=list(scores), n=len(scores))


def _on_seeds(record: RunRecord, seeds: Sequence[int]) -> RunRecord:
    return record.replace(n_seeds=len(seeds), protocol=record.protocol.replace(seeds=list(seeds)))


def _arm(session: Session, arm: Arm, scores: Sequence[float]) -> ArmRecord:
    """An arm's record. `scores` are the compared ones, with a stand-in for each seed that diverged."""
    choice, summary = arm.choice, summary_of(scores)
    every = [*choice.trials, *choice.run_off]
    record = ArmRecord(
        name=arm.spec.name,
        **dict(summary),
        full=summary,
        best_cfg=json_safe(arm.setting),
        per_seed_cfg=json_safe(list(choice.by_seed.values())),
        diverged=arm.diverged,
        diverged_trials=sum(not math.isfinite(score) for trial in every for score in trial.scores),
        grid=_grid(arm),
        sweep=list(map(_trial, choice.trials)),
        run_off=list(map(_trial, choice.run_off)),
        short_runs=list(map(_trial, choice.short)),
    )
    record = session.with_costs(record, arm)
    is_one_cost = len({(cost.params, cost.flops) for cost in record.per_seed_cost}) == 1
    return record.replace(per_seed_cost=[]) if is_one_cost else record


def _grid(arm: Arm) -> GridRecord:
    space, choice = arm.spec.space, arm.choice
    points = {repr({**trial.setting, "lr": None}) for trial in choice.trials}
    listed = {
        name: axis for name, axis in space.axes.items() if isinstance(axis, tuple) and name != space.minor
    }

    def untried(trials: Sequence[Trial]) -> int:
        tried = {name: [trial.setting[name] for trial in trials] for name in listed}
        return sum(value not in tried[name] for name, axis in listed.items() for value in axis)

    searches = [[trial for trial in choice.trials if seed in trial.seeds] for seed in choice.by_seed]
    return GridRecord(
        size=space.size,
        tried=len(points),
        subsampled=len(points) != space.size,
        lr_fixed=space.rate_is_fixed,
        values=sum(map(len, listed.values())),
        untried=max(map(untried, searches or [list(choice.trials)])),
    )


def _trial(trial: Trial) -> TrialRecord:
    return TrialRecord(
        cfg=json_safe(trial.setting),
        mean=trial.mean,
        split=trial.split,
        stage=trial.stage,
        seeds=list(trial.seeds),
        per_seed=list(trial.scores),
    )
