"""Notes the code and config that each Python process of a run opens, and holds it to its own arm's.

It is copied, as `sitecustomize.py`, to the front of the program's PYTHONPATH, with `arm.json` beside it. The
program's Python may be an old one, and has no pairedbench.
"""
# ruff: noqa: PTH100, PTH114, PTH116, PTH117, PTH118, PTH120, PTH123
# Importing pathlib would slow every start.

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import source_from_cache, spec_from_file_location

FACTS, OPENED, REFUSED = "arm.json", "opened", "refused"
# Not JSON, which is as often data or a program's own results.
SUFFIXES = (".py", ".yaml", ".yml", ".toml", ".gin", ".ini", ".cfg")


class Guard:
    def __init__(self, folder: str, tree: str, own: str, changed: list[str], modules: dict[str, str]):
        """`tree` is the user's, `own` the one that this arm must run, and `changed` what differs in them.

        `modules` has the changed files by the names that an installed copy would give them.
        """
        self.folder, self.tree, self.own, self.modules = folder, tree, own, modules
        self.standard = (os.path.dirname(os.__file__), os.path.dirname(os.path.realpath(os.__file__)))
        self.noted: set[tuple[str, bool]] = set()
        self.forbidden = {os.path.join(tree, os.path.normpath(name)) for name in changed if own != tree}

    def twin(self, path: str) -> str:
        """The arm's own version of a path in the user's tree. What git does not track is shared."""
        real = _real(path)
        if not _is_under(real, self.tree) or _is_under(real, self.own):
            return path
        twin = self.own + real[len(self.tree) :]
        return path if _real(twin) == real else twin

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
        if name in self.modules and self._is_foreign(spec.origin):
            self.refuse(
                f"it imports {name} from {spec.origin}, in place of its own {self.modules[name]}. Install "
                "the package from this repository with `pip install -e`, or uninstall it"
            )
        return spec

    def _is_foreign(self, origin: str) -> bool:
        real = os.path.realpath(origin)
        # The environment may lie in the tree.
        return bool(package_of(real)) or not (_is_under(real, self.own) or self._is_standard(real))

    def _is_standard(self, path: str) -> bool:
        return any(_is_under(path, folder) for folder in self.standard)

    def on_open(self, path: str, writes: bool) -> None:
        if self.forbidden and _real(path) in self.forbidden:
            self.refuse(f"it opens {path}, which is the working tree's. Name that file by a relative path")
        if path.endswith(SUFFIXES):
            self._note(path, writes)

    def _note(self, path: str, writes: bool) -> None:
        """Of an installed package only the first file, since installing it again renews them all."""
        package = package_of(path)
        entry = (package or os.path.abspath(path), writes)
        if entry in self.noted or (not package and self._is_standard(path)):
            return
        line = json.dumps([os.path.abspath(path), None if writes else os.stat(path).st_mtime_ns])
        self.noted.add(entry)
        with open(os.path.join(self.folder, OPENED), "a", encoding="utf-8") as file:
            file.write(line + "\n")

    def refuse(self, reason: str) -> None:
        with open(os.path.join(self.folder, REFUSED), "w", encoding="utf-8", errors="replace") as file:
            file.write(reason)
        os._exit(1)


def package_of(path: str) -> str:
    """The installed package that a file belongs to, if any."""
    for folder in ("site-packages", "dist-packages"):
        if inside := path.partition(os.sep + folder + os.sep)[2]:
            return inside.partition(os.sep)[0]
    return ""


_real_folder = functools.lru_cache(4096)(os.path.realpath)


def _real(path: str) -> str:
    """As `realpath`, which would look at the same folders again for each of a library's thousand modules."""
    folder, name = os.path.split(path)
    if not os.path.isabs(path) or name in ("", ".", "..") or os.path.islink(path):
        return os.path.realpath(path)
    return os.path.join(_real_folder(folder), name)


def _is_under(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def _install() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    with open(os.path.join(folder, FACTS), encoding="utf-8") as file:
        guard = Guard(folder, **json.load(file))
    open(os.path.join(folder, OPENED), "a").close()
    sys.path[:] = [guard.twin(each) for each in sys.path if each != folder]
    if guard.modules or guard.own != guard.tree:
        sys.meta_path.insert(0, guard)  # type: ignore[arg-type]

    def on_event(event: str, arguments: tuple) -> None:  # Python calls a method four times as slowly
        if event == "open" and not isinstance(arguments[0], int):
            with contextlib.suppress(OSError, TypeError, ValueError):  # the program's own call will say so
                path = os.fsdecode(arguments[0])
                if path.endswith(".pyc"):  # with bytecode at hand, the source is never opened
                    guard.on_open(source_from_cache(path), False)
                else:
                    guard.on_open(path, bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))

    sys.addaudithook(on_event)
    this = sys.modules.pop(__name__)
    with contextlib.suppress(ImportError):
        __import__(__name__)  # the environment's own, which this one hides
    sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _install()
