"""Finds every saved run, failure record and damaged file under a folder. Nothing in them is ever run."""

import json
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.record import Json
from bench.core.text import plain
from bench.data.files import decode, read_bytes
from bench.report.failure import FAILURE, Failure, read_failure
from bench.report.files import ENVELOPE, REPORT
from bench.report.reading import read_report

# By the file that marks its folder, each kind of study that saves ordinary reports.
STUDIES = {"confirmation.json": "confirmation", "scaling.json": "scaling"}

_REPORT_KEYS = ("bench_version", "bench_report")
_MARK = re.compile(rf'"({"|".join(_REPORT_KEYS)})"\s*:')
_LOOSE_SUFFIXES = (".json", ".txt", ".md", ".log")
_LARGEST_LOOSE = 2**24  # bytes; a larger text file is somebody's data, and slow to search


@dataclass(frozen=True)
class Run:
    path: Path  # of its file
    content: Json
    study: str | None = None  # one of STUDIES' kinds, for a run inside such a folder


@dataclass(frozen=True)
class Failed:
    path: Path
    failure: Failure
    study: str | None = None


@dataclass(frozen=True)
class Unreadable:
    path: Path
    reason: str


@dataclass(frozen=True)
class Collection:
    """Each in the order of the paths. A report that was copied is there once for each copy."""

    runs: tuple[Run, ...]
    failures: tuple[Failed, ...]
    unreadable: tuple[Unreadable, ...]


def collect(folder: str | os.PathLike[str]) -> Collection:
    """Reads run folders at any depth, and reports of any version in loose text files.

    Links are followed, each folder is read once, and hidden files and folders are passed over.

    Raises:
        InputError: `folder` is not a folder.
    """
    root = user_path(folder)
    if not os.path.isdir(root):  # noqa: PTH112 (Path.is_dir can raise)
        raise InputError(
            f"{plain(root)} is not a folder. Give the folder that holds your runs, such as runs."
        )
    found = list(_search(root))
    return Collection(
        tuple(each for each in found if isinstance(each, Run)),
        tuple(each for each in found if isinstance(each, Failed)),
        tuple(each for each in found if isinstance(each, Unreadable)),
    )


def _search(root: Path) -> Iterator[Run | Failed | Unreadable]:
    seen: set[str] = set()
    waiting: list[tuple[Path, str | None]] = [(root, None)]
    linked: list[tuple[Path, str | None]] = []  # last, so that a run is known by its own path
    while waiting or linked:
        folder, study = (waiting or linked).pop()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except OSError as error:
            yield Unreadable(folder, f"Cannot list {plain(folder)}: {error.strerror}.")
            continue
        folders = [path for path in paths if os.path.isdir(path)]  # noqa: PTH112
        names = dict.fromkeys(path.name for path in paths if not os.path.isdir(path))  # noqa: PTH112
        study = next((kind for name, kind in STUDIES.items() if name in names), study)
        for name in names:
            if not (name == ENVELOPE and REPORT in names):  # which holds the same report again
                yield from _read(folder / name, study)
        for path in reversed(folders):
            (linked if path.is_symlink() else waiting).append((path, study))


def _read(path: Path, study: str | None) -> Iterator[Run | Failed | Unreadable]:
    try:
        if path.name not in (FAILURE, REPORT, ENVELOPE):
            if _holds_a_report(path):
                yield Run(path, read_report(path), study)
        elif not os.path.isfile(path):  # noqa: PTH113 (reading a pipe would wait for ever)
            yield Unreadable(path, f"{plain(path)} is a broken link, or not a plain file.")
        elif path.name == FAILURE:
            yield Failed(path, read_failure(path), study)
        else:
            yield Run(path, read_report(path), study)
    except InputError as error:
        yield Unreadable(path, str(error))


def _holds_a_report(path: Path) -> bool:
    """Whether a file of any name has a report in it, whole or damaged."""
    if path.suffix.lower() not in _LOOSE_SUFFIXES:
        return False
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_LOOSE:
            return False
        text = decode(read_bytes(path), plain(path))
    except (OSError, InputError):
        return False
    if not _MARK.search(text):
        return False
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        return True
    # Other results quote reports deep inside, as a sweep's printed JSON does.
    return not isinstance(whole, dict) or any(key in whole for key in _REPORT_KEYS)
