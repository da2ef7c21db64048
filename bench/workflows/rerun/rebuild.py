"""From a saved report to a plan that can run. With this module comes JAX."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bench.core.errors import InputError, require_number
from bench.core.record import Json, json_safe
from bench.core.sweep import RECIPE_KEYS, Sweep
from bench.experiment.plan import Plan, plan_of
from bench.experiment.provenance import inputs_of
from bench.experiment.restore import stored_setting
from bench.experiment.tuning.choice import Choice
from bench.experiment.tuning.search import Trial
from bench.experiment.variants import v1_sweep
from bench.report.fields import list_at, object_at, objects_at, scores_at
from bench.report.view import View
from bench.training.devices.placement import ask_for_one_device_per_core
from bench.workflows.rerun.agreement import Change, changes_of_input


def plan_again(view: View, config: Json) -> Plan:
    """The report's own experiment. Arms that it had frozen stay so."""
    plan = _planned(config)
    frozen = [(arm.get("role"), arm.get("name")) for arm in objects_at(view.provenance, "frozen")]
    choices = _choices(view, plan) if frozen else ()
    return replace(plan, frozen=tuple(each for each in choices if (each.role, each.name) in frozen))


def plan_frozen(view: View, config: Json) -> Plan:
    """An experiment in which every arm of the report keeps its setting."""
    plan = _planned(config)
    if edits := list(_edits(view, plan)):
        raise InputError(
            f"Changed since the screen: {', '.join(edit.what for edit in edits)}. The frozen settings were "
            "tuned for what was there before. Restore that, or screen the idea again."
        )
    return replace(plan, frozen=tuple(_choices(view, plan)))


def _planned(config: Json) -> Plan:
    ask_for_one_device_per_core()  # before an idea's file can start JAX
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


def _edits(view: View, plan: Plan) -> Iterator[Change]:
    now = {
        "idea": {"name": plan.idea.name},
        "model": plan.baseline.name,
        "track": plan.track.name,
        "data": json_safe(plan.track.data),
        "provenance": inputs_of(plan),
    }
    # A file that stands in for an object cannot have the source of the script or cell that made it.
    objects = list_at(view.provenance, "python_objects")
    is_built_on_one = "model" in objects and plan.idea.build is plan.baseline.build
    return changes_of_input(view.content, now, unchecked=[*objects, "idea"] if is_built_on_one else objects)


def _choices(view: View, plan: Plan) -> Iterator[Choice]:
    for place, arm in view.roles.items():
        role = "matched" if place.startswith("matched") else place
        idea = plan.idea if role in ("idea", "ablation") else plan.baseline
        trials, run_off = ([_trial(each) for each in objects_at(arm, key)] for key in ("sweep", "run_off"))
        if not trials:
            raise InputError(f"The report is damaged: it has no tuning trials of the {role}.")
        # The plan's own names, so that these two stay frozen even if a rerun's file calls them otherwise.
        name = idea.name if role in ("idea", "baseline") else str(arm.get("name"))
        yield Choice(role, name, stored_setting(idea, _setting(arm, "best_cfg")), trials, run_off)


def _trial(stored: Json) -> Trial:
    split: Any = str(stored.get("split"))
    scores = tuple(scores_at(stored)) or (math.nan,)
    return Trial(
        _setting(stored, "cfg"), str(stored.get("stage")), split, tuple(list_at(stored, "seeds")), scores
    )


def _setting(owner: Json, key: str) -> Json:
    setting = object_at(owner, key)
    require_number(f"The report's {key}.lr", setting.get("lr"))
    require_number(f"The report's {key}.weight_decay", setting.get("weight_decay"), zero=True)
    return setting
