"""Finds every saved run, failure record and damaged file under a folder. Nothing in them is ever run."""

import json
import os
import re
import stat
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from bench.core.catalog import is_file_name
from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.record import Json, canonical
from bench.core.text import plain
from bench.data.files import read_text
from bench.report.failure import FAILURE, Failure, read_failure
from bench.report.provenance import Config, Provenance
from bench.report.reading import ENVELOPE, REPORT, read_report
from bench.report.record import RunRecord

# Each kind of study that saves ordinary reports, by the file that marks its folder.
STUDIES = {"confirmation.json": "confirmation", "scaling.json": "scaling"}

_REPORT_KEYS = ("bench_version", "bench_report")
_MARK = re.compile(rf'"({"|".join(_REPORT_KEYS)})"\s*:')
_LOOSE_SUFFIXES = (".json", ".txt", ".md", ".log")
_LARGEST_LOOSE = 2**24  # bytes; a larger text file is somebody's data, and slow to search


@dataclass(frozen=True)
class SavedRun:
    path: Path  # of its file
    record: RunRecord
    study: str | None = None  # one of STUDIES' kinds, for a run inside such a folder


@dataclass(frozen=True)
class SavedFailure:
    path: Path
    failure: Failure
    study: str | None = None


@dataclass(frozen=True)
class Unreadable:
    path: Path
    reason: str


@dataclass(frozen=True)
class Collection:
    """What `collect` found, in the order of the paths. A copied report is there once for each copy."""

    runs: tuple[SavedRun, ...]
    failures: tuple[SavedFailure, ...]
    unreadable: tuple[Unreadable, ...]


class IdeaIdentity(NamedTuple):
    """What must be equal for two runs to be of the same idea."""

    name: str
    file: str | None
    options: Json
    edit: str  # the hash of its file
    code: str  # the hash of its functions, and of the values that they read


def idea_of(record: RunRecord) -> IdeaIdentity:
    own = record.provenance
    code = own.idea_source_hash + own.object_hashes.get("idea", "")
    file, options = idea_file(own.config), idea_options(own.config)
    return IdeaIdentity(record.idea.name, file, options, own.file_hashes.get("idea", ""), code)


def idea_file(config: Config) -> str | None:
    """The name of the idea's file, without its folder, which may have moved."""
    return PureWindowsPath(config.idea.name).name if is_file_name(config.idea.name) else None


def idea_options(config: Config) -> Json:
    return dict(sorted({**config.sweep.idea, **config.idea.extras}.items()))


def collect(folder: str | os.PathLike[str]) -> Collection:
    """Reads run folders at any depth, and reports of any version in loose text files.

    Links are followed, each folder is read once, and hidden files and folders are passed over.

    Raises:
        InputError: `folder` is not a folder.
    """
    root = user_path(folder)
    if not os.path.isdir(root):
        raise InputError(
            f"{plain(root)} is not a folder. Give the folder that holds your runs, such as runs."
        )
    found = list(_search(root))
    return Collection(
        _as_first_written([each for each in found if isinstance(each, SavedRun)]),
        tuple(each for each in found if isinstance(each, SavedFailure)),
        tuple(each for each in found if isinstance(each, Unreadable)),
    )


def place_of(path: Path) -> Path:
    """The run's folder for a file that `collect` found, or the file itself if it is a loose report."""
    return path.parent if path.name in (REPORT, ENVELOPE, FAILURE) else path


def conditions_of(record: RunRecord) -> Json:
    """The conditions of a run's test. Runs may be ranked together only where all of them are equal.

    The keys are the names by which a reader is told what sets two runs on one track apart.
    """
    common = {"model": record.baseline.name, "bench_version": record.bench_version}
    common |= {"metric": record.metric, "higher_is_better": record.higher_is_better}
    if record.is_version_1:
        return common
    provenance, config, data = record.provenance, record.provenance.config, record.data and record.data.hash
    return {
        **common,
        "target": config.target,
        "track_version": provenance.track_version,
        "track_source": users_source(provenance, "track"),
        "data": data or None,
        # The same data may lie under another path on another machine.
        **prefixed("track", config.track.extras, but=("path",) if data else ()),
        "model_source": users_source(provenance, "model"),
        "model_file": provenance.file_hashes.get("model") if provenance.is_users("model") else None,
        **prefixed("model", config.model.extras),
        **prefixed("protocol", record.protocol.to_dict(), but=("seeds",)),
        # By default the count follows the idea's grid, which is no condition of the test.
        **({"protocol.trials": None} if config.protocol.extras.get("trials", 0) is None else {}),
        **prefixed("sweep", {**config.sweep.extras, "model": config.sweep.model}),
        "matmul": provenance.precision.matmul,
    }


def prefixed(group: str, options: Json, but: Container[str] = ()) -> Json:
    # Two spellings of one number, as in clip=1 and clip=1.0, are the same condition.
    return {
        f"{group}.{key}": int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in options.items()
        if key not in but
    }


def users_source(provenance: Provenance, part: str) -> str | None:
    """The fingerprint of a user's track or baseline, whose code can change while its name stays."""
    hashes = provenance.source_hashes[part] + provenance.object_hashes.get(part, "")
    return hashes or provenance.config.code[part].name if provenance.is_users(part) else None


def _as_first_written(runs: list[SavedRun]) -> tuple[SavedRun, ...]:
    """Gives a built-in idea the source hashes of its first run, where its compiled program is the same."""
    first: dict[str, Provenance] = {}

    def rewritten(run: SavedRun) -> SavedRun:
        own, program = run.record.provenance, run.record.idea.program_hash
        if own.is_users("idea") or not program:
            return run
        other = first.setdefault(canonical([own.config.idea, own.program_hashes.get("idea"), program]), own)
        files = {**own.file_hashes, "idea": other.file_hashes.get("idea", "")}
        provenance = own.replace(idea_source_hash=other.idea_source_hash, file_hashes=files)
        return replace(run, record=run.record.replace(provenance=provenance))

    return tuple(map(rewritten, runs))


def _search(root: Path) -> Iterator[SavedRun | SavedFailure | Unreadable]:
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
        folders = [path for path in paths if os.path.isdir(path)]
        names = dict.fromkeys(path.name for path in paths if not os.path.isdir(path))
        study = next((kind for name, kind in STUDIES.items() if name in names), study)
        for name in names:
            if not (name == ENVELOPE and REPORT in names):  # which holds the same report again
                yield from _read(folder / name, study)
        for path in reversed(folders):
            (linked if path.is_symlink() else waiting).append((path, study))


def _read(path: Path, study: str | None) -> Iterator[SavedRun | SavedFailure | Unreadable]:
    try:
        if path.name not in (FAILURE, REPORT, ENVELOPE):
            if _holds_a_report(path):
                yield SavedRun(path, read_report(path), study)
        elif not os.path.isfile(path):  # reading a pipe would wait for ever
            yield Unreadable(path, f"{plain(path)} is a broken link, or not a plain file.")
        elif path.name == FAILURE:
            yield SavedFailure(path, read_failure(path), study)
        else:
            yield SavedRun(path, read_report(path), study)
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
        text = read_text(path)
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
