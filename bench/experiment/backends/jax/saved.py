"""From the report of two JAX models back to a plan."""

from dataclasses import fields, replace

from bench.core.errors import require_number
from bench.core.protocol import Budget
from bench.core.record import Json, json_safe
from bench.core.sweep import RECIPE_KEYS, Sweep
from bench.core.types import Setting
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.request import plan_of
from bench.experiment.backends.jax.variants import v1_sweep
from bench.experiment.controls.recipes import recipe_control
from bench.experiment.fingerprint.changes import changes, stored_setting
from bench.report.arms import is_of_the_idea
from bench.report.legacy import track_entry
from bench.report.provenance import Change, Provenance
from bench.report.record import RunRecord
from bench.report.report import Report, record_of


def plan_from(record: RunRecord, config: Json) -> JaxPlan:
    # The report has every value of these two, so their names are labels and look up no preset.
    protocol, sweep = dict(config["protocol"]), dict(config["sweep"])
    protocol_name, sweep_name = protocol.pop("name"), sweep.pop("name")
    config = {**config, "track": track_entry(record, config["track"])}
    plan = plan_of({**config, "protocol": protocol, "sweep": sweep})
    if plan.protocol.replays_v1:
        # The report has v1's own rates where none were asked for. Asked for, they would beat an arm's grid.
        usual = json_safe(v1_sweep(Sweep(), plan.idea))
        asked = {key: axis for key, axis in sweep.items() if key not in RECIPE_KEYS or axis != usual[key]}
        plan = plan_of({**config, "protocol": protocol, "sweep": asked})
    plan = on_saved_split(plan, record)
    backend = replace(plan.backend, sweep=replace(plan.backend.sweep, name=sweep_name))
    return replace(plan, protocol=replace(plan.protocol, name=protocol_name), backend=backend)


def on_saved_split(plan: JaxPlan, record: RunRecord) -> JaxPlan:
    """The plan with the report's sizes and its one split, where it ran on fixed data without folds."""
    track = plan.backend.track
    if not (record.data and record.data.hash and record.data.folds < 2 and track.blocks):
        return plan
    track = track.folds.unfolded() if track.folds else track
    budget = Budget(*(getattr(record.protocol, size.name) for size in fields(Budget)))
    is_same = (track.data or {}).get("examples") == record.data.examples
    return replace(
        plan, backend=replace(plan.backend, track=track, budget=budget if is_same else plan.backend.budget)
    )


def setting_from(plan: JaxPlan, record: RunRecord, kind: str, stored: Json) -> Setting:
    for name in RECIPE_KEYS:
        require_number(f"The report's {name}", stored.get(name), zero=name != "lr")
    if record.controls.recipe and kind in ("recipe", "matched"):
        return stored_setting(recipe_control(plan), stored)
    return stored_setting(plan.idea if is_of_the_idea(kind) else plan.baseline, stored)


def changes_since(saved: Report, plan: JaxPlan, now: Provenance, confirming: bool) -> list[Change]:
    # A file that stands in for an object cannot have the source of the script or cell that made it.
    objects = record_of(saved).provenance.python_objects if confirming else []
    is_built_on_one = "model" in objects and plan.idea.build is plan.baseline.build
    return changes(saved, plan, unchecked=[*objects, "idea"] if is_built_on_one else objects)
