"""Fingerprints of the inputs that an arm's runs read. A stored run is valid only while they match."""

import contextlib
import hashlib
import json
import os
import re
import stat
import threading
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.record import canonical
from bench.training.cache import COMPILED, NOTE_SUFFIX, private_cache
from bench.training.external.inside.paths import is_cache, is_under, package_of
from bench.training.external.snapshot import LARGEST_COPY, Snapshot, files_under

MOST_WRITTEN = 5000  # paths outside the tree that are remembered as written by a run

_NOTE_LOCK = threading.Lock()


@dataclass(frozen=True)
class Opened:
    """What the Python processes of one run opened outside its working copy."""

    read: Mapping[str, int]  # before the run wrote it, with its time of modification then
    written: Collection[str]
    read_back: Collection[str]
    overwritten: Collection[str]  # within the working copy


class Inputs:
    """An arm's inputs. Those in the snapshot have relative names, and those outside it absolute ones."""

    def __init__(self, snapshot: Snapshot, ignored: Sequence[str], watched: Sequence[str]):
        """Records the present state of the inputs. `ignored` and `watched` hold absolute paths."""
        self._snapshot, self._ignored, self._root = snapshot, ignored, str(snapshot.root)
        self._began = time.time_ns()
        # Only digests are kept, since a launcher writes this object to disk.
        self._variables = {name: digest(value) for name, value in os.environ.items()}
        self._tops = {name: _stamp(path) for name, path in snapshot.data.items()}
        self._known: dict[str, str] = {}
        self._hashed: dict[tuple[str, tuple[int, ...] | None], str] = {}
        self._admitted: dict[str, str] = {}
        self._read_back: set[str] = set()
        found = (file for path in watched for file in files_under(path) if not is_under(file, *ignored))
        self.watched = digest({self._name(file): self._watched(file) for file in found})

    def fingerprint(self, name: str) -> str:
        """The fingerprint of one input. A frozen file's includes the environment variables that it names."""
        if os.path.isabs(name):  # noqa: PTH117
            return self._of_file(name)
        if name not in self._known:
            self._known[name] = self._in_tree(name)
        return self._known[name]

    def identity(self, names: Iterable[str]) -> str:
        """A fingerprint of these files of the tree, the same in any clone. Data counts by its size."""
        own = self._snapshot

        def mark(name: str) -> object:
            if name in own.data:
                return sum((_stamp(file) or (0,))[0] for file in files_under(own.data[name]))
            return own.files[name].digest if name in own.files else own.aliases.get(name)

        return digest([{name: mark(name) for name in sorted(names)}, self.watched])

    def of_run(self, in_tree: Iterable[str], opened: Opened) -> dict[str, str]:
        """The fingerprints to store with a run that has just ended.

        Raises:
            InputError: An input has changed since the experiment began, or is another run's work.
        """
        names = [name for name in in_tree if not is_under(str(self._snapshot.root / name), *self._ignored)]
        for name in self._snapshot.data.keys() & names:
            if _stamp(self._snapshot.data[name]) != self._tops[name]:
                raise _changed(name)
        outside = [file for file in opened.read if _stamp(file) and not is_under(file, *self._ignored)]
        by_runs = self._note_written(opened.written)
        for file in filter(self.is_private, outside):
            size, modified, changed = _stamp(file) or (0, 0, 0)
            if size and (file in opened.written or by_runs.get(file) == modified):
                raise _contaminated(file)
            if changed >= self._began and file not in opened.written:
                raise _changed(self._name(file))
        read = {name: self.fingerprint(name) for name in (*names, *outside) if name not in opened.written}
        self.admit(read)
        return read

    def admit(self, read: Mapping[str, str]) -> None:
        """Checks that all runs of an experiment read the same version of each input, except caches."""
        for name, fingerprint in read.items():
            if self._admitted.setdefault(name, fingerprint) != fingerprint and not is_cache(name, self._root):
                raise _changed(self._name(name))

    def require_apart(self, read_back: Collection[str]) -> None:
        """Checks that no two runs, which may have overlapped, wrote and read back the same file."""
        for file in read_back:
            if file in self._read_back:
                raise _contaminated(file)
            self._read_back.add(file)

    def require_unchanged(self) -> None:
        """Checks every file in the data folders for changes, which is too slow to do after each run."""
        for name in self._snapshot.data.keys() & self._admitted.keys():
            if self._in_tree(name) != self._admitted[name]:
                raise _changed(name)

    def is_private(self, file: str) -> bool:
        """Whether a file outside the tree is one that runs must not share."""
        return not (package_of(file) or is_cache(file, self._root) or is_under(file, *self._ignored))

    def _in_tree(self, name: str) -> str:
        own = self._snapshot
        if name in own.data:
            stamps = hashlib.sha256()
            for file in files_under(own.data[name]):
                stamps.update(repr((file, None if is_under(file, *self._ignored) else _stamp(file))).encode())
            return stamps.hexdigest()
        if name not in own.files:
            return own.aliases.get(name, "")
        words = {word.decode() for word in re.findall(rb"[A-Za-z]\w+", own.content(name))}
        named = {word: self._variables[word] for word in sorted(words & self._variables.keys() - {"PWD"})}
        return digest([own.files[name].digest, named])

    def _of_file(self, file: str) -> str:
        """The fingerprint of a file outside the tree. An installed file's date stands for its package."""
        if not (stamp := _stamp(file)) or package_of(file):
            return str(stamp and stamp[1])
        return str(stamp) if stamp[0] > LARGEST_COPY else self._content(file)

    def _watched(self, file: str) -> str:
        """The hash of a watched file's content. A file in the tree counts in the arm's own version."""
        own, name = self._snapshot, self._name(file)
        return own.files[name].digest if name in own.files else self._content(file)

    def _content(self, file: str) -> str:
        if (key := (file, _stamp(file))) not in self._hashed:
            self._hashed[key] = ""
            with contextlib.suppress(OSError):
                if os.path.isfile(file):  # reading a pipe would wait for ever
                    with Path(file).open("rb") as stream:
                        self._hashed[key] = hashlib.file_digest(stream, "sha256").hexdigest()
        return self._hashed[key]

    def _note_written(self, written: Iterable[str]) -> dict[str, int]:
        """Records the files that this run left outside the tree, and returns those of earlier runs."""
        cache, key = private_cache(COMPILED), digest(["written by runs", self._root]) + NOTE_SUFFIX
        outside = (file for file in written if self.is_private(file) and not is_under(file, self._root))
        left = {file: stamp[1] for file in outside if (stamp := _stamp(file))}
        with _NOTE_LOCK:
            earlier = json.loads((cache and cache.read(key)) or "{}")
            if cache and left:
                cache.write(key, json.dumps(dict([*earlier.items(), *left.items()][-MOST_WRITTEN:])).encode())
        return earlier

    def _name(self, file: str) -> str:
        return file.removeprefix(self._root + os.sep).replace(os.sep, "/")


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def _changed(name: str) -> InputError:
    return InputError(
        f"{name} changed while the runs were under way, so the latest run does not count. Repeat the command "
        "to resume when it has stopped changing. If the program itself writes there, give it {out}, or name "
        "the path with --share."
    )


def _contaminated(file: str) -> InputError:
    return InputError(
        f"A run read {file}, which lies outside its working copy and which runs also write. One run's "
        "weights could end up in another's score. Give the program a relative path or {out}. If runs may "
        "have the file in common, as with a download, name it or its folder with --share."
    )


def _stamp(path: str) -> tuple[int, int, int] | None:
    """A file's or folder's size, and its times of modification and of change."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    is_plain = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if is_plain else None
