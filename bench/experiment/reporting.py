"""Turns an experiment's findings into the record of `bench_report.json`."""

import math
from collections.abc import Sequence
from dataclasses import asdict

from bench.core.judge import BASELINE
from bench.core.record import Json, json_safe
from bench.core.text import number
from bench.core.verdict import BETTER, direction
from bench.core.warning import ResultWarning
from bench.experiment.arm import Arm
from bench.experiment.arm_records import summary_of, tuned_arm
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.backends.jax.readings import readings_by_role
from bench.experiment.backends.jax.request import Plan
from bench.experiment.controls import matching
from bench.experiment.controls.recipes import changes_of, recipe_of
from bench.experiment.findings import ControlArm, Findings, Leak
from bench.experiment.fingerprint.identity import arm_hash
from bench.report.record import (
    BENCH_VERSION,
    AblationRecord,
    ArmRecord,
    Arrival,
    ControlRecord,
    Controls,
    JudgeRecord,
    MechanismRecord,
    ProtocolRecord,
    ReadingsRecord,
    RunRecord,
    Timing,
)
from bench.report.warnings import doubts_among, warnings_of
from bench.stats.comparison import no_comparison
from bench.stats.holm import holm


def report_content(context: RunContext, outcome: Findings | Leak) -> Json:
    record = _unscored(context, outcome.idea.seeds if isinstance(outcome, Findings) else context.plan.seeds)
    record = record.replace(math_check=json_safe(outcome.identities))
    if isinstance(outcome, Findings):
        record = _with_findings(record, context, outcome)
    else:
        record = record.replace(warnings=[_leak_warning(outcome, record.track)])
    runtime = context.runtime
    timing = Timing(
        compile_s=runtime.clock.seconds["compile"],
        train_s=runtime.clock.seconds["train"],
        total_s=context.log.elapsed,
        steps=runtime.steps,
        reused_steps=runtime.reused_steps,
    )
    record = record.replace(
        system_verdict=record.verdict.system,
        practical_verdict=record.verdict.practical,
        timing=timing,
    )
    return record.to_dict() | {"data": json_safe(context.plan.track.data)}  # under the track's own keys


def _unscored(context: RunContext, seeds: Sequence[int]) -> RunRecord:
    """What is known before any training."""
    plan, track = context.plan, context.plan.track
    tuning_seeds = () if plan.protocol.replays_v1 else plan.protocol.seeds_for_tuning
    rules = {**asdict(plan.protocol), **asdict(plan.budget), "seeds": seeds, "tuning_seeds": tuning_seeds}
    return RunRecord(
        bench_version=BENCH_VERSION,
        track=track.name,
        model=plan.baseline.name,
        metric=plan.metric,
        metric_direction=direction(plan.higher_is_better),
        judge=_judge(plan),
        n_seeds=len(seeds),
        changes=changes_of(plan),
        baseline=ArmRecord(name=plan.baseline.name, recipe=recipe_of(plan, plan.baseline, {})),
        idea=ArmRecord(name=plan.idea.name, recipe=recipe_of(plan, plan.idea, {})),
        comparison=no_comparison(),
        mechanism_signature=MechanismRecord(prediction=_text(plan.idea.claim)),
        track_justification=_text(plan.idea.justification.get(track.name)),
        track_caveat=_text(track.caveat),
        protocol=ProtocolRecord(**json_safe(rules)),
        provenance=context.provenance,
    )


def _judge(plan: Plan) -> JudgeRecord | None:
    if not plan.judge.is_cost:
        return None
    return JudgeRecord(
        cost=plan.judge.by,
        target=None if isinstance(plan.judge.target, str) else plan.judge.target,
        from_baseline=plan.judge.target == BASELINE,
        metric=str(plan.track.metric.name),
        metric_direction=direction(plan.track.metric.higher_is_better),
        steps=plan.budget.steps,
    )


def _text(given: object) -> str | None:
    """A stray comma makes a tuple of a sentence, which must not be lost for that."""
    return str(given) if given else None


