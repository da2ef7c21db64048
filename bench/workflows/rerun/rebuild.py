"""From a saved report to a plan that can run. With this module comes JAX."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bench.core import catalog
from bench.core.errors import InputError, require_number
from bench.core.record import Json, json_safe
from bench.core.sweep import RECIPE_KEYS, Sweep
from bench.experiment.backends.jax.request import Plan, plan_of
from bench.experiment.backends.jax.variants import v1_sweep
from bench.experiment.controls.recipes import recipe_control
from bench.experiment.fingerprint.changes import ROLES_OF_THE_IDEA, changes, stored_setting
from bench.experiment.tuning.search import Choice, Trial
from bench.report.record import RunRecord, TrialRecord
from bench.report.report import Report, record_of


def plan_again(record: RunRecord, config: Json) -> Plan:
    """The report's own experiment. Arms that it had frozen stay so."""
    plan = _planned(config)
    frozen = [(arm.role, arm.name) for arm in record.provenance.frozen]
    choices = _choices(record, plan) if frozen else ()
    return replace(plan, frozen=tuple(each for each in choices if (each.role, each.name) in frozen))


def plan_to_confirm(report: Report, config: Json, retune: bool) -> Plan:
    """The report's experiment with every arm at its setting, or with each seed tuning itself afresh."""
    record = record_of(report)
    # In release 0.1, ablate=false was the default, and so no one's choice.
    plan = _planned(config | {"ablate": config["ablate"] or None} if record.changes is None else config)
    # A file that stands in for an object cannot have the source of the script or cell that made it.
    objects = record.provenance.python_objects
    is_built_on_one = "model" in objects and plan.idea.build is plan.baseline.build
    plan = replace(plan, frozen=tuple(_choices(record, plan)))
    if edits := changes(report, plan, unchecked=[*objects, "idea"] if is_built_on_one else objects):
        raise InputError(
            f"Changed since the screen: {', '.join(edit.what for edit in edits)}. The screen chose "
            "what was there before. Restore that, or screen the idea again."
        )
    if plan.protocol.tunes_each_seed:  # there is no one setting to keep
        return replace(plan, frozen=())
    if retune:
        return replace(plan, frozen=(), protocol=replace(plan.protocol, **catalog.preset("protocol", "fast")))
    return plan


def _planned(config: Json) -> Plan:
    # The report has every value of these two, so their names are labels and look up no preset.
    protocol, sweep = dict(config["protocol"]), dict(config["sweep"])
    protocol_name, sweep_name = protocol.pop("name"), sweep.pop("name")
    plan = plan_of({**config, "protocol": protocol, "sweep": sweep})
    if plan.protocol.replays_v1:
        # The report has v1's own rates where none were asked for. Asked for, they would beat an arm's grid.
        usual = json_safe(v1_sweep(Sweep(), plan.idea))
        asked = {key: axis for key, axis in sweep.items() if key not in RECIPE_KEYS or axis != usual[key]}
        plan = plan_of({**config, "protocol": protocol, "sweep": asked})
    return replace(
        plan, protocol=replace(plan.protocol, name=protocol_name), sweep=replace(plan.sweep, name=sweep_name)
    )


def _choices(record: RunRecord, plan: Plan) -> Iterator[Choice]:
    for place, arm in record.arms.items():
        role = "matched" if place.startswith("matched") else place
        idea = plan.idea if role in ROLES_OF_THE_IDEA else plan.baseline
        if record.controls.recipe and role in ("recipe", "matched"):
            idea = recipe_control(plan)
        if not arm.sweep:
            raise InputError(f"The report is damaged: it has no tuning trials of the {role}.")
        # The plan's own names, so that these two stay frozen even if a rerun's file calls them otherwise.
        name = idea.name if role in ("idea", "baseline") else arm.name
        setting = stored_setting(idea, _checked(arm.best_cfg or {}, "best_cfg"))
        yield Choice(role, name, setting, list(map(_trial, arm.sweep)), list(map(_trial, arm.run_off)))


def _trial(stored: TrialRecord) -> Trial:
    split: Any = stored.split
    scores = tuple(stored.per_seed) or (math.nan,)
    return Trial(_checked(stored.cfg, "cfg"), stored.stage, split, tuple(stored.seeds), scores)


def _checked(setting: Json, key: str) -> Json:
    for name in RECIPE_KEYS:
        require_number(f"The report's {key}.{name}", setting.get(name), zero=name != "lr")
    return setting
