"""Lets a user's file import the modules beside it: its own, and as they are now.

Python would give it whichever module of that name was imported first, perhaps for an idea in another folder
or before an edit, and the wrong model would be tested without a word.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple


class _Imported(NamedTuple):
    folder: Path
    file: Path
    source: bytes | None


_imported: dict[str, _Imported] = {}  # by the users' files; what the program imported itself is left alone
_added: list[str] = []  # to the search path
_loaded: dict[Path, tuple[int, int] | None] = {}  # the files that were read while they were imported
_opened: ContextVar[set[Path] | None] = ContextVar("opened", default=None)


@contextlib.contextmanager
def of(path: Path) -> Iterator[None]:
    """While the file at `path` runs, its imports find the modules beside it."""
    folder = path.parent
    edited = any(each.folder != folder or each.source != _source(each.file) for each in _imported.values())
    if edited or any(stamp != _stamp(file) for file, stamp in _loaded.items()):
        _forget()
    _search_first(str(folder))
    _watch_opened_files()
    before, opened = set(sys.modules), set[Path]()
    token = _opened.set(opened)
    try:
        yield
    finally:
        _opened.reset(token)
        _loaded.update({file: _stamp(file) for file in opened})
        for name in set(sys.modules) - before:
            top, file = name.partition(".")[0], Path(getattr(sys.modules[name], "__file__", None) or "")
            if top != "bench" and (file == folder / f"{top}.py" or file.is_relative_to(folder / top)):
                _imported[name] = _Imported(folder, file, _source(file))


def _forget() -> None:
    for name, each in _imported.items():
        bytecode = getattr(sys.modules.pop(name, None), "__cached__", None)
        # Bytecode misses an edit made within the same second.
        if bytecode and each.source != _source(each.file):
            with contextlib.suppress(OSError):
                Path(bytecode).unlink()
        # A folder without __init__.py has no file, and would hand out its old submodules.
        sys.modules.pop(name.partition(".")[0], None)
    _imported.clear()
    _loaded.clear()


@functools.cache
def _watch_opened_files() -> None:
    """A module that loads an array as it is imported is out of date once that file changes."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None and not isinstance(arguments[0], int):
            file = Path(os.fsdecode(arguments[0])).absolute()
            if not {".py", ".pyc"} & set(file.suffixes):
                opened.add(file)

    sys.addaudithook(note)


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


def _search_first(folder: str) -> None:
    """Before other users' folders, yet after the libraries, which an idea named `optax.py` must not hide."""
    if folder not in sys.path or folder in _added:
        _added[:] = [folder, *(each for each in _added if each != folder)]
        sys.path[:] = [*(each for each in sys.path if each not in _added), *_added]


def _source(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except OSError:
        return None
