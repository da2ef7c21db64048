"""Finds models, tracks and presets by their files. Only loading a model or a track imports JAX."""

import ast
import importlib
import itertools
import linecache
import os
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import yaml

from bench.core import naming, sibling_imports
from bench.core.errors import InputError, Unloadable, blamed_on, located, unknown
from bench.core.files import user_path

if TYPE_CHECKING:
    from bench.core.idea import Idea
    from bench.core.track import Track

Named: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]  # a name, or {"name": ..., options}

_PLACES = {
    "idea": ("bench.models", "*.py"),
    "model": ("bench.models", "*.py"),
    "track": ("bench.tracks", "*.py"),
    "protocol": ("bench.conf", "protocol/*.yaml"),
    "sweep": ("bench.conf", "sweep/*.yaml"),
    "suite": ("bench.conf", "suite/*.yaml"),
}
_loads = itertools.count()


def folder_of(package: str) -> Path:
    return Path(importlib.import_module(package).__path__[0])


def files(kind: str) -> dict[str, Path]:
    package, pattern = _PLACES[kind]
    found = sorted(folder_of(package).glob(pattern))
    return {path.stem: path for path in found if not path.stem.startswith("_")}


def is_file_name(name: str) -> bool:
    return name.endswith(".py") or "/" in name or "\\" in name


def is_folder(name: str) -> bool:
    """Whether an idea's name is a folder of them. A built-in's name means the built-in."""
    return name not in files("idea") and os.path.isdir(user_path(name))


def ideas_in(folder: str) -> list[str]:
    """The Python files directly in a folder, except helpers (`_name`) and hidden files (`.name`)."""
    try:
        paths = sorted(user_path(folder).iterdir())
    except OSError as error:
        raise InputError(f"Cannot list the folder {folder}: {error.strerror}.") from None
    found = [
        path for path in paths if path.suffix == ".py" and path.name[0] not in "_." and not path.is_dir()
    ]
    if not found:
        raise InputError(f"The folder {folder} holds no idea: no .py file whose name begins without _.")
    return list(map(str, found))


def find(kind: str, name: str) -> Path:
    """The file behind a name. An idea, a model or a track may also be named by its path."""
    if is_file_name(name) and kind in ("idea", "model", "track"):
        path = user_path(name)
        if path.suffix != ".py" or not path.is_file():
            raise InputError(f"The {kind} {name!r} looks like a path, but no such Python file exists.")
        return path
    if name not in files(kind):
        raise unknown_name(kind, name, files(kind))
    return files(kind)[name]


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for an unknown name. If the user has a file of that name, it says how to ask for it."""
    error = unknown(kind, name, known)
    if kind in ("idea", "model", "track"):
        for path in (f"{name}.py", f"{'tracks' if kind == 'track' else 'models'}/{name}.py"):
            if os.path.isfile(path):
                return InputError(f"{error} For your own file, give its path: {kind}={path}")
    return error


def summary(path: Path) -> str:
    """A file's own first line of description."""
    text = path.read_text(encoding="utf-8")
    described = ast.get_docstring(ast.parse(text)) if path.suffix == ".py" else text.lstrip("# ")
    return (described or "").partition("\n")[0]


def preset(kind: str, name: str) -> dict[str, Any]:
    return yaml.safe_load(find(kind, name).read_text(encoding="utf-8"))


def load_idea(kind: str, name: str) -> "Idea":
    """Loads an idea. An idea without a descriptive name is named after its file."""
    from bench.core.idea import Idea

    try:
        idea = getattr(_module(kind, name), "idea", None)
    except InputError as error:
        raise Unloadable(str(error)) from error.__cause__
    if not isinstance(idea, Idea):
        raise Unloadable(f"{name} must define `idea = bench.Idea(...)` at the top level.")
    is_unnamed = idea.former_name and idea.name == naming.default_name(idea.build, idea.fixed)
    if is_unnamed and not naming.is_telling(idea.build, idea.fixed):
        return replace(idea, name=find(kind, name).stem)
    return idea


def load_track(name: str) -> "Callable[..., Track]":
    """A function from the track's options to the track."""
    track = getattr(_module("track", name), "track", None)
    if track is None:
        raise InputError(f"{name} must define `track`: a bench.Track, or a function that returns one.")
    return track if callable(track) else lambda: track


def _module(kind: str, name: str) -> types.ModuleType:
    path = find(kind, name)
    if not is_file_name(name):
        return importlib.import_module(f"{_PLACES[kind][0]}.{name}")
    # From the source each time: cached bytecode misses an edit made within the same second.
    path = path.resolve()
    module = types.ModuleType(f"_bench_file_{next(_loads)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up here
    linecache.checkcache(str(path))
    with sibling_imports.of(path), blamed_on(name), located():
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module
