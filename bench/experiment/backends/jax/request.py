"""Checks what was asked for, and turns names into objects, before anything is computed."""

import difflib
import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from bench.core import catalog
from bench.core.catalog import Named
from bench.core.errors import (
    InputError,
    blamed_on,
    require_choice,
    require_number,
    require_switch,
    unknown,
)
from bench.core.idea import Idea
from bench.core.interrupts import interruptible
from bench.core.judge import BASELINE, UNITS, Judge
from bench.core.protocol import SEEDS, Budget, Protocol
from bench.core.sweep import RECIPE_KEYS, Sweep
from bench.core.text import settings
from bench.core.track import Track
from bench.experiment.backends.jax.variants import (
    ablated,
    configured,
    replayed,
    v1_sweep,
    with_claim,
    with_model,
)
from bench.experiment.seeds import paired_seeds
from bench.experiment.tuning.search import Choice
from bench.training.devices.placement import ask_for_one_device_per_core

Preset = TypeVar("Preset", Protocol, Sweep)

MATCHES = ("auto", "none", "params", "flops", "time", "all")
MATMULS = ("highest", "high", "default")  # on GPUs and TPUs, the last two round to fewer bits than float32


@dataclass(frozen=True, kw_only=True)
class Plan:
    idea: Idea
    baseline: Idea
    track: Track
    protocol: Protocol
    sweep: Sweep
    budget: Budget
    seeds: tuple[int, ...]  # with `sequential`, those of the first look
    sequential: bool
    judge: Judge
    match: str
    ablate: bool | None  # None runs the ablation where the idea wins
    margin: float | None
    effect: float | None
    matmul: str
    deterministic: bool
    cache: bool
    named: Mapping[str, Mapping[str, Any]]  # of the idea, the model and the track, those given by name
    frozen: tuple[Choice, ...] = ()  # arms that keep an earlier experiment's setting, and are not tuned
    # The hashes of its programs so far, since each takes a trace.
    hashed: dict[object, str | None] = field(default_factory=dict, init=False, repr=False)

    @property
    def metric(self) -> str:
        """The name of what the arms are compared by."""
        return f"{UNITS[self.judge.by]} to target" if self.judge.is_cost else str(self.track.metric.name)

    @property
    def higher_is_better(self) -> bool:
        return self.track.metric.higher_is_better and not self.judge.is_cost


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
) -> Plan:
    ask_for_one_device_per_core()  # before an idea's file can start JAX
    rules, spaces = _preset("protocol", protocol, Protocol), _preset("sweep", sweep, Sweep)
    require_choice("match", match, MATCHES)
    if ablate is not None:
        require_switch("ablate", ablate)
    require_choice("matmul", matmul, MATMULS)
    require_switch("deterministic", deterministic)
    require_switch("cache", cache)
    for name, fraction in (("margin", margin), ("effect", effect)):
        if fraction is not None:
            require_number(name, fraction)
            if fraction >= 1:
                raise InputError(
                    f"{name} is a fraction of the baseline's score, so below 1. For 5%, write 0.05."
                )
    judged = Judge(judge, target)
    if judged.is_cost and rules.replays_v1:
        raise InputError(f"protocol=v1 reads no validation data, so it takes no judge={judge}.")
    chosen_seeds = paired_seeds(seeds, rules, sets_target=judged.target == BASELINE)
    named = {"track": _entry("track", track)} if not isinstance(track, Track) else {}
    task = track_of(track)
    # `model.width=32` alone resizes the track's own baseline.
    if baseline is None or isinstance(baseline, Mapping):
        baseline = {"name": task.baseline, **(baseline or {})}
    given = {"idea": idea, "model": baseline}
    named |= {kind: _entry(kind, arm) for kind, arm in given.items() if not isinstance(arm, Idea)}
    control, candidate = (
        arm if isinstance(arm, Idea) else catalog.load_idea(kind, named[kind]["name"])
        for kind, arm in (("model", baseline), ("idea", idea))
    )
    if control.build is None:
        raise InputError(f"The baseline {control.name} has no model, so there is nothing to train.")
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
            f"{settings(candidate.ablation)}."
        )
    return Plan(
        idea=candidate,
        baseline=control,
        track=task,
        protocol=rules,
        sweep=spaces,
        budget=rules.applied_to((rules.replays_v1 and task.v1_budget) or task.budget),
        seeds=chosen_seeds,
        sequential=isinstance(seeds, str),
        judge=judged,
        match=match,
        ablate=ablate,
        margin=margin,
        effect=effect,
        matmul=matmul,
        deterministic=deterministic,
        cache=cache,
        named=named,
    )


def plan_of(config: Mapping[str, Any]) -> Plan:
    """From a config under the command line's keys. Those that say how a batch runs are left aside."""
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
