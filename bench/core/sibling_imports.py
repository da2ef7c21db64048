"""Lets a user's file import the modules beside it: its own, and as they are now.

Python would give it whichever module of that name was imported first, perhaps for an idea in another folder
or before an edit, and the wrong model would be tested without a word.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class _Imported(NamedTuple):
    folder: Path
    file: Path
    source: bytes | None


_imported: dict[str, _Imported] = {}  # by the users' files; what the program imported itself is left alone
_added: list[str] = []  # to the search path


@contextlib.contextmanager
def of(path: Path) -> Iterator[None]:
    """While the file at `path` runs, its imports find the modules beside it."""
    folder = path.parent
    if any(each.folder != folder or each.source != _source(each.file) for each in _imported.values()):
        _forget()
    _search_first(str(folder))
    before = set(sys.modules)
    try:
        yield
    finally:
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
