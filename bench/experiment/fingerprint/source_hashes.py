"""Hashes of source text, which tell users' files and objects apart where programs cannot be compared."""

import functools
import hashlib
import inspect
import json
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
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
from bench.experiment.backends.jax.backend import JaxPlan
from bench.training.compilation.identity import digest, digest_of_arrays


def file_hashes(plan: JaxPlan) -> dict[str, str]:
    """For each part that was given by name."""
    paths = {part: catalog.find(part, entry["name"]) for part, entry in sorted(plan.backend.named.items())}
    return {part: _digest(path.read_text(encoding="utf-8", errors="replace")) for part, path in paths.items()}


def source_hashes(plan: JaxPlan) -> dict[str, str]:
    track = file_hashes(plan).get("track") or _digest(_source_of(plan.backend.track.generate))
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


def object_hashes(plan: JaxPlan) -> dict[str, str]:
    """Of what a part's source does not show. A user's fixed data has a hash of its own.

    A part that was given by name has one under `PART_imports`, and only if it uses other modules of the
    user's or holds arrays. Reports from pairedbench 0.1 lack that key, and so never differ in it.
    """
    arms = {"idea": plan.idea, "model": plan.baseline}
    found = {part: _values_read_by(arm) for part, arm in arms.items() if part not in plan.backend.named}
    if "track" not in plan.backend.named and plan.backend.track.data is None:
        found["track"] = _generator_of(plan.backend.track, plan.backend.budget)
    functions = {part: _code_of(arm) for part, arm in arms.items()}
    for part, entry in plan.backend.named.items():
        own_file = catalog.find(part, entry["name"]).resolve()
        if used := _dependencies(functions.get(part, [plan.backend.track.generate]), own_file):
            found[f"{part}_imports"] = used
    return {part: digest(content)[:16] for part, content in found.items()}


def _code_of(arm: Idea) -> list[Any]:
    claims = [arm.identities, *(signature.measure for signature in arm.signatures)]
    return [*arm.functions.values(), *arm.fixed.values(), dict(arm.grid), *claims]


def _dependencies(roots: list[Any], own_file: Path) -> str:
    """The source of the user's other modules that the roots can reach, and the arrays in any of them."""
    found: set[str] = set()
    seen: dict[int, Any] = {}  # with the object, so that its id is not reused
    pending = list(roots)
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, np.ndarray | Array) and not isinstance(value, jax.core.Tracer):
            found |= {digest_of_arrays(value)} if value.dtype != object else set()
        elif isinstance(value, dict):
            pending += [inner for name, inner in value.items() if not str(name).startswith("__")]
        elif isinstance(value, list | tuple):
            pending += value
        elif isinstance(value, functools.partial):
            pending += [value.func, value.args, value.keywords]
        elif inspect.isfunction(value) or isinstance(value, type):
            pending += [sys.modules.get(value.__module__), vars(value).get("__wrapped__")]
        elif inspect.ismodule(value) and (file := _users_file(value)):
            found |= {_digest(file.read_text("utf-8", "replace"))} if file != own_file else set()
            pending.append(vars(value))
    return "".join(sorted(found))


def _users_file(module: ModuleType) -> Path | None:
    file = Path(vars(module).get("__file__") or "").resolve()
    is_library = "-packages" in str(file) or file.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
    is_own = module.__name__.partition(".")[0] not in ("bench", "__main__") and not is_library
    return file if is_own and file.suffix == ".py" and file.is_file() else None


def _values_read_by(arm: Idea) -> str:
    values: list[object] = [dict(_plain_values(function)) for function in arm.functions.values()]
    return json.dumps([*values, *filter(None, (arm.ema, arm.frozen))], sort_keys=True)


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
