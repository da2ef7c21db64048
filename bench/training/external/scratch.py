"""Temporary folders that are cleaned up even if the process that made them was killed."""

import contextlib
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from bench.core.errors import InputError
from bench.training.external.inside.paths import is_link

PREFIX = "pairedbench-copies-"


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Makes a private folder, by default under TMPDIR. Abandoned ones, which are unlocked, are removed."""
    parent = (parent or Path(tempfile.gettempdir())).resolve()
    folder = parent / f"{PREFIX}{secrets.token_hex(6)}"
    with contextlib.ExitStack() as stack:
        with making_copies(parent):
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for other in filter(_is_mine, parent.glob(f"{PREFIX}*")):
                with contextlib.suppress(OSError), _locked(other):
                    remove(other)
            stack.enter_context(_locked(folder))
            stack.callback(remove, folder)
            folder.mkdir(mode=0o700)
        yield folder


@contextlib.contextmanager
def making_copies(folder: Path) -> Iterator[None]:
    """Turns an `OSError` into an `InputError` that says how to make room."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot make a working copy in {folder}: {error}. Make room there, or move it with TMPDIR."
        ) from None


def remove(path: Path | str) -> None:
    """Removes a file, a link or a folder, read-only ones too. No link is followed."""
    path = os.fspath(path)
    if is_link(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)  # noqa: PTH108
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path):
        with contextlib.suppress(OSError):
            Path(path).chmod(stat.S_IRWXU)
            for inner in Path(path).iterdir():
                remove(inner)
            Path(path).rmdir()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = folder.with_name(f"{folder.name}.lock")
    with filelock.FileLock(lock, timeout=0):
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                lock.unlink()


def _is_mine(folder: Path) -> bool:
    status = None
    with contextlib.suppress(OSError):
        status = folder.lstat()
    user = os.geteuid() if hasattr(os, "geteuid") else 0
    return status is not None and stat.S_ISDIR(status.st_mode) and status.st_uid == user
