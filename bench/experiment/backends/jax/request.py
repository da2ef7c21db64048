"""Checks what was asked for, and turns names into objects, before anything is computed."""

import difflib
import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from bench.core import catalog
from bench.core.catalog import Named
from bench.core.errors import (
    InputError,
    blamed_on,
    require_choice,
    require_switch,
    unknown,
)
from bench.core.idea import Idea
from bench.core.interrupts import interruptible
from bench.core.judge import Judge
from bench.core.naming import edited_model
from bench.core.protocol import SEEDS, Protocol
from bench.core.sweep import RECIPE_KEYS, Sweep
from bench.core.text import settings
from bench.core.track import Track
from bench.experiment.backends.jax.backend import JaxBackend, JaxPlan
from bench.experiment.backends.jax.session import opened
from bench.experiment.backends.jax.variants import (
    ablated,
    at_the_tracks_size,
    configured,
    replayed,
    v1_sweep,
    with_claim,
    with_model,
)
from bench.experiment.plan import Plan, tuning_of
from bench.experiment.seeds import seeds_and_rule
from bench.experiment.tuning.space import space_for
from bench.training.devices.placement import ask_for_one_device_per_core

Preset = TypeVar("Preset", Protocol, Sweep)

MATCHES = ("auto", "none", "params", "flops", "time", "all")
MATMULS = ("highest", "high", "default")  # on GPUs and TPUs, the last two round to fewer bits than float32


@interruptible()
def make_plan(
    idea: Idea | Named,
    track: Track | Named,
    *,
    baseline: Idea | Named | None = None,
    protocol: Protocol | Named = "fair",
    sweep: Sweep | Named = "default",
    seeds: int | Iterable[int] | str = SEEDS,
    judge: str = "score",
    target: float | str | None = None,
    match: str = "auto",
    ablate: bool | None = None,
    margin: float | None = None,
    effect: float | None = None,
    matmul: str = "highest",
    deterministic: bool = True,
    cache: bool = True,
) -> JaxPlan:
    ask_for_one_device_per_core()  # before an idea's file can start JAX
    rules, spaces = _preset("protocol", protocol, Protocol), _preset("sweep", sweep, Sweep)
    require_choice("match", match, MATCHES)
    if ablate is not None:
        require_switch("ablate", ablate)
    require_choice("matmul", matmul, MATMULS)
    require_switch("deterministic", deterministic)
    require_switch("cache", cache)
    judged = Judge(judge, target)
    if judged.is_cost and rules.replays_v1:
        raise InputError(f"protocol=v1 reads no validation data, so it takes no judge={judge}.")
    seed_source, stopping = seeds_and_rule(seeds, rules.kept_seeds(judged))
    named = {"track": _entry("track", track)} if not isinstance(track, Track) else {}
    task = track_of(track)

    def loaded(kind: str, arm: Idea | Named) -> Idea:
        if isinstance(arm, Idea):
            return arm
        named[kind] = _entry(kind, arm)
        return catalog.load_idea(kind, named[kind]["name"])

    candidate = loaded("idea", idea)
    # `model.width=32` alone resizes the usual baseline.
    if baseline is None or isinstance(baseline, Mapping):
        usual = edited_model(candidate.build, candidate.fixed, candidate.grid) or task.baseline
        baseline = {"name": usual, **(baseline or {})}
    control = loaded("model", baseline)
    if control.build is None:
        raise InputError(f"The baseline {control.name} has no model, so there is nothing to train.")
    control, candidate = (at_the_tracks_size(arm, task.model_size) for arm in (control, candidate))
    # What the user asked of the recipe beats an arm's own grid, so that both arms search it.
    recipe = {
        key: getattr(spaces, key) for key in RECIPE_KEYS if getattr(spaces, key) != getattr(Sweep(), key)
    }
    if rules.replays_v1:
        spaces = v1_sweep(spaces, candidate)
        control, candidate = replayed(control), replayed(candidate)
    control = configured(control, recipe, spaces.model, _options(named.get("model", {})))
    candidate = configured(
        with_model(candidate, control), recipe, spaces.idea, _options(named.get("idea", {}))
    )
    candidate = with_claim(candidate, control)
    if candidate.name == control.name:
        candidate = replace(candidate, name=f"{candidate.name} (idea)")
    if ablate and not candidate.ablation:
        raise InputError(
            f"ablate=true needs a variant without the mechanism, and {candidate.name} declares none. "
            "Give its Idea `ablation={hyperparameter: value}`."
        )
    if ablate and not ablated(candidate):
        raise InputError(
            f"ablate=true would compare {candidate.name} with itself: it already runs with "
            f"{settings(candidate.all_off)}."
        )
    return Plan(
        idea=candidate,
        baseline=control,
        backend=JaxBackend(
            opener=opened,
            track=task,
            sweep=spaces,
            budget=rules.applied_to(
                (rules.replays_v1 and task.v1_budget) or (rules.smoke and task.quick_budget) or task.budget
            ),
            judge=judged,
            match=match,
            ablate=ablate,
            matmul=matmul,
            deterministic=deterministic,
            named=named,
        ),
        protocol=rules,
        **tuning_of(rules, (space_for(arm, spaces) for arm in (control, candidate))),
        stopping=stopping,
        seed_source=seed_source,
        margin=margin,
        effect=effect,
        cache=cache,
    )


