"""What a report says of JAX models besides their scores: the recipe, the costs and the measurements."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from bench.core.judge import BASELINE
from bench.core.record import json_safe
from bench.core.verdict import direction
from bench.experiment.arm import Findings
from bench.experiment.backends.jax.arm import ModelArm, steps_to
from bench.experiment.backends.jax.backend import JaxBackend, JaxPlan
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.backends.jax.readings import readings_by_role
from bench.experiment.backends.jax.references import References
from bench.experiment.backends.jax.variants import still_on
from bench.experiment.controls import matching
from bench.experiment.controls.ablations import model_differences, only_difference
from bench.experiment.controls.recipes import changes_of, model_keys, recipe_of
from bench.experiment.fingerprint.identity import arm_hash
from bench.experiment.reporting import summary_of
from bench.report.arms import AblationRecord, ArmRecord, Arrival, FaultRecord, SeedCost
from bench.report.record import (
    BENCH_VERSION,
    CheckRecord,
    DataRecord,
    JudgeRecord,
    MechanismRecord,
    ProtocolRecord,
    ReadingsRecord,
    RunRecord,
)
from bench.stats.comparison import no_comparison

MOST_FAULTS = 8  # diverged seeds of an arm that are trained again to find their first bad step


def unscored(context: RunContext) -> RunRecord:
    plan, backend, track = context.plan, context.plan.backend, context.plan.backend.track
    tuning_seeds = () if plan.protocol.replays_v1 else plan.protocol.seeds_for_tuning
    rules = {**asdict(plan.protocol), **asdict(backend.budget), "tuning_seeds": tuning_seeds}
    rules["trials"] = plan.trials
    return RunRecord(
        bench_version=BENCH_VERSION,
        track=track.name,
        model=plan.baseline.name,
        metric=backend.metric,
        metric_direction=direction(backend.higher_is_better),
        judge=_judge(backend),
        changes=changes_of(plan),
        baseline=ArmRecord(name=plan.baseline.name, recipe=recipe_of(plan, plan.baseline, {})),
        idea=ArmRecord(name=plan.idea.name, recipe=recipe_of(plan, plan.idea, {})),
        comparison=no_comparison(),
        mechanism_signature=MechanismRecord(prediction=_text(plan.idea.claim)),
        track_justification=_text(plan.idea.justification.get(track.name)),
        track_caveat=_text(track.caveat),
        protocol=ProtocolRecord(**json_safe(rules)),
        data=DataRecord.parse(json_safe(track.data), "The track's data")
        if isinstance(track.data, Mapping)
        else None,
        provenance=context.provenance,
    )


def with_costs(plan: JaxPlan, record: ArmRecord, arm: ModelArm) -> ArmRecord:
    architectures = [arm.spec.trainer.programs(lane.setting) for lane in arm.lanes]
    programs, idea = max(architectures, key=lambda each: each.batch_flops), arm.spec.trainer.idea
    times, chosen = matching.costs_of(arm, "time"), [lane.setting for lane in arm.lanes]
    return record.replace(
        params=max(each.parameters for each in architectures),
        fixed_params=programs.fixed_weights,
        flops=programs.batch_flops,
        flops_exact=all(each.flops_are_exact for each in architectures),
        memory_bytes=programs.memory_bytes,
        step_s=max(times),
        per_seed_cost=[
            SeedCost(params=each.parameters, flops=each.batch_flops, step_s=seconds)
            for each, seconds in zip(architectures, times, strict=True)
        ],
        recipe=recipe_of(plan, idea, arm.setting, programs.progress.learner.optimizer, chosen),
        program_hash=arm_hash(plan, idea, arm.setting),
        arrival=_arrival(arm),
        faults=_faults(arm),
    )


def with_measurements(
    context: RunContext,
    record: RunRecord,
    findings: Findings,
    references: References,
    checks: Sequence[CheckRecord],
) -> RunRecord:
    track, seeds = context.plan.backend.track, findings.idea.seeds
    if record.judge and (target := findings.idea.spec.target):
        known = {"target": target.score, "resolution": target.resolution, "worst": findings.pairing.worst}
        record = record.replace(judge=record.judge.replace(**known))
    if track.readings:
        arms, others = json_safe((readings_by_role(context, findings), references.readings(seeds)))
        along, trained_to = str(track.readings.along), track.readings.trained_to
        record = record.replace(
            readings=ReadingsRecord(along=along, trained_to=trained_to, arms=arms, references=others)
        )
    record = record.with_controls(
        {role: _with_changes(context.plan, arm, findings, role) for role, arm in record.ablations.items()}
    )
    trained = [arm.spec.trainer.programs(arm.setting) for arm in (findings.baseline, findings.idea)]
    record = record.replace(
        protocol=record.protocol.replace(fresh_statistics=any(each.statistics for each in trained)),
        references=json_safe({name: sum(own) / len(own) for name, own in references.scores(seeds).items()}),
        mechanism_signature=record.mechanism_signature.replace(checks=list(checks)),
        warnings=list(track.notices),
    )
    return record.replace(
        mechanism_signature=record.mechanism_signature.replace(confirmed=record.mechanism_holds)
    )


def _judge(backend: JaxBackend) -> JudgeRecord | None:
    judge, metric = backend.judge, backend.track.metric
    if not judge.is_cost:
        return None
    return JudgeRecord(
        cost=judge.by,
        target=None if isinstance(judge.target, str) else judge.target,
        from_baseline=judge.target == BASELINE,
        metric=str(metric.name),
        metric_direction=direction(metric.higher_is_better),
        steps=backend.budget.steps,
    )


def _text(given: object) -> str | None:
    """The user's text as a string, even where a stray comma has made it a tuple."""
    return str(given) if given else None


def _faults(arm: ModelArm) -> list[FaultRecord]:
    lanes = [lane for lane in arm.lanes if lane.seed in arm.diverged][:MOST_FAULTS]
    found = ((lane.seed, arm.spec.trainer.first_fault(lane)) for lane in lanes)
    return [FaultRecord(seed=seed, **asdict(fault)) for seed, fault in found if fault]


def _with_changes(plan: JaxPlan, record: AblationRecord, findings: Findings, role: str) -> AblationRecord:
    """An ablation's record, with what it switches off."""
    variant, usual = findings.controls[role][0].spec.trainer.idea, findings.baseline.setting
    if variant is plan.baseline:
        return record.replace(off=json_safe(only_difference(plan, usual)))
    off, differences = still_on(plan.idea, variant.fixed), model_differences(plan, usual)
    of_the_model = model_keys(plan.idea, off)
    apart = [key for key in off if {key, key.partition(".")[0]} & {*differences} or key not in of_the_model]
    return record.replace(off=json_safe(off), in_baseline=bool(differences) and not apart)


def _arrival(arm: ModelArm) -> Arrival:
    if (target := arm.spec.target) is None:
        return Arrival()
    steps, trainer = steps_to(target, arm), arm.spec.trainer
    return Arrival(
        steps=steps,
        missed=[seed for seed, count in zip(arm.seeds, steps, strict=True) if math.isinf(count)],
        whole=[target.steps * target.price(trainer, lane.setting, lane.seed) for lane in arm.lanes],
        best=list(map(target.best_of, arm.lanes)),
        test=summary_of(arm.scores),
    )
