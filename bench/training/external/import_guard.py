"""Holds each Python process of an arm to that arm's code, where the baseline is a copy of a revision.

It is copied, as `sitecustomize.py`, to the front of the program's PYTHONPATH, with `arm.json` beside it. The
program's Python may be an old one, and has no pairedbench.
"""
# ruff: noqa: PTH100, PTH118, PTH120, PTH123
# Importing pathlib would slow every start.

from __future__ import annotations

import contextlib
import json
import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

FACTS, LOADED, REFUSED = "arm.json", "loaded", "refused"


class Guard:
    def __init__(self, folder: str, tree: str, own: str, changed: list[str]):
        """`tree` is the user's, `own` the one that this arm must run, and `changed` what differs in them."""
        self.folder, self.tree, self.own, self.changed = folder, tree, own, changed
        self.forbidden = {os.path.join(tree, os.path.normpath(name)) for name in changed if own != tree}

    def twin(self, path: str) -> str:
        """The arm's own version of a path in the user's tree. What git does not track is shared."""
        real = os.path.realpath(path)
        if not _is_under(real, self.tree) or _is_under(real, self.own):
            return path
        twin = self.own + real[len(self.tree) :]
        return path if os.path.realpath(twin) == real else twin

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        """An editable install's finder holds absolute paths, which no search path overrides."""
        finders = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        if (twin := self.twin(spec.origin)) != spec.origin:
            if not os.path.exists(twin):
                raise ModuleNotFoundError(f"No module named {name!r} in the baseline's revision", name=name)
            return spec_from_file_location(name, twin)
        stem = "/" + name.replace(".", "/")
        for file in self.changed:
            if f"/{file}".endswith((f"{stem}.py", f"{stem}/__init__.py")) and self._is_foreign(spec.origin):
                self.refuse(
                    f"it imports {name} from {spec.origin}, in place of its own {file}. Install the package "
                    "from this repository with `pip install -e`, or uninstall it"
                )
        return spec

    def _is_foreign(self, origin: str) -> bool:
        real = os.path.realpath(origin)
        if "site-packages" in real or "dist-packages" in real:  # the environment may lie in the tree
            return True
        return not (
            _is_under(real, self.own) or _is_under(real, os.path.dirname(os.path.realpath(os.__file__)))
        )

    def on_event(self, event: str, arguments: tuple) -> None:
        is_named = event == "open" and isinstance(arguments[0], (str, os.PathLike))
        if is_named and os.path.realpath(arguments[0]) in self.forbidden:
            self.refuse(
                f"it opens {arguments[0]}, which is the working tree's. Name that file by a relative path"
            )

    def refuse(self, reason: str) -> None:
        with open(os.path.join(self.folder, REFUSED), "w", encoding="utf-8", errors="replace") as file:
            file.write(reason)
        os._exit(1)


def _is_under(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def _install() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    with open(os.path.join(folder, FACTS), encoding="utf-8") as file:
        guard = Guard(folder, **json.load(file))
    open(os.path.join(folder, LOADED), "w").close()
    sys.path[:] = [guard.twin(each) for each in sys.path if each != folder]
    sys.meta_path.insert(0, guard)  # type: ignore[arg-type]
    sys.addaudithook(guard.on_event)  # in both arms, since it costs a little time
    this = sys.modules.pop(__name__)
    with contextlib.suppress(ImportError):
        __import__(__name__)  # the environment's own, which this one hides
    sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _install()
