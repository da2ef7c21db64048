"""What differs between the code and data that a report ran with and those of a plan."""

import contextlib
import functools
import inspect
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bench.core.errors import InputError
from bench.core.idea import Idea
from bench.core.protocol import Protocol
from bench.core.record import Json, json_safe
from bench.core.sweep import ends_or_values
from bench.core.types import Setting
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.collect import sample_predictions
from bench.experiment.backends.jax.weights import unflattened
from bench.experiment.fingerprint.identity import arm_hash, program_hashes, track_hash
from bench.experiment.fingerprint.source_hashes import file_hashes, object_hashes, source_hash, source_hashes
from bench.report.archive import PREDICTIONS, TARGETS, WEIGHTS
from bench.report.arms import is_of_the_idea
from bench.report.provenance import Change, changed
from bench.report.record import DataRecord
from bench.report.report import Report, archive_of, record_of
from bench.training import lane
from bench.training.data import Stream
from bench.training.runtime import numerics
from bench.training.trainer import job_for

_NAMES = {"idea": "idea", "model": "baseline", "track": "track"}
_Hashes = tuple[str, str]  # as saved, and now
_TOLERANCE = 1e-3  # of the predictions' size; well above the rounding of another processor


def changes(report: Report, plan: JaxPlan, unchecked: Container[str] = ()) -> list[Change]:
    """Changes to the whole experiment. `unchecked` names the parts whose source may differ."""
    record = record_of(report)
    arms = {role: plan.idea if is_of_the_idea(role) else plan.baseline for role in record.arms}
    if record.controls.recipe:  # it, and what was resized from it, are made of both arms' code
        arms = {role: arm for role, arm in arms.items() if role == "baseline" or is_of_the_idea(role)}
    found = list(code_changes(report, plan, arms, file_hashes(plan), unchecked))
    if record.provenance.programs_are_comparable and not found:
        # A stored setting overrules an edit to `fixed` or `grid`, which shows only where tuning starts.
        for part, now in program_hashes(plan).items():
            if hashes := _edit(record.provenance.program_hashes.get(part), now):
                found.append(Change(f"the {_NAMES[part]}'s source", *hashes))
    return [
        *found,
        *changed("the idea's name", record.idea.name, _name_as_saved(record.idea.name, plan.idea)),
        *changed("the baseline's name", record.model, _name_as_saved(record.model, plan.baseline)),
        *changed("the track's name", record.track, plan.backend.track.name),
    ]


def code_changes(
    report: Report,
    plan: JaxPlan,
    arms: Mapping[str, Idea],
    files: Mapping[str, str],
    unchecked: Container[str] = (),
) -> Iterator[Change]:
    """Changes to the plan's track and to `arms`, which are by role. `files` holds the present file hashes.

    The hashes of lowered programs decide. If the report has none, or an upgrade may have changed them,
    source hashes decide, except that a built-in which still predicts as it did counts as unchanged.
    """
    record = record_of(report)
    saved = record.provenance
    sources = {"track": source_hashes(plan)["track"]} | {
        _part(role): source_hash(idea) for role, idea in arms.items()
    }
    objects = object_hashes(plan) if any(key.endswith("_imports") for key in saved.object_hashes) else {}
    file_edits = {
        part: _edit(saved.file_hashes.get(part), files.get(part))
        or _edit(saved.object_hashes.get(f"{part}_imports"), objects.get(f"{part}_imports"))
        for part in sources
    }
    # The file says which functions are used, and how. They themselves may be defined elsewhere.
    edits = {part: file_edits[part] or _edit(saved.source_hashes[part], now) for part, now in sources.items()}

    def difference(part: str, role: str, was: str | None, now: str | None) -> _Hashes | None:
        if was and now and (was == now or saved.programs_are_comparable):
            return _edit(was, now)
        if part in unchecked or not edits[part]:
            return None
        is_built_in = not saved.is_users(part) or (
            part != "track" and not file_edits[part] and _is_built_in(arms[role])
        )
        return None if is_built_in and _predicts_as_saved(report, plan, role, arms[role]) else edits[part]

    found: dict[str, _Hashes] = {}
    for role, idea in arms.items():
        part, was = _part(role), record.arms[role].program_hash
        now = was and _hash_as_tuned(plan, idea, record.arms[role].best_cfg)
        if hashes := difference(part, role, was, now):
            # An arm's program holds the track's head, loss and metric too.
            found.setdefault("track" if edits["track"] and not edits[part] else part, hashes)
    data = list(changed("the data", record.data.hash if record.data else "", _data_hash(plan)))
    was = saved.program_hashes.get("track")
    if not data and (hashes := difference("track", next(iter(arms)), was, was and track_hash(plan))):
        found.setdefault("track", hashes)
    yield from (
        Change(f"the {name}'s source", *found[part]) for part, name in _NAMES.items() if part in found
    )
    yield from changed("the track's version", saved.track_version, json_safe(plan.backend.track.version))
    yield from data


