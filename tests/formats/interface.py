"""Describes the public interface as JSON. It runs on any release, so that each can be recorded.

To record a release, with its checkout as the working folder: PYTHONPATH=. python path/to/interface.py
"""

import argparse
import ast
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
from pathlib import Path
from unittest import mock

import flax.linen as nn

import bench
from bench.cli.main import main

# Not `track`, whose keys are the parameters of each track's function.
GROUPS = ("idea", "model", "protocol", "sweep", "suite")


def folder_of(package):
    return Path(importlib.import_module(package).__path__[0])


def files_in(package, pattern="[a-z]*.py"):
    return sorted(folder_of(package).glob(pattern))


def promised_names():
    """What is exported, the models' classes, the tracks, and what the files that users copy import."""
    names = {f"{module.__name__}:{name}" for module in (bench, bench.signatures) for name in module.__all__}
    names |= {f"bench.tracks.{path.stem}:track" for path in files_in("bench.tracks")}
    for path in [*files_in("bench.models"), folder_of("bench.tracks") / "dynamics.py"]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                names.add(f"bench.{path.parent.name}.{path.stem}:{node.name}")
            elif isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "bench":
                names |= {f"{node.module}:{alias.name}" for alias in node.names}
    return sorted(names)


def imported(name):
    """The object behind `module:attribute`, as `from module import attribute` finds it."""
    module, attribute = name.split(":")
    return getattr(__import__(module, fromlist=[attribute]), attribute)


def parameters_of(function):
    """Those that can be given by position, in order, and the rest. Each is `name` or `name=default`."""
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    factories = {field.name: field.default_factory for field in fields if callable(field.default_factory)}
    is_linen = inspect.isclass(function) and issubclass(function, nn.Module)
    described = {"positional": [], "other": []}
    for name, parameter in inspect.signature(function).parameters.items():
        if is_linen and name in ("parent", "name"):  # Flax's own
            continue
        text = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, name)
        default = factories[name]() if name in factories else parameter.default
        if default is not parameter.empty:
            text += "=<function>" if callable(default) else f"={default!r}"
        described["positional" if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else "other"].append(text)
    return described


def is_function(value):
    return callable(value) and not inspect.isclass(value) and hasattr(value, "__qualname__")


def members_of(cls):
    """Public methods with their parameters, and fields and properties."""
    own = [base for base in cls.__mro__ if base.__module__.split(".")[0] == "bench"]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    names -= {"parent", "name", "scope"} if issubclass(cls, nn.Module) else set()
    return {
        name: parameters_of(member) if is_function(member := getattr(cls, name, None)) else {}
        for name in sorted(names)
        if not name.startswith("_") or name == "__call__"
    }


def describe(value):
    if not inspect.isclass(value):
        is_own = is_function(value) and value.__module__.split(".")[0] == "bench"
        return parameters_of(value) if is_own else {}
    if issubclass(value, Exception):
        return {"bases": [base.__name__ for base in value.__mro__ if base.__module__ == "builtins"]}
    if value.__module__.split(".")[0] != "bench":  # an alias of a type
        return {}
    parameters = parameters_of(value)
    # A class with private arguments is not one for users to build.
    is_private = any(text.startswith("_") for text in parameters["positional"])
    return {**({} if is_private else parameters), "members": members_of(value)}


def printed_by(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(list(words)) == 0
    return printed.getvalue()


def commands():
    return sorted(set(re.findall(r"^  python -m bench ([a-z]+)\b", printed_by("--help"), re.MULTILINE)))


class Parsing(BaseException):
    """Stops a command as soon as it has built its parser."""


def arguments_of(command):
    """A command's positional arguments and flags. `check` has no parser: it takes a run's settings."""

    def stop(parser, *_, **__):
        raise Parsing(parser)

    if command == "check":
        return {flag: {} for flag in re.findall(r"--[a-z-]+", printed_by(command, "--help"))}
    try:
        with mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop):
            main([command, "anything"])
    except Parsing as stopped:
        actions = stopped.args[0]._actions
    positional = [action for action in actions if not action.option_strings]
    return {
        name: {"default": repr(action.default), "nargs": action.nargs, "required": action.required}
        | ({"choices": list(action.choices)} if action.choices else {})
        for action in actions
        for name in action.option_strings or [f"argument {positional.index(action) + 1}"]
    }


def config_choices():
    paths = [path for group in GROUPS for path in files_in("bench.conf", f"{group}/*.yaml")]
    return [f"{path.parent.name}={path.stem}" for path in paths]


def config_of(*words):
    idea = [] if any(word.startswith("idea=") for word in words) else ["idea=symplectic"]
    return json.loads(printed_by(*idea, *words, "--cfg", "--json"))


def variables():
    sources = [path.read_text(encoding="utf-8") for path in folder_of("bench").rglob("*.py")]
    return sorted({name for source in sources for name in re.findall(r'"(BENCH_[A-Z_]+)"', source)})


if __name__ == "__main__":
    interface = {
        "names": {name: describe(imported(name)) for name in promised_names()},
        "commands": {command: arguments_of(command) for command in commands()},
        "configs": {choice: config_of(choice) for choice in config_choices()},
        "variables": variables(),
    }
    print(json.dumps(interface, indent=1, ensure_ascii=False))
