"""Writes a run's files, each whole or not at all, and never over something that they did not make."""

import contextlib
import errno
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.record import Json
from bench.report.failure import keep_record
from bench.report.reading import read_report
from bench.report.view import View

REPORT, ENVELOPE, README, LOG = "bench_report.json", "verdict.json", "README.md", "bench_run.log"
PAGE, ARRAYS = "report.html", "trained.npz"


def require_writable(folder: Path) -> None:
    """Creates nothing, so that a run that is refused or interrupted leaves nothing behind."""
    with _writing(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if _is_there(path))
        if not nearest.is_dir():
            raise InputError(f"Cannot write to {folder}: {nearest} is not a folder. Choose another `out`.")
        with tempfile.TemporaryFile(dir=nearest):
            pass


def _is_there(path: Path) -> bool:
    try:
        return bool(path.lstat())
    except (FileNotFoundError, NotADirectoryError):
        return False


def require_room(folder: Path, experiment: str | None) -> Json | None:
    """Refuses a folder that cannot take this experiment, and returns the earlier report of it there."""
    require_writable(folder)
    with _writing(folder):
        if not (folder / REPORT).exists():
            if taken := [name for name in (ENVELOPE, README, LOG, PAGE, ARRAYS) if (folder / name).exists()]:
                raise InputError(
                    f"{folder} holds a {taken[0]} that a run would overwrite. Choose another `out`."
                )
            return None
    try:
        earlier = read_report(folder / REPORT)
    except InputError as error:
        raise InputError(
            f"{folder} holds a report that cannot be read. Choose another `out`. {error}"
        ) from None
    if View(earlier).experiment != experiment:
        raise InputError(
            f"{folder} holds the report of a different experiment ({View(earlier).title}; the settings or "
            "the code differ). Choose another `out`, or delete that folder."
        )
    return earlier


def write_run(folder: Path, content: Json, texts: Mapping[str, str | bytes]) -> Path:
    """`texts` begins with the report, so that after a crash the folder is still known as this run's."""
    earlier = require_room(folder, View(content).experiment)
    # An edit to something that the idea imports does not show in the experiment's identity.
    if earlier is not None and _results(earlier) != _results(content):
        raise InputError(
            f"{folder} holds other results for these settings. Choose another folder, or delete it."
        )
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            write_whole(
                folder / name, text.encode(errors="backslashreplace") if isinstance(text, str) else text
            )
        keep_record(folder, None)
    return folder


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.,=+-]+", "_", text).strip(".")[:100] or "_"


def new_folder(wanted: Path) -> Path:
    """Creates `wanted`, or the first of `wanted-2`, `wanted-3`, ... that no other run has taken."""
    folder, number = wanted, 1
    with _writing(wanted):
        wanted.parent.mkdir(parents=True, exist_ok=True)
        while True:
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder
            number += 1
            folder = wanted.with_name(f"{wanted.name}-{number}")


def beside(path: Path, name: str) -> Path:
    """A file of the run whose folder, or whose report, is at `path`."""
    return (path if path.is_dir() else path.parent) / name


def read_log(path: Path) -> str:
    try:
        return beside(path, LOG).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _results(content: Json) -> list[object]:
    view = View(content)
    scores = [arm.get("per_seed") for arm in (view.baseline, view.idea)]
    return [*scores, view.comparison.get("per_seed_diffs"), view.system_verdict]


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Make room, and the same command goes on" if is_full else "Choose another `out`"
        raise InputError(f"Cannot write to {folder}: {error.strerror}. {remedy}.") from None
