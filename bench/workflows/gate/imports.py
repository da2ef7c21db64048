"""Lets one process hold two versions of the user's modules, each for its own arm."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.core.errors import InputError
from bench.training.external.inside.imports import OwnImports
from bench.training.external.inside.paths import is_under, package_of
from bench.training.external.repository import modules_among
from bench.training.external.working_copy import WorkingCopy


class _FromTheCopy(OwnImports):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if _is_the_kits(name) else super().find_spec(name, path, target)


class _Refusing(MetaPathFinder):
    def __init__(self, modules: dict[str, str]):
        self._modules = modules

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name in self._modules:
            raise InputError(
                f"{self._modules[name]} is imported inside a function, so both arms would get one version of "
                "it. Import it at the top of the file."
            )


@contextlib.contextmanager
def importing_from(copy: WorkingCopy) -> Iterator[None]:
    """Imports the user's modules from this copy within the block. None of them stays imported afterwards."""
    tree, own = str(copy.snapshot.root), str(copy.root)
    earlier = _taken_out(tree)
    try:
        with _finding_with(_FromTheCopy(tree, own, {}, lambda reason: None)):
            yield
    finally:
        _taken_out(own)
        sys.modules.update(earlier)


@contextlib.contextmanager
def without_late_imports(edited: Sequence[str], copies: Path) -> Iterator[None]:
    """Refuses the import of an edited file, once both arms are loaded from the copies in that folder."""
    beside = {Path(name).stem: name for name in edited if name.endswith(".py")}
    modules = {
        name: file for name, file in (beside | modules_among(edited, edited)).items() if _is_free(name)
    }
    earlier = {name: sys.modules.pop(name) for name in modules.keys() & sys.modules.keys()}
    try:
        with _finding_with(_Refusing(modules)):
            yield
    finally:
        _taken_out(str(copies))
        sys.modules.update(earlier)


@contextlib.contextmanager
def _finding_with(finder: Any) -> Iterator[None]:
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def _taken_out(folder: str) -> dict[str, ModuleType]:
    """Removes the modules and namespace packages that come from a folder, and returns them."""

    def is_inside(module: ModuleType) -> bool:
        spec = getattr(module, "__dict__", {}).get("__spec__")
        places = [spec.origin] if spec and spec.origin else (spec and spec.submodule_search_locations) or []
        return any(is_under(place, folder) and not package_of(place) for place in places)

    found = {
        name: each for name, each in list(sys.modules.items()) if not _is_the_kits(name) and is_inside(each)
    }
    return {name: sys.modules.pop(name) for name in found}


def _is_free(name: str) -> bool:
    """Whether no library goes by this name, as one does where an idea's file is `optax.py`."""
    top = name.partition(".")[0]
    origin = getattr(sys.modules.get(top), "__file__", None)
    return not (_is_the_kits(top) or top in sys.stdlib_module_names or (origin and package_of(origin)))


def _is_the_kits(name: str) -> bool:
    return name.partition(".")[0] in ("bench", "__main__")
