"""Rebuilds a plan from the report of two commands."""

from dataclasses import replace
from typing import Any

from bench.core.errors import InputError, require_number
from bench.core.record import Json
from bench.core.sweep import Axis, Range
from bench.core.types import Setting
from bench.experiment.backends.programs.backend import ProgramPlan
from bench.experiment.backends.programs.request import make_plan
from bench.report.provenance import Change, Provenance, changed
from bench.report.record import RunRecord
from bench.report.report import Report, record_of
from bench.report.terms import terms_of


def plan_from(record: RunRecord, config: Json) -> ProgramPlan:
    external = record.provenance.external
    assert external is not None
    if external.from_gate:
        raise InputError(
            "The arms of this report are a gate's snapshots. Run `pairedbench gate close` again."
        )
    plan = make_plan(
        external.idea,
        external.baseline,
        against=external.against,
        select=external.select,
        score=record.metric,
        higher_is_better=record.higher_is_better,
        select_higher_is_better=terms_of(record).selects_higher,
        lr=external.lr or None,
        grid={**external.grid, **external.ranges},
        seeds=config["seeds"],
        trials=config["protocol"].get("trials"),
        margin=config["margin"],
        name=record.idea.name,
        replace=external.replacements,
        figure=external.figure,
        read=external.read,
        share=external.share,
        watch=external.watch,
        ignore=external.ignore,
        timeout=external.timeout,
        cache=config.get("cache", True),
    )
    return replace(plan, backend=replace(plan.backend, inputs=external.inputs))


def setting_from(plan: ProgramPlan, record: RunRecord, kind: str, stored: Json) -> Setting:
    """A report's setting, checked against the grid, since the user has agreed to run no other values."""
    start = (plan.idea if kind == "idea" else plan.baseline).space.start
    if set(stored) != set(start) or any(
        not _is_on(plan.backend.grid[key], stored[key]) for key in start if key != "lr"
    ):
        raise InputError(f"The report is damaged: a trial of the {kind} lies outside its grid.")
    require_number("The report's lr", stored.get("lr", 1))
    return stored


def changes_since(saved: Report, plan: ProgramPlan, now: Provenance, confirming: bool) -> list[Change]:
    then = record_of(saved).provenance
    assert then.external is not None
    older = " (which an earlier release fingerprinted in another way)" * (not then.external.inputs)
    return [
        change
        for part, role in (("model", "baseline"), ("idea", "idea"))
        for change in changed(
            f"files of the {role}{older}", then.file_hashes.get(part), now.file_hashes.get(part)
        )
    ]


def _is_on(axis: Axis, value: Any) -> bool:
    return axis.holds(value) if isinstance(axis, Range) else value in axis
