"""Hashes of source text, which tell users' files and objects apart where programs cannot be compared."""

import functools
import hashlib
import inspect
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from bench.core import catalog
from bench.core.idea import Idea
from bench.core.protocol import Budget
from bench.core.record import json_safe
from bench.core.track import Track
from bench.core.types import PyTree
from bench.experiment.plan import Plan
from bench.training.compilation.identity import digest, digest_of_arrays


def file_hashes(plan: Plan) -> dict[str, str]:
    """For each part that was given by name."""
    paths = {part: catalog.find(part, entry["name"]) for part, entry in sorted(plan.named.items())}
    return {part: _digest(path.read_text(encoding="utf-8", errors="replace")) for part, path in paths.items()}


def source_hashes(plan: Plan) -> dict[str, str]:
    track = file_hashes(plan).get("track") or _digest(_source_of(plan.track.generate))
    return {"idea": source_hash(plan.idea), "model": source_hash(plan.baseline), "track": track}


def source_hash(idea: Idea) -> str:
    """Of the files, or the notebook cells, that define the idea's functions and what is bound to them."""
    return _digest("".join(map(_source_of, idea.functions.values())))


def _source_of(function: Callable[..., Any]) -> str:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        bound = [*function.args, *function.keywords.values()]
        sources = map(_source_of, filter(callable, [function.func, *bound]))
        return "".join([*sources, json.dumps(json_safe([function.args, function.keywords]))])
    if isinstance(function, type):  # a class in a notebook has no source, but its methods do
        methods = filter(_is_handwritten, map(inspect.unwrap, vars(function).values()))
        return "".join(dict.fromkeys(map(_source_of, [function.__call__, *methods])))
    try:
        path = Path(inspect.getfile(function))
        return path.read_text(encoding="utf-8") if path.is_file() else inspect.getsource(function)
    except (OSError, TypeError, UnicodeError):
        return getattr(function, "__qualname__", "")


def _is_handwritten(method: object) -> bool:
    """The methods that a dataclass generates differ between versions of Python."""
    if not inspect.isfunction(method):
        return False
    return method.__code__.co_filename != "<string>" and method.__module__ != "dataclasses"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def object_hashes(plan: Plan) -> dict[str, str]:
    """For each part that was not given by name. A user's fixed data has a hash of its own."""
    arms = {"idea": plan.idea, "model": plan.baseline}
    found = {part: _values_read_by(arm) for part, arm in arms.items() if part not in plan.named}
    if "track" not in plan.named and plan.track.data is None:
        found["track"] = _generator_of(plan.track, plan.budget)
    return {part: digest(content)[:16] for part, content in found.items()}


def _values_read_by(arm: Idea) -> str:
    return json.dumps([dict(_plain_values(function)) for function in arm.functions.values()], sort_keys=True)


def _plain_values(function: Callable[..., Any]) -> Iterator[tuple[str, object]]:
    """The numbers and strings that a function, or a class's methods, take from around them or as defaults."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        yield from _plain_values(function.func)
    elif isinstance(function, type):
        for method in filter(inspect.isfunction, vars(function).values()):
            yield from _plain_values(method)
    elif inspect.isfunction(function):
        try:
            seen = inspect.getclosurevars(function)
        except ValueError:  # it closes over a name that has no value
            return
        defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}
        for name, value in {**seen.globals, **seen.nonlocals, **defaults}.items():
            if isinstance(value, int | float | str):
                yield name, value


def _generator_of(track: Track, budget: Budget) -> str:
    """The lowered program, which holds every value that the data depends on, however it got there."""

    def generate(seed: Array) -> list[PyTree]:
        return [track.generate(jax.random.key(seed), split, count) for split, count in budget.counts.items()]

    traced = jax.jit(generate).trace(jax.ShapeDtypeStruct((), np.uint32))
    return digest(traced.lower().as_text(), digest_of_arrays([traced.jaxpr.consts, track.source]))