def _with_findings(record: RunRecord, context: RunContext, findings: Findings) -> RunRecord:
    plan, pairing = context.plan, findings.pairing
    # One test for each arm that the idea met, however many measures of cost that arm matches.
    tests = {id(findings.baseline): pairing.comparison}
    tests |= {id(control.arm): control.pairing.comparison for control in findings.controls.values()}
    p_holm = dict(zip(tests, holm([test.levelled_p for test in tests.values()]), strict=True))

    def control(met: ControlArm) -> ControlRecord:
        comparison = met.pairing.comparison.replace(p_holm=p_holm[id(met.arm)])
        return ControlRecord(**dict(_arm(context, met.arm, met.pairing.control)), comparison=comparison)

    controls = {role: control(met) for role, met in findings.controls.items()}
    if record.judge and (target := findings.idea.spec.target):
        known = {"target": target.score, "resolution": target.resolution, "worst": pairing.worst}
        record = record.replace(judge=record.judge.replace(**known))
    recipe, ablation = controls.pop("recipe", None), controls.pop("ablation", None)
    record = record.replace(
        baseline=_arm(context, findings.baseline, pairing.control),
        idea=_arm(context, findings.idea, pairing.idea),
        comparison=pairing.comparison.replace(p_holm=p_holm[id(findings.baseline)]),
        matched={role.removeprefix("matched_"): arm for role, arm in controls.items()},
        ablation=ablation and AblationRecord(**dict(ablation), earned=ablation.comparison.verdict == BETTER),
        controls=Controls(recipe=recipe, not_run=dict(findings.not_run)),
        references=json_safe(
            {name: sum(scores) / len(scores) for name, scores in findings.references.items()}
        ),
        readings=_readings(context, findings),
        mechanism_signature=record.mechanism_signature.replace(checks=list(findings.checks)),
    )
    record = record.replace(
        mechanism_signature=record.mechanism_signature.replace(confirmed=record.mechanism_holds)
    )
    warnings = [*warnings_of(record), *plan.track.notices]
    # The earlier bench knew no doubts, and its replay gives the verdict that it would have given.
    return record.replace(
        warnings=warnings, doubts=[] if plan.protocol.replays_v1 else doubts_among(warnings, record)
    )


def _leak_warning(leak: Leak, track: str) -> ResultWarning:
    return ResultWarning(
        "causal_leak",
        f"{leak.name} reads the future: changing later inputs moves earlier outputs by {number(leak.effect)} "
        f"of their size, and {track} scores every position. Normalising or pooling over time is the usual "
        "cause.",
    )


def _readings(context: RunContext, findings: Findings) -> ReadingsRecord | None:
    if (readings := context.plan.track.readings) is None:
        return None
    arms, references = json_safe((readings_by_role(context, findings), findings.reference_readings))
    return ReadingsRecord(
        along=str(readings.along), trained_to=readings.trained_to, arms=arms, references=references
    )


def _arm(context: RunContext, arm: Arm, scores: Sequence[float]) -> ArmRecord:
    architectures = [arm.spec.trainer.programs(lane.setting) for lane in arm.lanes]
    programs, space = max(architectures, key=lambda each: each.batch_flops), arm.spec.space
    optimizer_state = programs.progress.learner.optimizer
    per_seed = arm.lanes if context.plan.protocol.tunes_each_seed else ()
    return tuned_arm(arm.spec.name, space, arm.trials, scores, arm.run_off).replace(
        best_cfg=json_safe(arm.setting),
        per_seed_cfg=json_safe([lane.setting for lane in per_seed]),
        params=max(each.parameters for each in architectures),
        fixed_params=programs.fixed_weights,
        flops=programs.batch_flops,
        flops_exact=all(each.flops_are_exact for each in architectures),
        memory_bytes=programs.memory_bytes,
        step_s=matching.cost_of(arm, "time"),
        diverged=arm.diverged,
        recipe=recipe_of(context.plan, arm.spec.trainer.idea, arm.setting, optimizer_state),
        program_hash=arm_hash(context.plan, arm.spec.trainer.idea, arm.setting),
        arrival=_arrival(arm),
    )


def _arrival(arm: Arm) -> Arrival:
    if (target := arm.spec.target) is None:
        return Arrival()
    steps, trainer = arm.steps_to(target), arm.spec.trainer
    return Arrival(
        steps=steps,
        missed=[seed for seed, count in zip(arm.seeds, steps, strict=True) if math.isinf(count)],
        whole=[target.steps * target.price(trainer, lane.setting, lane.seed) for lane in arm.lanes],
        best=list(map(target.best_of, arm.lanes)),
        test=summary_of(arm.scores),
    )
