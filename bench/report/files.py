"""The files of results. Each is written whole or not at all, and never over another experiment's."""

import contextlib
import errno
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import partial_for, write_whole
from bench.core.record import Json, canonical, finite
from bench.core.text import plain
from bench.data.files import read_text
from bench.report.provenance import Provenance
from bench.report.reading import ENVELOPE, REPORT, read_report
from bench.report.record import RunRecord
from bench.report.terms import PATCH

README, LOG, PAGE, ARRAYS = "README.md", "bench_run.log", "report.html", "trained.npz"
LOCK = ".saving.lock"
_OPENING_BYTES = 1024
PATIENCE_SECONDS = 60.0  # no save takes so long, so the lock's owner was killed


def read_versioned(path: Path, key: str, version: int) -> Json:
    """The JSON object in one of the kit's files, which must state this version under `key`."""
    try:
        content = json.loads(read_text(path), parse_float=finite, parse_constant=finite)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{plain(path)} is not valid JSON: {error}. Was it cut short or edited?") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{plain(path)} holds a number that is too long to read.") from None
    if not isinstance(content, dict) or key not in content:
        raise InputError(f"{plain(path)} is damaged: `{key}` is missing.")
    if content[key] != version:
        raise InputError(f"{plain(path)} has {key} {content[key]!r:.20}. A later pairedbench may open it.")
    return content


def write_files(folder: Path, contents: Mapping[str, str | bytes]) -> None:
    """Writes files in order. Put first the one by which the folder is recognised after a crash."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            encoded = content.encode(errors="backslashreplace") if isinstance(content, str) else content
            write_whole(folder / name, encoded)


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Turns an `OSError` from writing to the folder into an `InputError`."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Make room, and run the same command to resume" if is_full else "Choose another `out`"
        raise InputError(f"Cannot write to {plain(folder)}: {error.strerror}. {remedy}.") from None


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates the folder, and keeps other processes from saving there between a check and its write.

    The lock is a file that exists only while it is held, which works across hosts and on any file system.
    """
    import filelock  # slow to import, and reading a report does not need it

    require_writable(folder)
    with contextlib.ExitStack() as held:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock = filelock.SoftFileLock(folder / LOCK)
            while not lock.is_locked:
                try:
                    held.enter_context(lock.acquire(timeout=PATIENCE_SECONDS))
                except filelock.Timeout:
                    (folder / LOCK).unlink(missing_ok=True)
        yield


def require_writable(folder: Path) -> None:
    """Refuses a folder that cannot be written. It creates nothing, so a refused run leaves no trace."""
    with writing(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if _is_there(path))
        if not nearest.is_dir():
            raise InputError(f"Cannot write to {folder}: {nearest} is not a folder. Choose another `out`.")
        # Not with tempfile, which on Windows takes a refusal for a name in use, and tries 2**31 others.
        probe = partial_for(nearest / "probe")
        try:
            probe.touch(exist_ok=False)
        finally:
            probe.unlink(missing_ok=True)


def require_empty(folder: Path) -> None:
    """Refuses a folder that holds anything but a lock and partly written files."""
    require_writable(folder)
    if any(path.name != LOCK and not path.match(".*.partial") for path in folder.glob("*")):
        raise InputError(f"{folder} is not empty. Give --out a new folder.")


def require_room(folder: Path, provenance: Provenance) -> RunRecord | None:
    """Refuses a folder that cannot take this experiment, and returns the earlier report of it there."""
    require_writable(folder)
    if not os.path.exists(folder / REPORT):
        for name in (ENVELOPE, README, LOG, PAGE, ARRAYS, PATCH):
            if os.path.exists(folder / name):
                raise InputError(f"{folder} holds a {name} that a run would overwrite. Choose another `out`.")
        return None
    try:
        earlier = read_report(folder / REPORT)
    except InputError as error:
        raise InputError(
            f"{folder} holds a report that cannot be read. Choose another `out`. {error}"
        ) from None
    if not earlier.provenance.is_repeated_by(provenance):
        raise InputError(
            f"{folder} holds the report of a different experiment ({earlier.title}; the settings or "
            "the code differ). Choose another `out`, or delete that folder."
        )
    return earlier


def require_nothing_lost(folder: Path, record: RunRecord) -> None:
    """Refuses to replace a report with different results, since no fingerprint sees every edit."""
    earlier = require_room(folder, record.provenance)
    if earlier is not None and _results(earlier) != _results(record):
        raise InputError(
            f"{folder} holds other results for these settings. Choose another folder, or delete it."
        )


def opens_with(path: Path, mark: str, lines: int) -> bool:
    """Whether a file is empty or has this mark in its first lines, so that the kit may write over it."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            opening = file.read(_OPENING_BYTES)
    except OSError:
        return False
    return not opening or mark.encode() in b"\n".join(opening.split(b"\n")[:lines])


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.,=+-]+", "_", text).strip(".")[:100] or "_"


def new_folder(wanted: Path) -> Path:
    """Creates `wanted`, or the first of `wanted-2`, `wanted-3`, ... that no other run has taken."""
    others = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
    return first_free(itertools.chain([wanted], others))


def first_free(folders: Iterator[Path]) -> Path:
    """Creates the first of these folders that does not exist yet."""
    while True:
        with writing(folder := next(folders)):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder


def _is_there(path: Path) -> bool:
    try:
        return bool(path.lstat())
    except (FileNotFoundError, NotADirectoryError):
        return False


def _results(record: RunRecord) -> str:
    scores = [record.baseline.per_seed, record.idea.per_seed, record.comparison.per_seed_diffs]
    claims = [
        (check.name, check.low, check.high, check.confirmed) for check in record.mechanism_signature.checks
    ]
    return canonical([scores, claims, record.verdict.system])
