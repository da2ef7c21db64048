"""Records what a process opens outside its working copy, and keeps its writes out of the user's tree."""

from __future__ import annotations

import _thread
import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable
from importlib.util import source_from_cache

from .imports import OwnImports
from .paths import UNREAD, is_cache, is_standard, is_under, package_of, real
from .writes import COPIED, EMPTIED, LEFT, detach

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any

FACTS, OPENED, REFUSED = "run.json", "opened", "refused"  # files in the folder of `sitecustomize`
MOST_NOTES = 2000  # a data set may have a million files, and a repeated run checks the rest
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/run")
# Each audit event that changes a path, the arguments that name it, and what a link there becomes.
_CHANGES = {
    "os.mkdir": ((0,), LEFT),
    "os.remove": ((0,), LEFT),
    "os.rmdir": ((0,), LEFT),
    "os.rename": ((0, 1), LEFT),
    "os.link": ((1,), LEFT),
    "os.symlink": ((1,), LEFT),
    "os.truncate": ((0,), COPIED),
    "os.chmod": ((0,), COPIED),
    "os.utime": ((0,), COPIED),
    "shutil.rmtree": ((0,), EMPTIED),
    "sqlite3.connect": ((0,), COPIED),
}


class Guard:
    def __init__(self, folder: str, facts: dict[str, Any]):
        self.folder, self.place, self.tree = folder, facts["place"], facts["tree"]
        self.shared, self.unprotected = facts["shared"], facts["unprotected"]
        self.linked, self.forbidden = tuple(facts["linked"]), set(facts["forbidden"])
        self.noted: set[tuple[str, bool]] = set()
        self.busy: set[int] = set()  # threads that are within the guard, whose own events do not count

    def on_open(self, path: str, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            if flags & os.O_RDWR and not flags & os.O_TRUNC:
                self.on_read(path)
            self.on_write(path, EMPTIED if flags & os.O_TRUNC else COPIED)
        else:  # with bytecode at hand, the source is never opened
            self.on_read(source_from_cache(path) if path.endswith(".pyc") else path)

    def on_read(self, path: str) -> None:
        path = os.path.abspath(path)
        if (path + os.sep).startswith(self.linked):  # access times show reads of data
            return
        path = real(path)
        if path in self.forbidden:
            self.refuse(
                f"may not be running its own code: it opens {path}, which is the working tree's. Name that "
                "file by a relative path"
            )
        self.note(path, writes=False)

    def on_write(self, path: str, last: str) -> None:
        path = os.path.abspath(path)
        if is_under(path, self.place):
            if last == EMPTIED and os.path.lexists(path) and os.lstat(path).st_atime_ns == UNREAD:
                self._write_note(path, None)  # an overwritten checkpoint does not count as an input
            detach(path, self.place, self.shared, last)
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name) if last == LEFT else os.path.realpath(path)
        is_own = is_under(path, self.place, *self.shared) or is_cache(path, self.tree)
        if is_under(path, *self.unprotected) and not is_own:
            self.refuse(
                f"was about to change {path}, which is in your tree. Give it a relative path or {{out}}, or "
                "let all runs write there with --share"
            )
        self.note(path, writes=True)

    def on_change(self, event: str, arguments: tuple) -> None:
        places, last = _CHANGES[event]
        # A name in a folder that is already open, as within rmtree, is not relative to the working folder.
        if event in ("os.remove", "os.rmdir", "os.mkdir") and arguments[-1] not in (None, -1):
            return
        for path in (os.fsdecode(arguments[at]) for at in places):
            if not (path == ":memory:" or (event == "os.mkdir" and os.path.lexists(path))):
                self.on_write(path, last)

    def note(self, path: str, writes: bool) -> None:
        """Records a file once. One file stands for an installed package, since an upgrade renews all."""
        entry = (package_of(path) or path, writes)
        if entry in self.noted or len(self.noted) >= MOST_NOTES * (1 + writes):
            return
        if is_under(path, self.place, *self.shared) and not package_of(path):
            return
        if is_standard(path) or (is_under(path, *_SYSTEM) and not is_under(path, "/dev/shm", "/run/media")):
            return
        modified = None
        if not writes:
            if not os.path.isfile(path):
                return
            modified = os.stat(path).st_mtime_ns
        self.noted.add(entry)
        self._write_note(path, modified)

    def _write_note(self, path: str, modified: int | None) -> None:
        with open(os.path.join(self.folder, OPENED), "a", encoding="utf-8") as file:
            file.write(json.dumps([path, modified]) + "\n")

    def refuse(self, reason: str) -> None:
        with open(os.path.join(self.folder, REFUSED), "w", encoding="utf-8", errors="replace") as file:
            file.write(reason)
        os._exit(1)

    def guarded(self, handle: Callable[..., None], *arguments: Any) -> None:
        if _thread.get_ident() in self.busy:
            return
        self.busy.add(_thread.get_ident())
        try:
            with contextlib.suppress(OSError, TypeError, ValueError):  # the program's own call will say so
                handle(*arguments)
        finally:
            self.busy.discard(_thread.get_ident())

    def announcing(self, save: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps `torch.save`, which opens its file in C++ and so raises no audit event."""

        @functools.wraps(save)
        def announced(obj: Any, f: Any, *arguments: Any, **options: Any) -> Any:
            self.guarded(lambda: self.on_write(os.fsdecode(f), EMPTIED))
            return save(obj, f, *arguments, **options)

        return announced


def install(folder: str) -> None:
    with open(os.path.join(folder, FACTS), encoding="utf-8") as file:
        facts = json.load(file)
    open(os.path.join(folder, OPENED), "a").close()
    guard = Guard(folder, facts)
    imports = OwnImports(facts["tree"], facts["own"], facts["modules"], guard.refuse)
    sys.path[:] = [imports.twin(each) for each in sys.path if each != folder]
    sys.meta_path.insert(0, imports)  # type: ignore[arg-type]
    awaited = ["torch"]

    def on_event(event: str, arguments: tuple) -> None:  # Python calls a method four times as slowly
        if event == "open":
            guard.guarded(lambda: guard.on_open(os.fsdecode(arguments[0]), arguments[2]))
        elif event in _CHANGES:
            guard.guarded(guard.on_change, event, arguments)
        elif event == "import" and awaited and "save" in getattr(sys.modules.get("torch"), "__dict__", ()):
            torch: Any = sys.modules[awaited.pop()]
            torch.save = guard.announcing(torch.save)

    sys.addaudithook(on_event)
    this = sys.modules.pop("sitecustomize")
    with contextlib.suppress(ImportError):
        __import__("sitecustomize")  # the environment's own, which this one hides
    sys.modules.setdefault("sitecustomize", this)
