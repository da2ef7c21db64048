"""What a report says of two programs besides their scores: their commands, files and runs."""

import statistics
from collections.abc import Sequence
from typing import Any

from bench.core.direction import is_one_metric
from bench.core.record import json_safe
from bench.core.verdict import direction
from bench.experiment.backends.programs.backend import ProgramPlan
from bench.experiment.backends.programs.preparation import Prepared
from bench.experiment.command import command_of, spelled
from bench.report.arms import ArmRecord, Runs, SeedCost
from bench.report.provenance import Config, External, Precision, Provenance, installed_versions
from bench.report.record import BENCH_VERSION, ProtocolRecord, RunRecord
from bench.stats.comparison import no_comparison
from bench.training.external.processes import Outcome
from bench.training.external.runner import PARAMETERS, TRACK
from bench.training.external.watched import digest


def provenance_of(plan: ProgramPlan, arms: Prepared) -> Provenance:
    are_commands = isinstance(plan.idea.program, str)
    external = External(
        kind="command" if are_commands else "function",
        baseline=str(plan.baseline.program) if are_commands else plan.baseline.name,
        idea=str(plan.idea.program) if are_commands else plan.idea.name,
        against=arms.commit,
        diff=list(arms.diff),
        select=plan.backend.select,
        select_direction=direction(plan.backend.selects_higher),
        lr=list(plan.backend.rates),
        grid=json_safe(plan.backend.grid),
        timeout=plan.backend.timeout and float(plan.backend.timeout),
        watch=list(plan.backend.watch),
        ignore=list(plan.backend.ignore),
    )
    shared = {key: values for key, values in external.grid.items() if key in plan.baseline.space.first}
    config = {
        "idea": {"name": arms.idea.name},
        "model": {"name": arms.baseline.name},
        "track": {"name": TRACK, "select": plan.backend.select},
        "protocol": {"name": plan.protocol.name, "trials": plan.protocol.trials},
        "sweep": {
            "name": "default",
            "lr": external.lr,
            "model": shared,
            "idea": {key: values for key, values in external.grid.items() if key not in shared},
        },
        "seeds": plan.seeds_as_asked,
        "match": "none",
        "margin": plan.margin,
    }
    hashes = {"idea": arms.idea.identity, "model": arms.baseline.identity}
    return Provenance(
        experiment=digest(
            [config, hashes, plan.backend.score, plan.backend.higher_is_better, external.select_direction]
        )[:16],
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


def unscored(plan: ProgramPlan, arms: Prepared, provenance: Provenance) -> RunRecord:
    return RunRecord(
        bench_version=BENCH_VERSION,
        track=TRACK,
        model=arms.baseline.name,
        metric=plan.backend.score,
        metric_direction=direction(plan.backend.higher_is_better),
        baseline=ArmRecord(name=arms.baseline.name),
        idea=ArmRecord(name=arms.idea.name),
        comparison=no_comparison(),
        protocol=ProtocolRecord(
            name=plan.protocol.name, trials=plan.trials, finalists=1, select_on="validation"
        ),
        provenance=provenance,
    )


def with_runs(
    record: ArmRecord, chosen: Sequence[Outcome], every: Sequence[Outcome], ignores_seed: bool | None
) -> ArmRecord:
    sizes = list(map(_size, chosen))
    finished = [outcome.seconds for outcome in every if not outcome.failure]
    return record.replace(
        params=max(filter(None, sizes), default=None),
        per_seed_cost=[SeedCost(params=size) for size in sizes] if all(sizes) else [],
        runs=Runs(
            count=len(every),
            crashed=sum(bool(outcome.failure) and not outcome.timed_out for outcome in every),
            timed_out=sum(outcome.timed_out for outcome in every),
            median_s=statistics.median(finished) if finished else None,
            ignores_seed=ignores_seed,
        ),
    )


def _size(outcome: Outcome) -> int | None:
    sizes = (outcome.figures[name] for name in PARAMETERS if name in outcome.figures)
    return max((int(size) for size in sizes if 0 < size < 2**63 and size.is_integer()), default=None)


def _command(plan: ProgramPlan, external: External) -> str:
    seeds = plan.seeds_as_asked
    if isinstance(seeds, list):
        seeds = str(len(seeds)) if seeds == list(range(len(seeds))) else spelled(seeds)
    is_implied = external.against and external.baseline == external.idea
    options: list[tuple[str, Any]] = [
        ("baseline", not is_implied and external.baseline),
        ("idea", external.idea),
        ("against", external.against),
        ("name", plan.idea.name),
        ("select", plan.backend.select),
        ("score", plan.backend.score != plan.backend.select and plan.backend.score),
        ("lr", ":".join(map(str, plan.backend.rates))),
        *(("grid", f"{key}={','.join(map(str, values))}") for key, values in plan.backend.grid.items()),
        ("seeds", seeds),
        ("trials", plan.protocol.trials),
        ("margin", plan.margin),
        ("timeout", plan.backend.timeout),
        *(("watch", path) for path in plan.backend.watch),
        *(("ignore", path) for path in plan.backend.ignore),
    ]
    words = [word for name, value in options if value for word in (f"--{name}", str(value))]
    directions = {"": plan.backend.higher_is_better, "select-": plan.backend.selects_higher}
    if is_one_metric(plan.backend.select, plan.backend.score):
        del directions["select-"]
    flags = [f"--{own}{'higher' if higher else 'lower'}-is-better" for own, higher in directions.items()]
    return command_of(["script", *words, *flags])
