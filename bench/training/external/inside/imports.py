"""Makes a process import its own arm's code, even where an editable install points at the user's tree."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

from .paths import is_standard, is_under, package_of, real


class OwnImports:
    def __init__(self, tree: str, own: str, modules: dict[str, str], refuse: Callable[[str], None]):
        """Sets up the finder. `tree` is the user's folder, and `own` is the run's copy of it.

        `modules` has the files in which the arms differ, by the names that an installed copy would have.
        """
        self.tree, self.own, self.modules, self.refuse = tree, own, modules, refuse

    def twin(self, path: str) -> str:
        """The working copy's version of a path in the user's tree, unless that is only a link back to it."""
        found = real(path)
        if not is_under(found, self.tree) or is_under(found, self.own):
            return path
        twin = self.own + found[len(self.tree) :]
        return path if real(twin) == found else twin

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        """Asks the other finders, then redirects to the working copy, since they may ignore `sys.path`."""
        finders = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        twin = self.twin(spec.origin)
        if twin != spec.origin:
            if not os.path.exists(twin):
                raise ModuleNotFoundError(f"No module named {name!r} in this arm's files", name=name)
            return spec_from_file_location(name, twin)
        if name in self.modules and self._is_foreign(os.path.realpath(spec.origin)):
            self.refuse(
                f"may not be running its own code: it imports {name} from {spec.origin}, in place of its "
                f"own {self.modules[name]}. Install the package from this repository with `pip install -e`, "
                "or uninstall it"
            )
        return spec

    def _is_foreign(self, origin: str) -> bool:
        # The environment may lie in the tree.
        return bool(package_of(origin)) or not (is_under(origin, self.own) or is_standard(origin))
