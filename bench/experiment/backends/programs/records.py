"""What a report says of two programs besides their scores: their commands, files and runs."""

import statistics
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from bench.core.direction import is_one_metric
from bench.core.record import json_safe
from bench.core.sweep import Axis, Range
from bench.core.verdict import direction
from bench.experiment.backends.programs.backend import ProgramPlan
from bench.experiment.backends.programs.preparation import Prepared
from bench.experiment.command import command_of, spelled
from bench.report.arms import ArmRecord, Runs, SeedCost
from bench.report.provenance import Config, External, Precision, Provenance, installed_versions
from bench.report.record import BENCH_VERSION, ProtocolRecord, RunRecord
from bench.stats.comparison import no_comparison
from bench.training.external.inputs import digest
from bench.training.external.metrics import Metric, size_among
from bench.training.external.processes import Outcome
from bench.training.external.stored import TRACK

LOG_SPAN = 10  # a range whose ends lie this many times apart is searched on a log scale


def provenance_of(plan: ProgramPlan, arms: Prepared, inputs: Mapping[str, Collection[str]]) -> Provenance:
    """The report's provenance. `inputs` has the files that each role read, for the arms' fingerprints."""
    backend, (theirs, ours) = plan.backend, (inputs.get(role, ()) for role in ("baseline", "idea"))
    ranges = {key: asdict(axis) for key, axis in backend.grid.items() if isinstance(axis, Range)}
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
        grid=json_safe({key: axis for key, axis in backend.grid.items() if key not in ranges}),
        ranges=ranges,
        timeout=plan.backend.timeout and float(plan.backend.timeout),
        watch=list(plan.backend.watch),
        ignore=list(plan.backend.ignore),
        replacements=list(backend.replace),
        figure=dict(backend.figure),
        read=list(backend.read),
        share=list(backend.share),
        patch=arms.patch,
        inputs={"baseline": sorted(theirs), "idea": sorted(ours)} if are_commands else {},
        untracked=sorted({*theirs, *ours} - arms.tracked) if arms.commit else [],
        from_gate=backend.trees is not None,
    )
    axes = {**external.grid, **ranges}
    shared = {key: values for key, values in axes.items() if key in plan.baseline.space.first}
    config = {
        "idea": {"name": arms.idea.name},
        "model": {"name": arms.baseline.name},
        "track": {"name": TRACK, "select": plan.backend.select},
        "protocol": {"name": plan.protocol.name, "trials": plan.protocol.trials},
        "sweep": {
            "name": "default",
            "lr": external.lr,
            "model": shared,
            "idea": {key: values for key, values in axes.items() if key not in shared},
        },
        "seeds": plan.seeds_as_asked,
        "match": "none",
        "margin": plan.margin,
    }
    hashes = {"idea": arms.idea.identity(ours), "model": arms.baseline.identity(theirs)}
    return Provenance(
        experiment=digest(
            [
                config,
                hashes,
                backend.score,
                backend.higher_is_better,
                external.select_direction,
                *backend.figure.items(),
                *backend.read,
            ]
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
    plan: ProgramPlan,
    record: ArmRecord,
    chosen: Sequence[Outcome],
    every: Sequence[Outcome],
    ignores_seed: bool | None,
) -> ArmRecord:
    sizes = [size_among(outcome.series) for outcome in chosen]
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
            unsettled=_unsettled(plan, chosen),
        ),
    )


def _unsettled(plan: ProgramPlan, chosen: Sequence[Outcome]) -> dict[str, str]:
    """The prefix to suggest for each metric whose last value is doubtful in at least half of these runs."""
    backend, found = plan.backend, {}
    for text, is_higher in {
        backend.select: backend.selects_higher,
        backend.score: backend.higher_is_better,
    }.items():
        metric = Metric.parse(text)
        every = (each.series.get(metric.whole_name(each.series) or "") for each in chosen)
        rules = Counter(filter(None, (metric.better_rule(series, is_higher) for series in every if series)))
        if rules and 2 * rules.total() >= len(chosen):
            found[text] = rules.most_common()[0][0]
    return found


def _axis(axis: Axis) -> str:
    if not isinstance(axis, Range):
        return ",".join(map(str, axis)) + "," * (len(axis) == 1 and ":" in str(axis[0]))
    is_usual = axis.log == (0 < LOG_SPAN * axis.low <= axis.high)
    return f"{axis.low}:{axis.high}" + ("" if is_usual else ":log" if axis.log else ":linear")


def _command(plan: ProgramPlan, external: External) -> str:
    if external.from_gate:
        return command_of(["gate", "close"])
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
        *(("grid", f"{key}={_axis(axis)}") for key, axis in plan.backend.grid.items()),
        *(("replace", text) for text in plan.backend.replace),
        *(("figure", f"{name}={pattern}") for name, pattern in plan.backend.figure.items()),
        *(("read", path) for path in plan.backend.read),
        *(("share", path) for path in plan.backend.share),
        ("seeds", seeds),
        ("trials", plan.protocol.trials),
        ("margin", plan.margin),
        ("timeout", plan.backend.timeout),
        *(("watch", path) for path in plan.backend.watch),
        *(("ignore", path) for path in plan.backend.ignore),
    ]
    words = [word for name, value in options if value for word in (f"--{name}", str(value))]
    directions = {"": plan.backend.higher_is_better, "select-": plan.backend.selects_higher}
    if is_one_metric(*(Metric.parse(text).name for text in (plan.backend.select, plan.backend.score))):
        del directions["select-"]
    flags = [f"--{own}{'higher' if higher else 'lower'}-is-better" for own, higher in directions.items()]
    return command_of(["script", *words, *flags])
