"""The cache on disk, for compiled code and trained lanes. It starts no JAX."""

import contextlib
import hashlib
import math
import os
import stat
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import user_path, write_whole

COMPILED, RESULTS = "compiled", "results"  # the cache's sections
NOTE_SUFFIX = ".json"  # of an entry beside the code: the program that a trace lowers to, or what one measured
_DIGEST_BYTES = 32
_LITTER_SECONDS = 86_400  # a half-written file of this age has no writer


@dataclass(frozen=True)
class DiskCache:
    """Bytes by key. A damaged entry reads as absent, and a failed write costs only the time to redo it."""

    folder: Path

    def read(self, key: str) -> bytes | None:
        if (content := self.peek(key)) is not None:
            with contextlib.suppress(OSError):
                os.utime(self.folder / key)  # so that `trim` keeps what is in use
        return content

    def peek(self, key: str) -> bytes | None:
        try:
            stored = (self.folder / key).read_bytes()
        except OSError:
            return None
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if digest == _digest(key, content) else None

    def write(self, key: str, content: bytes) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it may have been deleted since
            write_whole(self.folder / key, _digest(key, content) + content)
        except OSError as error:
            warnings.warn(
                f"Cannot write to the cache in {self.folder}: {error.strerror}. The run goes on, but this "
                "work is not kept for the next. Make room, or move the cache with BENCH_CACHE_DIR.",
                stacklevel=1,
            )

    def changed_at(self, key: str) -> int | None:
        try:
            return (self.folder / key).stat().st_mtime_ns
        except OSError:
            return None

    def files(self) -> dict[Path, os.stat_result]:
        """The entries and, under names with a leading dot, what is being written."""
        found = {}
        with contextlib.suppress(OSError):
            for path in self.folder.iterdir():
                with contextlib.suppress(OSError):  # another process may just have removed it
                    if stat.S_ISREG((status := path.lstat()).st_mode):
                        found[path] = status
        return found

    def sizes(self) -> dict[str, int]:
        """The bytes of each entry, by key."""
        return {path.name: status.st_size for path, status in self.files().items() if path.name[0] != "."}

    def trim(self, most_bytes: float) -> None:
        """Removes the entries that were used longest ago, and what killed writers left."""
        for path, status in sorted(self.files().items(), key=lambda item: -item[1].st_mtime):
            is_partial = path.name.startswith(".")
            most_bytes -= 0 if is_partial else status.st_size
            if time.time() - status.st_mtime > _LITTER_SECONDS if is_partial else most_bytes < 0:
                with contextlib.suppress(OSError):
                    path.unlink()


def cache_folder() -> Path:
    if chosen := os.environ.get("BENCH_CACHE_DIR"):
        return user_path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pairedbench"


def section_folder(name: str) -> Path:
    """A section's folder. Each user has their own, so that a lab can point everyone at one cache folder."""
    return cache_folder() / (name if _user() is None else f"{name}-{_user()}")


def private_cache(name: str) -> DiskCache | None:
    """A section of the cache, or None unless only this user can write to it: its code will be run."""
    owner = _user()
    try:
        folder = section_folder(name)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except (OSError, RuntimeError) as error:
        warnings.warn(f"Running without a cache: {error}. Set BENCH_CACHE_DIR to move it.", stacklevel=1)
        return None
    if owner is not None and (status.st_uid != owner or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        warnings.warn(
            f"Running without a cache, since others can write to {folder}. Delete it.", stacklevel=1
        )
        return None
    return DiskCache(folder)


def totals(name: str) -> tuple[int, int]:
    """The number of entries in a section, and their bytes."""
    sizes = DiskCache(section_folder(name)).sizes()
    return sum(not key.endswith(NOTE_SUFFIX) for key in sizes), sum(sizes.values())


def clear() -> int:
    """Removes only the kit's own files, and gives their bytes. A run in progress just computes again."""
    freed = 0
    for name in (RESULTS, COMPILED):
        for path, status in DiskCache(section_folder(name)).files().items():
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"Cannot remove {path}: {error.strerror}.") from None
            freed += status.st_size
    return freed


def gigabytes_in(variable: str) -> float | None:
    """The bytes that an environment variable gives in GB, if it is set."""
    if not (text := os.environ.get(variable)):
        return None
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text) * 1e9
    raise InputError(f"{variable} must be a number of gigabytes above 0, such as 16, not {text!r}.")


def _user() -> int | None:
    return os.geteuid() if hasattr(os, "geteuid") else None


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
