"""Where files go, and how they come to be whole or absent."""

import contextlib
import hashlib
import os
import secrets
import stat
import warnings
from dataclasses import dataclass
from pathlib import Path

_DIGEST_BYTES = 32


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. An unknown user's stays as it is, as in a shell, where pathlib would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class Shelf:
    """Bytes by key. A damaged entry reads as absent, and a failed write costs only the time to redo it."""

    folder: Path

    def read(self, key: str) -> bytes | None:
        try:
            stored = (self.folder / key).read_bytes()
        except OSError:
            return None
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if digest != _digest(key, content):
            return None
        with contextlib.suppress(OSError):
            (self.folder / key).touch()  # so that `trim` keeps what is in use
        return content

    def write(self, key: str, content: bytes) -> None:
        with contextlib.suppress(OSError):
            write_whole(self.folder / key, _digest(key, content) + content)

    def trim(self, most_bytes: int) -> None:
        """Removes the entries that were used longest ago."""
        with contextlib.suppress(OSError):  # another process may be trimming too
            entries = sorted(
                ((path.stat(), path) for path in self.folder.iterdir()), key=lambda e: -e[0].st_mtime
            )
            for status, path in entries:
                most_bytes -= status.st_size
                if most_bytes < 0:
                    path.unlink()


def cache_folder() -> Path:
    if chosen := os.environ.get("BENCH_CACHE_DIR"):
        return user_path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pairedbench"


def private_shelf(name: str) -> Shelf | None:
    """A shelf that only this user can write to, since loading compiled code runs it. Else None."""
    owner = os.geteuid() if hasattr(os, "geteuid") else None
    try:
        # By user, so that a lab can point everyone at one cache folder.
        folder = cache_folder() / (name if owner is None else f"{name}-{owner}")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except (OSError, RuntimeError) as error:
        warnings.warn(f"Running without a cache: {error}. Set BENCH_CACHE_DIR to move it.", stacklevel=2)
        return None
    if owner is not None and (status.st_uid != owner or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        warnings.warn(
            f"Running without a cache, since others can write to {folder}. Delete it.", stacklevel=2
        )
        return None
    return Shelf(folder)


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
