"""Exports that a package imports when they are first used."""

import importlib
from collections.abc import Mapping
from typing import Any

from bench.core.interrupts import interruptible


def exported(package: str, homes: Mapping[str, str], name: str) -> Any:
    """The value of one of a package's public names, for the package's `__getattr__`.

    `homes` gives the module under `bench` that defines each name. A public module is its own home.
    """
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    with interruptible():  # JAX's import can swallow a Ctrl-C
        module = importlib.import_module(f"bench.{homes[name]}")
    is_module = module.__name__.endswith(f".{name}") and not hasattr(module, name)
    return module if is_module else getattr(module, name)
