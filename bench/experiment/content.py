"""Puts an experiment's findings under the keys of `bench_report.json`."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from bench.core.idea import Idea
from bench.core.record import Json, json_safe
from bench.core.text import number
from bench.core.verdict import BETTER, INVALID, judge
from bench.core.warning import ResultWarning
from bench.experiment import matching
from bench.experiment.arm import Arm
from bench.experiment.cautions import warnings_and_doubts
from bench.experiment.context import RunContext
from bench.experiment.findings import ControlArm, Findings, Leak
from bench.experiment.mechanism import Check
from bench.experiment.pairing import Pairing
from bench.experiment.readings import readings_by_role
from bench.experiment.tuning.search import Trial
from bench.stats.holm import holm, levelled
from bench.stats.paired import Comparison

BENCH_VERSION = 2


def report_content(context: RunContext, outcome: Findings | Leak) -> Json:
    plan, track = context.plan, context.plan.track
    seeds = outcome.idea.seeds if isinstance(outcome, Findings) else plan.seeds
    result = _found(context, outcome) if isinstance(outcome, Findings) else _invalid(context, outcome)
    verdict = judge(
        result["comparison"]["verdict"],
        mechanism_confirmed=result["mechanism_signature"]["confirmed"],
        doubted=bool(result["doubts"]),
        equivalent=bool(result["comparison"]["equivalent"]),
    )
    return json_safe(
        {
            "bench_version": BENCH_VERSION,
            "track": track.name,
            "model": plan.baseline.name,
            "metric": track.metric.name,
            "metric_direction": f"{'higher' if context.higher_is_better else 'lower'} is better",
            "n_seeds": len(seeds),
            "system_verdict": verdict.system,
            "practical_verdict": verdict.practical,
            **result,
            "math_check": outcome.identities,
            "track_justification": plan.idea.justification.get(track.name),
            "track_caveat": track.caveat or None,
            "protocol": {
                **asdict(plan.protocol),
                **asdict(plan.budget),
                "seeds": seeds,
                "tuning_seeds": () if plan.protocol.replays_v1 else plan.protocol.seeds_for_tuning,
            },
            "timing": {
                "compile_s": context.runtime.clock.seconds["compile"],
                "train_s": context.runtime.clock.seconds["train"],
                "total_s": context.log.elapsed,
                "steps": context.runtime.steps,
                "reused_steps": context.runtime.reused_steps,
            },
            "data": track.data,
            "provenance": context.provenance,
        }
    )


def _found(context: RunContext, findings: Findings) -> Json:
    warnings, doubts = warnings_and_doubts(context.plan, findings)
    rivals = findings.rivals.values()
    # One entry for each arm that the idea met, however many measures of cost that arm matches.
    pairings = {id(findings.baseline): findings.pairing} | {id(rival.arm): rival.pairing for rival in rivals}
    adjusted = dict(
        zip(
            pairings,
            holm([levelled(each.comparison.p_value, each.comparison.alpha) for each in pairings.values()]),
            strict=True,
        )
    )

    def comparison(arm: Arm, pairing: Pairing) -> Json:
        return {**pairing.comparison.to_dict(), "p_holm": adjusted[id(arm)], "imputed": pairing.imputed}

    def rival(met: ControlArm) -> Json:
        return {**_arm(met.arm, met.pairing.control), "comparison": comparison(met.arm, met.pairing)}

    ablation = findings.ablation
    return {
        "baseline": _arm(findings.baseline, findings.pairing.control),
        "idea": _arm(findings.idea, findings.pairing.idea),
        "comparison": comparison(findings.baseline, findings.pairing),
        "matched": {measure: rival(met) for measure, met in findings.matched.items()},
        "ablation": ablation and {**rival(ablation), "earned": ablation.pairing.comparison.verdict == BETTER},
        "references": {name: sum(scores) / len(scores) for name, scores in findings.references.items()},
        "readings": _readings(context, findings),
        "mechanism_signature": _mechanism(context.plan.idea, findings.mechanism_confirmed, findings.checks),
        "warnings": [notice.to_dict() for notice in warnings],
        "doubts": [notice.to_dict() for notice in doubts],
    }


def _readings(context: RunContext, findings: Findings) -> Json | None:
    if (readings := context.plan.track.readings) is None:
        return None
    arms = readings_by_role(context, findings)
    return {"along": readings.along, "arms": arms, "references": findings.reference_readings}


def _invalid(context: RunContext, leak: Leak) -> Json:
    message = (
        f"{leak.name} reads the future: changing later inputs moves earlier outputs by {number(leak.effect)} "
        f"of their size, and {context.plan.track.name} scores every position. Normalising or pooling over time "
        "is the usual cause."
    )
    unscored = {**dict.fromkeys(Comparison.__dataclass_fields__), "p_holm": None, "imputed": False}
    return {
        "baseline": _untrained_arm(context.plan.baseline),
        "idea": _untrained_arm(context.plan.idea),
        "comparison": unscored
        | {"verdict": INVALID, "system_worked": False, "per_seed_diffs": [], "idea_wins": 0, "n_pairs": 0},
        "matched": {},
        "ablation": None,
        "references": {},
        "readings": None,
        "mechanism_signature": _mechanism(context.plan.idea, False, ()),
        "warnings": [ResultWarning("causal_leak", message).to_dict()],
        "doubts": [],
    }


def _scores(scores: Sequence[float]) -> Json:
    summary = {
        "mean": statistics.fmean(scores) if scores else None,
        "std": statistics.pstdev(scores) if scores else None,
        "per_seed": scores,
        "n": len(scores),
    }
    return {**summary, "full": summary}


def _untrained_arm(idea: Idea) -> Json:
    unknown = dict.fromkeys(("best_cfg", "params", "flops", "memory_bytes", "step_s", "grid"))
    return {"name": idea.name, **_scores([]), **unknown, "diverged": [], "sweep": [], "run_off": []}


def _arm(arm: Arm, scores: Sequence[float]) -> Json:
    programs, space = arm.spec.trainer.programs(arm.setting), arm.spec.space
    points = {repr({**trial.setting, "lr": None}) for trial in arm.trials}
    return {
        "name": arm.spec.name,
        "best_cfg": arm.setting,
        **_scores(scores),
        "params": programs.parameters,
        "flops": programs.step_flops,
        "memory_bytes": programs.memory_bytes,
        "step_s": matching.cost_of(arm, "time"),
        "diverged": arm.diverged,
        "grid": {"size": space.size, "tried": len(points), "subsampled": len(points) != space.size},
        "sweep": list(map(_trial, arm.trials)),
        "run_off": list(map(_trial, arm.run_off)),
    }


def _trial(trial: Trial) -> Json:
    return {
        "cfg": trial.setting,
        "mean": trial.mean,
        "split": trial.split,
        "stage": trial.stage,
        "seeds": trial.seeds,
        "per_seed": trial.scores,
    }


def _mechanism(idea: Idea, confirmed: bool, checks: Sequence[Check]) -> dict[str, Any]:
    entries = [
        {
            "name": check.signature.name,
            "low": check.signature.low,
            "high": check.signature.high,
            "per_seed": check.idea,
            "baseline_per_seed": check.baseline,
            "confirmed": check.confirmed,
            "distinguishes": check.distinguishes,
            "note": check.note,
        }
        for check in checks
    ]
    return {"prediction": idea.claim or None, "confirmed": confirmed, "checks": entries}