def plan_of(config: Mapping[str, Any]) -> JaxPlan:
    """The plan for a config with the command line's keys. Keys that control a batch are ignored."""
    arguments = inspect.signature(make_plan).parameters
    return make_plan(**{key: config[key] for key in config if key in arguments}, baseline=config.get("model"))


def track_of(given: Track | Named) -> Track:
    return given if isinstance(given, Track) else _track(_entry("track", given))


def _entry(kind: str, given: object) -> dict[str, Any]:
    if isinstance(given, str | os.PathLike):
        return {"name": os.fspath(given)}
    if isinstance(given, Mapping) and isinstance(given.get("name"), str | os.PathLike):
        return {**given, "name": os.fspath(given["name"])}
    record = "Idea" if kind == "model" else kind.capitalize()
    raise InputError(
        f"The {kind} must be a name, a mapping with a `name`, or a bench.{record}(...), not {given!r:.80}."
    )


def _options(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key != "name"}


def _preset(kind: str, given: Preset | Named, record: type[Preset]) -> Preset:
    if isinstance(given, record):
        return given
    entry = _entry(kind, {"name": record().name, **given} if isinstance(given, Mapping) else given)
    known = [each.name for each in fields(record)]
    for key in entry:
        if key not in known:
            raise unknown("key", f"{kind}.{key}", (f"{kind}.{name}" for name in known))
    # A name that is not built in labels the user's own values; with none, it is a typing error.
    is_label = _options(entry) and entry["name"] not in catalog.files(kind)
    if is_label and difflib.get_close_matches(entry["name"].lower(), catalog.files(kind), cutoff=0.85):
        raise unknown(kind, entry["name"], catalog.files(kind))
    return record(**{**({} if is_label else catalog.preset(kind, entry["name"])), **entry})


def _track(entry: Mapping[str, Any]) -> Track:
    factory = catalog.load_track(entry["name"])
    parameters = inspect.signature(factory).parameters
    for key in _options(entry):
        if key not in parameters:
            error = unknown("key", f"track.{key}", (f"track.{name}" for name in parameters))
            raise InputError(f"{error} The track is {entry['name']}.")  # a suite has several
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in entry:
            raise InputError(f"The track {entry['name']} needs a value for track.{name}.")
    with blamed_on(f"The track {entry['name']}"):
        track = factory(**_options(entry))
    if not isinstance(track, Track):
        raise InputError(f"`track` in {entry['name']} must give a bench.Track, not a {type(track).__name__}.")
    return track
