"""A tree as it was at one moment, from which each run gets a working copy.

Small files are frozen: their contents are kept under their hashes. Data is recorded only by its path.
"""

import contextlib
import hashlib
import itertools
import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from bench.training.external.inside.paths import is_link, is_under
from bench.training.external.repository import ENVIRONMENT_MARKS, Entry

LARGEST_COPY = 1_000_000  # bytes; a larger file is data
COPIED_BYTES = 20_000_000  # of all the files that are not known to be source, the smallest first
BULKY = 2000  # files, from which a folder without source is linked whole
_REPORTS = ("bench_report.json", "failure.json")
_OF_THE_KIT = (*_REPORTS, "verdict.json", "report.html", "README.md", "bench_run.log", "changes.patch")
_NEVER = (".git", "__pycache__", ".launcher")


@dataclass(frozen=True)
class Frozen:
    digest: str  # of its content, and its name among the snapshot's objects
    mode: int = 0o644
    modified: int = 0  # in nanoseconds, which a build tool compares


@dataclass(frozen=True)
class Snapshot:
    """A tree at one moment. Its names are relative to `root`, with forward slashes."""

    root: Path  # the user's tree
    objects: Path  # the frozen contents
    folders: Sequence[str] = ()
    files: Mapping[str, Frozen] = field(default_factory=dict)
    data: Mapping[str, str] = field(default_factory=dict)  # large files and folders, with their real paths
    aliases: Mapping[str, str] = field(default_factory=dict)  # the tree's links into itself
    environments: Mapping[str, str] = field(default_factory=dict)  # virtual and conda environments
    git: Path | None = None  # a repository's own folder, for programs that ask for their commit

    def content(self, name: str) -> bytes:
        return (self.objects / self.files[name].digest).read_bytes()

    def with_entries(self, entries: Mapping[str, Entry | None]) -> "Snapshot":
        """The snapshot with these files replaced by a revision's versions. None removes a file."""

        def without(own: Mapping) -> dict:
            return {name: each for name, each in own.items() if name not in entries}

        files, aliases = without(self.files), without(self.aliases)
        present = {name: entry for name, entry in entries.items() if entry}
        for name, entry in present.items():
            if entry.is_link:
                aliases[name] = os.fsdecode(entry.content)
            else:
                modified = self.files[name].modified if name in self.files else 0
                files[name] = Frozen(_frozen(entry.content, self.objects), entry.mode, modified)
        data = without(self.data)
        # A folder that is left empty would still be a package to Python.
        emptied = _folders_of(entries.keys() - present) - _folders_of(
            [*files, *data, *aliases, *self.environments]
        )
        folders = ({*self.folders} - emptied - {*present}) | _folders_of(present)
        return replace(self, folders=sorted(folders), files=files, aliases=aliases, data=data)


@dataclass(frozen=True)
class Trees:
    """Two versions of the user's tree, of which neither need be the present one."""

    baseline: Snapshot
    idea: Snapshot
    present: Snapshot
    summary: Sequence[str] = ()  # a line for each file in which the two differ
    patch: str = ""


def differing(one: Snapshot, other: Snapshot) -> list[str]:
    """The frozen files that only one of two snapshots has, or whose contents differ."""
    ours, theirs = ({(name, each.digest) for name, each in own.files.items()} for own in (one, other))
    return sorted({name for name, _ in ours ^ theirs})


def snapshot_of(
    root: Path, objects: Path, source: Collection[str], edited: Collection[str], left_out: Sequence[Path]
) -> Snapshot:
    """Freezes a tree into `objects`.

    Args:
        source: Files that are code or may be, such as those that git tracks.
        edited: Files in which the arms or the runs will differ.
        left_out: Real paths that are no part of it.
    """
    objects.mkdir(exist_ok=True)
    skipped = set(map(str, left_out))
    inside = [path.relative_to(root).as_posix() for path in left_out if path.is_relative_to(root)]
    mirrored = _folders_of([*edited, *inside, *(name for name in source if name.endswith(".py"))])
    folders, sizes, data, aliases, environments = [""], dict[str, int](), {}, {}, {}
    for folder in folders:
        passed_over = _NEVER + _OF_THE_KIT * _has(str(root / folder), _REPORTS)
        for entry in _entries(root / folder):
            name, path = f"{folder}/{entry.name}".lstrip("/"), entry.path
            if entry.name in passed_over or path in skipped:
                continue
            if is_link(path):
                if is_under(path := os.path.realpath(path), str(root)):
                    aliases[name] = os.path.relpath(path, root / folder)
                    continue
            elif entry.is_file():
                sizes[name] = _size(entry)
                continue
            if is_environment(path) and name not in mirrored:
                environments[name] = path
            elif path == entry.path and entry.is_dir() and (name in mirrored or not _is_bulky(path)):
                folders.append(name)
            else:
                data[name] = path
    files, room = {}, COPIED_BYTES
    for name in sorted(sizes, key=lambda name: (name not in source, sizes[name], name)):
        is_code = name in edited or name.endswith(".py")
        if is_code or sizes[name] <= min(LARGEST_COPY, room):
            with contextlib.suppress(PermissionError, FileNotFoundError):
                files[name] = _frozen_file(root / name, objects)
                room -= sizes[name]
                continue
        data[name] = str(root / name)
    return Snapshot(root, objects, sorted(folders[1:]), files, data, aliases, environments)


def files_under(path: str) -> Iterator[str]:
    """The path itself if it is a file, and else each file below it, through links too."""
    if not os.path.isdir(path):
        yield path
    seen = set()
    for folder, inner, names in os.walk(path, followlinks=True):
        seen.add(os.path.realpath(folder))
        inner[:] = [
            name for name in sorted({*inner} - {*_NEVER}) if os.path.realpath(Path(folder, name)) not in seen
        ]
        yield from (f"{folder}{os.sep}{name}" for name in sorted(names))


def is_environment(folder: str) -> bool:
    """Whether a folder is a virtual or conda environment."""
    return _has(folder, ENVIRONMENT_MARKS)


def _frozen_file(path: Path, objects: Path) -> Frozen:
    status = path.stat()
    return Frozen(_frozen(path.read_bytes(), objects), stat.S_IMODE(status.st_mode), status.st_mtime_ns)


def _frozen(content: bytes, objects: Path) -> str:
    (objects / (digest := hashlib.sha256(content).hexdigest())).write_bytes(content)
    return digest


def _folders_of(names: Collection[str]) -> set[str]:
    return {str(folder) for name in names for folder in PurePosixPath(name).parents[:-1]}


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError):
        return list(os.scandir(folder))
    return []


def _size(entry: os.DirEntry[str]) -> int:
    with contextlib.suppress(OSError):
        return entry.stat().st_size
    return 0


def _has(folder: str, names: Sequence[str]) -> bool:
    return any(os.path.exists(Path(folder, name)) for name in names)


def _is_bulky(folder: str) -> bool:
    names = (name for _, inner, files in os.walk(folder) for name in (*inner, *files))
    return next(itertools.islice(names, BULKY, None), None) is not None
