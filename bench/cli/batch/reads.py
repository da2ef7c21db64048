"""Finds the files that a job reads, and tells whether they have changed since."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from bench.training.external.inside.paths import is_standard, is_under, package_of

Stamp: TypeAlias = str  # differs after a save, and is empty for a file that does not exist
_SYSTEM = ("/proc", "/sys", "/dev")


def stamp_of(file: str) -> Stamp:
    try:
        status = os.stat(file)  # noqa: PTH116
    except (OSError, ValueError):
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def stamps_of(files: Iterable[str | Path]) -> dict[str, Stamp]:
    return {name: stamp_of(name) for name in (str(Path(file).absolute()) for file in files)}


def changed(stamps: Mapping[str, Stamp]) -> list[str]:
    return [file for file, stamp in stamps.items() if stamp_of(file) != stamp]


def tell_reads(tell: Callable[[str, Stamp | None], None], ignored: Iterable[Path]) -> None:
    """From now on, calls `tell` just before this process first reads a file that is not a library's.

    Before it writes a file, `tell` gets None for a stamp: that file is its output, and no edit.
    """
    folders, seen = [*_SYSTEM, *(str(folder.absolute()) for folder in ignored)], set[str]()
    sys.dont_write_bytecode = True  # bytecode misses an edit made within the same second

    def note(path: Any, is_written: bool) -> None:
        file = str(Path(os.fsdecode(path)).absolute())
        if Path(file).parent.name == "__pycache__" and file.endswith(".pyc"):
            file = importlib.util.source_from_cache(file)
        if package_of(file) or is_standard(file) or is_under(file, *folders) or os.path.isdir(file):
            return
        if is_written or file not in seen:
            seen.add(file)
            tell(file, None if is_written else stamp_of(file))

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            note(arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event == "os.rename":
            note(arguments[1], is_written=True)

    sys.addaudithook(on_event)
