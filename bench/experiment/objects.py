"""Tells apart Python objects that one piece of source made with different values."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from bench.core.idea import Idea
from bench.core.protocol import Budget
from bench.core.track import Track
from bench.core.types import PyTree
from bench.experiment.plan import Plan
from bench.training.compilation.identity import digest, digest_of_arrays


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
