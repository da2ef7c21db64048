"""Puts saved weights back into their model. A report can name built-in code, and no other."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from bench.core import catalog
from bench.core.errors import InputError, blamed_on
from bench.core.idea import Idea
from bench.core.record import Json, json_safe
from bench.core.sweep import ends_or_values
from bench.core.track import Track
from bench.core.types import PyTree, Setting
from bench.experiment.leaves import unflattened
from bench.experiment.plan import make_plan
from bench.experiment.provenance import source_hash
from bench.report.fields import list_at, object_at
from bench.report.view import View
from bench.training.devices.placement import ask_for_one_device_per_core
from bench.training.predictor import assemble
from bench.training.runtime import numerics

_CONFIG_KEYS = {"idea": "idea", "baseline": "model", "track": "track"}
_ROLES_OF_THE_IDEA = ("idea", "ablation")


def restore(
    view: View, role: str, saved: Mapping[str, np.ndarray], given: Mapping[str, Any], as_run: bool
) -> Callable[[ArrayLike], np.ndarray]:
    """`given` has the `idea`, `baseline` and `track` that are at hand, as `bench.run` takes them.

    `as_run` says that they are the very objects of the run, whatever has happened to their files since.
    """
    ask_for_one_device_per_core()  # or a later run in this process would get one core
    idea, track = _rebuilt(view, role, given)
    if not as_run:
        for change in _changes(view, role, idea, track):
            warnings.warn(f"{change}, so the predictions may differ from the run's.", stacklevel=3)
    name, batch_size = str(view.roles[role].get("name")), view.protocol["batch_size"]
    with numerics(), blamed_on(name):
        predictor = assemble(idea, stored_setting(idea, object_at(view.roles[role], "best_cfg")), track)
        example = _example(track, view.protocol["n_train"])
        weights = unflattened(saved, jax.eval_shape(predictor.init, jax.random.key(0), example), name)
    compiled = jax.jit(predictor.predict)

    def predict(x: ArrayLike) -> np.ndarray:
        inputs = _checked(x, example)
        with numerics(), blamed_on(name):
            starts = range(0, len(inputs), batch_size)
            batches = [compiled(weights, inputs[start : start + batch_size]) for start in starts]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *batches)

    return predict


def _rebuilt(view: View, role: str, given: Mapping[str, Any]) -> tuple[Idea, Track]:
    track = _part(view, "track", given)
    model = _part(view, "idea" if role in _ROLES_OF_THE_IDEA else "baseline", given)
    if isinstance(model, Mapping):
        model = catalog.load_idea("idea", os.fspath(model["name"]))
    # A change to training alone has the baseline's model.
    needs_baseline = isinstance(model, Idea) and model.build is None
    plan = make_plan(model, track, baseline=_part(view, "baseline", given) if needs_baseline else model)
    return plan.idea, plan.track


def _changes(view: View, role: str, idea: Idea, track: Track) -> Iterator[str]:
    """What the shapes of the weights cannot show."""
    if track.version != view.provenance.get("track_version"):
        yield f"The track {track.name} has another version"
    if _facts(json_safe(track.data)) != _facts(view.content.get("data")):
        yield f"The data of the track {track.name} has changed"
    if role in _ROLES_OF_THE_IDEA and source_hash(idea) != view.provenance.get("idea_source_hash"):
        yield f"The source of {idea.name} has changed"


def _part(view: View, part: str, given: Mapping[str, Any]) -> Any:
    key, own = _CONFIG_KEYS[part], given.get(part)
    entry = object_at(object_at(view.provenance, "config"), key)
    if isinstance(own, str | os.PathLike):
        return {**entry, "name": own}  # with the options of the run
    if own is not None:
        return own
    is_object = key in list_at(view.provenance, "python_objects")
    if is_object or str(entry.get("name")) not in catalog.files(key):
        raise InputError(
            f"The {part} {entry.get('name')!r} is not built in, and a report never runs code by itself. "
            f"Pass it as `{part}=`: the object, or the path of its file."
        )
    return entry


def stored_setting(idea: Idea, stored: Json) -> Setting:
    """JSON keeps a function as its name and a tuple as a list, so each value is looked up in the idea."""

    def original(name: str, value: Any) -> Any:
        known = [
            values[name] for values in (idea.fixed, idea.ablation or {}, idea.defaults) if name in values
        ]
        known += ends_or_values(idea.grid[name]) if name in idea.grid else []
        matches = {id(each): each for each in known if json_safe(each) == value}
        if sum(map(callable, matches.values())) > 1 and "<lambda>" in str(value):
            raise InputError(
                f"The report knows the chosen {name} of {idea.name} only as {value}, which fits several "
                "values. Pass an idea whose grid holds the chosen one alone."
            )
        return next(iter(matches.values()), value)

    return {**idea.fixed, **{name: original(name, value) for name, value in stored.items()}}


def _example(track: Track, count: int) -> jax.ShapeDtypeStruct:
    def first_input(source: PyTree) -> jax.Array:
        examples = track.generate(jax.random.key(0), "train", count)
        return track.batch(source, jax.tree.map(lambda column: column[:1], examples)).x[0]

    return jax.eval_shape(first_input, track.source)


def _checked(x: ArrayLike, example: jax.ShapeDtypeStruct) -> np.ndarray:
    try:
        inputs = np.asarray(x)
    except ValueError:
        raise InputError("Expected one array of inputs, but the examples differ in shape.") from None
    if inputs.ndim == example.ndim == 2 and example.shape[0] == 1:
        inputs = inputs[:, None]  # flat features are a sequence of one
    if inputs.ndim != example.ndim + 1 or inputs.shape[2:] != example.shape[1:] or not inputs.size:
        expected = ", ".join(["examples", "time", *map(str, example.shape[1:])])
        raise InputError(f"Expected inputs of the shape ({expected}), not {inputs.shape}.")
    if not np.can_cast(inputs.dtype, example.dtype, "same_kind"):
        raise InputError(f"Expected inputs of the type {example.dtype}, not {inputs.dtype}.")
    return inputs.astype(example.dtype)


def _facts(data: Any) -> Any:
    """Without the sentences, which name the file as it was typed: a moved file holds the same data."""
    return {**data, "summary": None} if isinstance(data, dict) else data
