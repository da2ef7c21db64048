"""Runs a saved experiment again: as it was, or on fresh seeds to confirm it."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bench.core.errors import InputError
from bench.core.record import Json
from bench.core.types import Setting
from bench.experiment.backends.saved import rebuilder_of
from bench.experiment.plan import Plan
from bench.experiment.steps import execute
from bench.experiment.tuning.given import Frozen, Repeated
from bench.experiment.tuning.tuner import Choice, Trial, Tuner
from bench.report.arms import TrialRecord, kind_of
from bench.report.provenance import Change, Provenance
from bench.report.record import RunRecord
from bench.report.report import Report, record_of


def plan_again(record: RunRecord, config: Json) -> Plan:
    """The plan of a report's experiment. Arms whose settings were frozen stay frozen."""
    plan = rebuilder_of(record).plan_from(record, config)
    tuners: dict[tuple[str, str | None], Tuner] = dict(plan.other_tuners)
    if frozen := [(arm.role, arm.name) for arm in record.provenance.frozen]:
        tuners |= {arm: Frozen(choice) for arm, choice in _choices(record, plan) if arm in frozen}
    elif record.idea.per_seed_cfg and record.provenance.has_older_search:
        # Stored trials cannot tell one lambda from another. The current search is then used.
        with contextlib.suppress(InputError):
            tuners |= {arm: Repeated(choice.trials, plan.tuner) for arm, choice in _choices(record, plan)}
    return replace(plan, other_tuners=tuners)


def repeated(original: Report, config: Json) -> tuple[list[Change], Report]:
    """What has changed in the code and data, and the report of the same experiment without the cache."""
    record, edits = record_of(original), list[Change]()
    plan = plan_again(record, {**config, "cache": False})

    def note_changes(now: Provenance) -> None:
        edits.extend(rebuilder_of(record).changes_since(original, plan, now, confirming=False))

    return edits, execute(plan, progress=True, accept=note_changes)


def confirmed(original: Report, config: Json, retune: bool) -> Report:
    """Runs the experiment with each seed tuned afresh, or else with every arm at the screen's setting."""
    record = record_of(original)
    rebuilder = rebuilder_of(record)
    if retune and not record.idea.per_seed_cfg:
        config = config | {
            "protocol": config["protocol"] | {"trials": None, "tuning_seeds": 0, "finalists": 1}
        }
    plan = rebuilder.plan_from(record, config)
    if not retune:
        plan = replace(plan, other_tuners={arm: Frozen(choice) for arm, choice in _choices(record, plan)})

    def require_same(now: Provenance) -> None:
        if edits := rebuilder.changes_since(original, plan, now, confirming=True):
            raise InputError(
                f"Changed since the screen: {', '.join(edit.what for edit in edits)}. The screen chose "
                "what was there before. Restore that, or screen the idea again."
            )

    return execute(plan, progress=True, accept=require_same)


def _choices(record: RunRecord, plan: Plan) -> Iterator[tuple[tuple[str, str | None], Choice]]:
    """What each arm tried and chose, by its kind and name."""

    def setting(kind: str, stored: Json | None) -> Setting:
        return rebuilder_of(record).setting_from(plan, record, kind, stored or {})

    def trial(kind: str, stored: TrialRecord) -> Trial:
        split: Any = stored.split
        scores = tuple(stored.per_seed) or (math.nan,)
        return Trial(setting(kind, stored.cfg), stored.stage, split, tuple(stored.seeds), scores)

    for role, arm in record.arms.items():
        if not arm.sweep:
            raise InputError(f"The report is damaged: it has no tuning trials of the {role}.")
        kind = kind_of(role)
        trials, run_off = ([trial(kind, each) for each in stored] for stored in (arm.sweep, arm.run_off))
        # The plan's own names, so that these two stay frozen even if a rerun's file calls them otherwise.
        name = {"idea": plan.idea.name, "baseline": plan.baseline.name}.get(kind, arm.name)
        yield (kind, name), Choice(trials, run_off, shared=setting(kind, arm.best_cfg))
