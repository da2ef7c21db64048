"""Turns what two external arms gave into the record of an ordinary report."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from bench.core.errors import InputError
from bench.core.record import Json, json_safe
from bench.core.types import Setting
from bench.core.verdict import direction
from bench.experiment.arm_records import tuned_arm
from bench.experiment.backends.programs.preparation import Prepared
from bench.experiment.backends.programs.request import ExternalPlan
from bench.experiment.backends.programs.steps import ArmFindings
from bench.experiment.command import command_of
from bench.experiment.pairing import pair_scores
from bench.experiment.tuning.per_seed import most_typical
from bench.report.provenance import Config, External, Precision, Provenance, installed_versions
from bench.report.record import BENCH_VERSION, ArmRecord, ProtocolRecord, RunRecord, Runs, Timing
from bench.report.warnings import doubts_among, warnings_of
from bench.stats.paired import withheld
from bench.training.external.runner import PARAMETERS, TRACK
from bench.training.external.watched import digest


def provenance_of(plan: ExternalPlan, arms: Prepared) -> Provenance:
    are_commands = isinstance(plan.idea.program, str)
    external = External(
        kind="command" if are_commands else "function",
        baseline=str(plan.baseline.program) if are_commands else plan.baseline.name,
        idea=str(plan.idea.program) if are_commands else plan.idea.name,
        against=arms.commit,
        diff=list(arms.diff),
        select=plan.select,
        lr=list(plan.rates),
        grid=json_safe(plan.grid),
        timeout=plan.timeout and float(plan.timeout),
        watch=list(plan.watch),
        ignore=list(plan.ignore),
    )
    shared = {key: values for key, values in external.grid.items() if key in plan.baseline.keys}
    config = {
        "idea": {"name": arms.idea.name},
        "model": {"name": arms.baseline.name},
        "track": {"name": TRACK, "select": plan.select},
        "protocol": {"name": plan.protocol.name, "trials": plan.protocol.trials},
        "sweep": {
            "name": "default",
            "lr": external.lr,
            "model": shared,
            "idea": {key: values for key, values in external.grid.items() if key not in shared},
        },
        "seeds": list(plan.seeds),
        "match": "none",
        "margin": plan.margin,
    }
    hashes = {"idea": arms.idea.identity, "model": arms.baseline.identity}
    return Provenance(
        experiment=digest([config, hashes, plan.score, plan.higher_is_better])[:16],
        config=Config.parse(config, "The config"),
        command=_command(plan, external) if are_commands else None,
        idea_source_hash=hashes["idea"],
        model_source_hash=hashes["model"],
        track_source_hash=digest(TRACK)[:16],
        track_version=1,
        file_hashes=hashes,
        program_hashes=hashes,
        versions=installed_versions(),
        precision=Precision(training="", signatures="", deterministic=False),  # they are the program's own
        external=external,
    )


def report_content(
    plan: ExternalPlan, provenance: Provenance, found: Sequence[ArmFindings], timing: Timing
) -> Json:
    scores = [[outcome.figures.get(plan.score, math.nan) for outcome in each.chosen] for each in found]
    if not (finite := list(filter(math.isfinite, scores[0] + scores[1]))):
        failure = next((outcome.failure for outcome in found[1].outcomes if outcome.failure), "")
        raise InputError(
            f"No chosen run of either arm gave a finite {plan.score}, so there is nothing to compare. "
            + (f"One {failure}." if failure else "Try lower rates.")
        )
    # There is no trivial predictor to stand in for a diverged seed, so the worst score does.
    worst = [(min if plan.higher_is_better else max)(finite)] * len(plan.seeds)
    pairing = pair_scores(scores[0], scores[1], worst, plan.higher_is_better, plan.margin)
    most_trials = max(len(each.trials) for each in found) // len(plan.seeds)
    record = RunRecord(
        bench_version=BENCH_VERSION,
        track=TRACK,
        model=found[0].arm.name,
        metric=plan.score,
        metric_direction=direction(plan.higher_is_better),
        n_seeds=len(plan.seeds),
        baseline=_arm(plan, found[0], scores[0], pairing.control),
        idea=_arm(plan, found[1], scores[1], pairing.idea),
        comparison=pairing.comparison.replace(p_holm=pairing.comparison.levelled_p),
        protocol=ProtocolRecord(
            name=plan.protocol.name,
            trials=min(plan.protocol.trials, most_trials),
            finalists=1,
            select_on="validation",
            seeds=list(plan.seeds),
        ),
        timing=timing,
        provenance=provenance,
    )
    if record.repeats_one_pair:
        record = record.replace(comparison=withheld(record.comparison))
    warnings = warnings_of(record)
    record = record.replace(warnings=warnings, doubts=doubts_among(warnings, record))
    return record.replace(
        system_verdict=record.verdict.system, practical_verdict=record.verdict.practical
    ).to_dict()


def _arm(plan: ExternalPlan, found: ArmFindings, raw: Sequence[float], scores: Sequence[float]) -> ArmRecord:
    def told(setting: Setting) -> Json:
        return json_safe({key: value for key, value in setting.items() if key in found.spec.keys})

    arm = tuned_arm(found.arm.name, found.spec.space, found.trials, scores)
    sizes = [each.figures[name] for each in found.chosen for name in PARAMETERS if name in each.figures]
    finished = [outcome.seconds for outcome in found.outcomes if not outcome.failure]
    return arm.replace(
        best_cfg=told(most_typical(found.settings)),
        per_seed_cfg=list(map(told, found.settings)),
        sweep=[trial.replace(cfg=told(trial.cfg)) for trial in arm.sweep],
        params=max((int(size) for size in sizes if 0 < size < 2**63 and size.is_integer()), default=None),
        diverged=[seed for seed, score in zip(plan.seeds, raw, strict=True) if not math.isfinite(score)],
        program_hash=found.arm.identity,
        runs=Runs(
            count=len(found.outcomes),
            crashed=sum(bool(outcome.failure) and not outcome.timed_out for outcome in found.outcomes),
            timed_out=sum(outcome.timed_out for outcome in found.outcomes),
            median_s=statistics.median(finished) if finished else None,
            ignores_seed=found.ignores_seed,
        ),
    )


def _command(plan: ExternalPlan, external: External) -> str:
    is_count = plan.seeds == tuple(range(len(plan.seeds)))
    is_implied = external.against and external.baseline == external.idea
    options: list[tuple[str, Any]] = [
        ("baseline", not is_implied and external.baseline),
        ("idea", external.idea),
        ("against", external.against),
        ("name", plan.idea.name),
        ("select", plan.select),
        ("score", plan.score != plan.select and plan.score),
        ("lr", ":".join(map(str, plan.rates))),
        *(("grid", f"{key}={','.join(map(str, values))}") for key, values in plan.grid.items()),
        ("seeds", len(plan.seeds) if is_count else f"[{','.join(map(str, plan.seeds))}]"),
        ("trials", plan.protocol.trials),
        ("margin", plan.margin),
        ("timeout", plan.timeout),
        *(("watch", path) for path in plan.watch),
        *(("ignore", path) for path in plan.ignore),
    ]
    words = [word for name, value in options if value for word in (f"--{name}", str(value))]
    return command_of(["script", *words, *["--higher-is-better"] * plan.higher_is_better])
