"""The name of an idea whose author gave it none."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from bench.core.types import Setting


def default_name(build: Callable[..., Any] | None, fixed: Setting) -> str:
    """The names of the parts swapped into a built-in model, or else the name of the model's builder."""
    return "+".join(_swapped(build, fixed)) or builder_name(build)


def builder_name(build: Callable[..., Any] | None) -> str:
    return _own_name(build) or "idea"


def is_telling(build: Callable[..., Any] | None, fixed: Setting) -> bool:
    """Whether the default name distinguishes the idea. A function's name, such as `build`, seldom does."""
    is_own_class = isinstance(definition_of(build), type) and not is_built_in(build)
    return is_own_class or bool(_swapped(build, fixed))


def edited_model(build: Callable[..., Any] | None, fixed: Setting, grid: Setting) -> str | None:
    """The name of the built-in model if the idea swaps, configures or ties its parts, and otherwise None."""
    given = {**getattr(build, "keywords", {}), **fixed}
    values = [*given.values(), *(each for axis in grid.values() if isinstance(axis, tuple) for each in axis)]
    has_edit = any(map(callable, values)) or any("." in name or name == "tied" for name in (*given, *grid))
    is_edited = is_built_in(build) and has_edit
    return definition_of(build).__module__.rpartition(".")[2] if is_edited else None


def definition_of(build: Callable[..., Any] | None) -> Any:
    """The class or function behind any partials and wrappers."""
    definition = build and inspect.unwrap(build)
    return definition_of(definition.func) if isinstance(definition, functools.partial) else definition


def swapped_parts(build: Callable[..., Any] | None, fixed: Setting) -> list[Callable[..., Any]]:
    """The parts swapped into a built-in model. A built-in part with hooks is listed as those hooks."""

    def within(part: Callable[..., Any]) -> list[Callable[..., Any]]:
        is_the_kits = str(getattr(definition_of(part), "__module__", "")).startswith("bench.parts.")
        hooks = filter(callable, getattr(part, "keywords", {}).values()) if is_the_kits else ()
        return [each for hook in hooks for each in within(hook)] or [part]

    parts = {**getattr(build, "keywords", {}), **fixed} if is_built_in(build) else {}
    return [each for part in filter(callable, parts.values()) for each in within(part)]


def _swapped(build: Callable[..., Any] | None, fixed: Setting) -> list[str]:
    return list(filter(None, map(_own_name, swapped_parts(build, fixed))))


def _own_name(function: Callable[..., Any] | None) -> str:
    name = getattr(getattr(function, "func", function), "__name__", "")
    return name if name.isidentifier() else ""


def is_built_in(build: Callable[..., Any] | None) -> bool:
    return str(getattr(definition_of(build), "__module__", "")).startswith("bench.models.")
