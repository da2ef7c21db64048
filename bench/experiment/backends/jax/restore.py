"""Puts saved weights back into their model. A report can name built-in code, and no other."""

import os
import warnings
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from bench.core import catalog
from bench.core.errors import InputError, blamed_on
from bench.core.idea import Idea
from bench.core.track import Track
from bench.core.types import PyTree
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.backends.jax.saved import on_saved_split
from bench.experiment.backends.jax.weights import unflattened
from bench.experiment.fingerprint.changes import code_changes, stored_setting
from bench.report.arms import is_of_the_idea
from bench.report.legacy import reading_changes, track_entry
from bench.report.provenance import Provenance
from bench.report.record import RunRecord
from bench.report.report import Report, record_of
from bench.training.data import count_of, first_of
from bench.training.devices.placement import ask_for_one_device_per_core
from bench.training.predictor import assemble
from bench.training.runtime import numerics

_CONFIG_KEYS = {"idea": "idea", "baseline": "model", "track": "track"}


def restore(
    report: Report,
    role: str,
    row: int,
    saved: Mapping[str, np.ndarray],
    given: Mapping[str, Any],
    as_run: bool,
) -> Callable[[ArrayLike], np.ndarray]:
    """Restores saved weights. `given` has any `idea`, `baseline` and `track`, as in `bench.run`.

    `as_run` says that they are the very objects of the run, whatever has happened to their files since.
    """
    ask_for_one_device_per_core()  # or a later run in this process would get one core
    record = record_of(report)
    plan, arm, batch_size = (
        _rebuilt(record, role, given),
        record.arms[role],
        record.protocol.batch_size,
    )
    for message in reading_changes(record.data, plan.backend.track):
        warnings.warn(message, stacklevel=3)
    with numerics(), blamed_on(arm.name):
        own = plan.backend.track.for_seed(record.seeds[row])
        predictor = assemble(plan.idea, stored_setting(plan.idea, arm.setting_at(row)), own)
        example = _example(plan.backend.track, record.protocol.n_train)
        weights = unflattened(saved, jax.eval_shape(predictor.init, jax.random.key(0), example), arm.name)
    # A control that was trained the idea's way has the baseline's model, and only that predicts.
    checked = "baseline" if record.controls.recipe and not is_of_the_idea(role) else role
    for change in () if as_run else code_changes(report, plan, {checked: plan.idea}, files={}):
        message = f"{change.what.capitalize()} has changed, so the predictions may differ from the run's."
        warnings.warn(message, stacklevel=3)
    compiled = jax.jit(predictor.predict)

    def predict(x: ArrayLike) -> np.ndarray:
        inputs = plan.backend.track.read(x) if plan.backend.track.read else _checked(x, example)
        trained, given = jax.tree.map(np.shape, example), jax.tree.map(lambda each: each.shape[1:], inputs)
        shapes = "" if given == trained else f", trained on examples of shape {trained} and given {given},"
        with numerics(), blamed_on(arm.name + shapes):
            cuts = (itemgetter(slice(at, at + batch_size)) for at in range(0, count_of(inputs), batch_size))
            batches = [compiled(weights, jax.tree.map(cut, inputs)) for cut in cuts]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *batches)

    return predict


def _rebuilt(record: RunRecord, role: str, given: Mapping[str, Any]) -> JaxPlan:
    """A plan whose idea is the arm in this role."""
    provenance = record.provenance
    track = _part(provenance, "track", given)
    track = track_entry(record, track) if isinstance(track, Mapping) else track
    model = _part(provenance, "idea" if is_of_the_idea(role) else "baseline", given)
    if isinstance(model, Mapping):
        model = catalog.load_idea("idea", os.fspath(model["name"]))
    # A change to training alone has the baseline's model.
    needs_baseline = isinstance(model, Idea) and model.build is None
    plan = make_plan(model, track, baseline=_part(provenance, "baseline", given) if needs_baseline else model)
    return on_saved_split(plan, record)


def _part(provenance: Provenance, part: str, given: Mapping[str, Any]) -> Any:
    key, own = _CONFIG_KEYS[part], given.get(part)
    group = provenance.config.code[key]
    if isinstance(own, str | os.PathLike):
        return {**group.extras, "name": own}  # with the options of the run
    if own is not None:
        return own
    if key in provenance.python_objects or group.name not in catalog.files(key):
        raise InputError(
            f"The {part} {group.name!r} is not built in, and a report never runs code by itself. "
            f"Pass it as `{part}=`: the object, or the path of its file."
        )
    return group.to_dict()


def _example(track: Track, count: int) -> jax.ShapeDtypeStruct:
    def first_input(source: PyTree) -> jax.Array:
        examples = track.generate(jax.random.key(0), "train", count)
        return first_of(track.batch(source, jax.tree.map(lambda column: column[:1], examples)).x)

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