def stored_setting(idea: Idea, stored: Json | None) -> Setting:
    """A stored setting with the idea's own values, since JSON turns functions and tuples into other types."""

    def original(name: str, value: Any) -> Any:
        known = [values[name] for values in (idea.fixed, idea.all_off, idea.defaults) if name in values]
        known += ends_or_values(idea.grid[name]) if name in idea.grid else []
        matches = {id(each): each for each in known if json_safe(each) == value}
        if sum(map(callable, matches.values())) > 1 and "<lambda>" in str(value):
            raise InputError(
                f"The report knows the chosen {name} of {idea.name} only as {value}, which fits several "
                "values. Pass an idea whose grid holds the chosen one alone."
            )
        return next(iter(matches.values()), value)

    return {**idea.fixed, **{name: original(name, value) for name, value in (stored or {}).items()}}


def _name_as_saved(saved: str, idea: Idea) -> str:
    """The saved name if it still fits. Release 0.1 named an arm for its builder, even if both shared it."""
    return saved if saved in (idea.former_name, idea.name.removesuffix(" (idea)")) else idea.name


def _part(role: str) -> str:
    return "idea" if is_of_the_idea(role) else "model"


def _hash_as_tuned(plan: JaxPlan, idea: Idea, stored: Json | None) -> str | None:
    with contextlib.suppress(InputError):  # that the stored setting is ambiguous
        return arm_hash(plan, idea, stored_setting(idea, stored))
    return None


def _edit(was: str | None, now: str | None) -> _Hashes | None:
    return (was, now) if was and now and was != now else None


def _data_hash(plan: JaxPlan) -> str:
    described = plan.backend.track.data if isinstance(plan.backend.track.data, Mapping) else {}
    return DataRecord.parse(json_safe(described), "The track's data").hash


def _is_built_in(idea: Idea) -> bool:
    build: Any = idea.build and inspect.unwrap(idea.build)
    while isinstance(build, functools.partial):
        build = inspect.unwrap(build.func)
    return str(getattr(build, "__module__", "")).startswith("bench.models.")


def _predicts_as_saved(report: Report, plan: JaxPlan, role: str, idea: Idea) -> bool:
    """Whether the saved weights give the saved predictions, on test examples that are drawn again.

    A report without its arrays is taken to pass.
    """
    record, archive, track = record_of(report), archive_of(report), plan.backend.track
    role = "idea" if is_of_the_idea(role) else "baseline"  # the controls have no predictions
    expected = [archive.arrays.get(name) for name in (f"{role}/{PREDICTIONS}", TARGETS)]
    if any(array is None for array in expected):
        return True
    with numerics(), contextlib.suppress(InputError):  # that the weights do not fit
        setting, budget = (
            stored_setting(idea, record.arms[role].setting_at(0)),
            replace(track.budget, n_test=record.protocol.n_test),
        )
        job, one_lane = job_for(idea, setting, track, Protocol(), budget, record.seeds[0])
        examples = jax.jit(lambda key: track.for_seed(one_lane.seed).generate(key, "test", budget.n_test))(
            Stream.TEST.key(one_lane.seed)
        )
        arguments = track.source, one_lane, examples
        shapes = jax.eval_shape(functools.partial(lane.start, job), *arguments).learner.weights
        first = {path: rows[0] for path, rows in archive.require(role, WEIGHTS).items()}
        now = jax.jit(functools.partial(sample_predictions, job))(
            *arguments, unflattened(first, shapes, idea.name)
        )
        return len(now) > 0 and all(map(_is_close, expected, now))
    return False


def _is_close(saved: Any, now: Any) -> bool:
    size = np.abs(saved[np.isfinite(saved)]).max(initial=0)
    return saved.shape == now.shape and np.allclose(
        saved, now, rtol=0, atol=_TOLERANCE * size, equal_nan=True
    )
