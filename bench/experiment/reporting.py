"""Turns an experiment's findings into its report, whichever backend trained the arms."""

import math
import statistics
from collections.abc import Sequence

from bench.core.record import json_safe
from bench.core.verdict import BETTER
from bench.core.warning import ResultWarning
from bench.experiment.arm import Arm, Findings
from bench.experiment.backends.interface import Session
from bench.experiment.tuning.tuner import Trial
from bench.report.record import (
    AblationRecord,
    ArmRecord,
    ControlRecord,
    Controls,
    GridRecord,
    RunRecord,
    Scores,
    TrialRecord,
)
from bench.report.report import Report
from bench.report.warnings import doubts_among, warnings_of
from bench.stats.family import p_holm


def report_of(session: Session, record: RunRecord, findings: Findings | None) -> Report:
    attachments, verdict, log = session.attachments(findings), record.verdict, session.log
    record = record.replace(
        system_verdict=verdict.system, practical_verdict=verdict.practical, timing=session.timing()
    )
    log.note(f"{record.comparison.verdict}: {verdict.practical}, {verdict.system}")
    return Report(record.to_dict() | session.own_content(), "\n".join(log.lines) + "\n", **attachments)


def invalid_record(session: Session, cause: ResultWarning) -> RunRecord:
    return _on_seeds(session.unscored(), session.plan.seeds).replace(warnings=[cause])


def scored_record(session: Session, findings: Findings) -> RunRecord:
    pairing = findings.pairing
    # One test for each arm that the idea met, however many measures of cost that arm matches.
    tests = dict(findings.controls.values()) | {findings.baseline: pairing}
    adjusted = dict(zip(tests, p_holm([each.comparison.levelled_p for each in tests.values()]), strict=True))
    controls = {
        role: ControlRecord(
            **dict(_arm(session, arm, own.control)), comparison=own.comparison.replace(p_holm=adjusted[arm])
        )
        for role, (arm, own) in findings.controls.items()
    }
    recipe, ablation = controls.pop("recipe", None), controls.pop("ablation", None)
    record = _on_seeds(session.unscored(), findings.idea.seeds).replace(
        baseline=_arm(session, findings.baseline, pairing.control),
        idea=_arm(session, findings.idea, pairing.idea),
        comparison=pairing.comparison.replace(p_holm=adjusted[findings.baseline]),
        matched={role.removeprefix("matched_"): arm for role, arm in controls.items()},
        ablation=ablation and AblationRecord(**dict(ablation), earned=ablation.comparison.verdict == BETTER),
        controls=Controls(recipe=recipe, not_run=dict(findings.not_run)),
    )
    record = session.with_measurements(record, findings)
    warnings = [*warnings_of(record), *record.warnings]
    # The earlier bench knew no doubts, and its replay gives the verdict that it would have given.
    doubts = [] if session.plan.protocol.replays_v1 else doubts_among(warnings, record)
    return record.replace(warnings=warnings, doubts=doubts)


def summary_of(scores: Sequence[float]) -> Scores:
    """The scores, with the mean and the spread of those that are finite."""
    finite = list(filter(math.isfinite, scores))
    mean, std = (statistics.fmean(finite), statistics.pstdev(finite)) if finite else (None, None)
    return Scores(mean=mean, std=std, per_seed=list(scores), n=len(scores))


def _on_seeds(record: RunRecord, seeds: Sequence[int]) -> RunRecord:
    return record.replace(n_seeds=len(seeds), protocol=record.protocol.replace(seeds=list(seeds)))


def _arm(session: Session, arm: Arm, scores: Sequence[float]) -> ArmRecord:
    """`scores` are those that were compared, with a stand-in for each seed that diverged."""
    choice, summary = arm.choice, summary_of(scores)
    record = ArmRecord(
        name=arm.spec.name,
        **dict(summary),
        full=summary,
        best_cfg=json_safe(arm.setting),
        per_seed_cfg=json_safe(list(choice.by_seed.values())),
        diverged=arm.diverged,
        grid=_grid(arm),
        sweep=list(map(_trial, choice.trials)),
        run_off=list(map(_trial, choice.run_off)),
    )
    record = session.with_costs(record, arm)
    is_one_cost = len({(cost.params, cost.flops) for cost in record.per_seed_cost}) == 1
    return record.replace(per_seed_cost=[]) if is_one_cost else record


def _grid(arm: Arm) -> GridRecord:
    space, choice = arm.spec.space, arm.choice
    points = {repr({**trial.setting, "lr": None}) for trial in choice.trials}
    listed = {
        name: axis for name, axis in space.axes.items() if isinstance(axis, tuple) and name != "weight_decay"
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
