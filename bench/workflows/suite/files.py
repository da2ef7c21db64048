"""A suite's folder: its own three files, beside a folder for each track."""

import json
import os
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.record import Json
from bench.core.text import plain
from bench.data.files import decode, read_bytes
from bench.report import files
from bench.report.failure import FAILURE
from bench.report.fields import object_at
from bench.report.reading import SUITE_FILE, finite, read_report
from bench.report.view import View
from bench.workflows.suite.family import gains_of

SUITE_VERSION = 1

_OUTLINE = {"suite": str, "idea": str, "practical_verdict": str, "aggregate": dict, "tracks": dict}


def read_suite(path: Path) -> Json:
    source = plain(path)
    text = decode(read_bytes(path), source)
    try:
        content = json.loads(text, parse_float=finite, parse_constant=finite)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}. Was it cut short or edited?") from None
    if not isinstance(content, dict) or content.get("suite_version") != SUITE_VERSION:
        raise InputError(
            f"{source} is not a suite's report of version {SUITE_VERSION}. A later pairedbench may open it."
        )
    for key, kind in _OUTLINE.items():
        if not isinstance(content.get(key), kind) or not content[key]:
            raise InputError(f"{source} is not a whole report of a suite: it has no usable `{key}`.")
    require_folder_names(content["tracks"])
    return content


def require_folder_names(tracks: Iterable[str]) -> None:
    for track in tracks:
        if track.strip(".") == "" or track != plain(track) or set(track) & set("/\\"):
            raise InputError(f"A suite's track must have a plain folder's name, not {track!r:.80}.")


def require_room(folder: Path, suite: str, tracks: Container[str]) -> Json | None:
    """Refuses a folder that cannot take this suite, and returns the earlier report of it there."""
    files.require_writable(folder)
    if not os.path.lexists(folder / SUITE_FILE):
        if taken := [n for n in (files.REPORT, files.README, files.PAGE) if os.path.lexists(folder / n)]:
            raise InputError(f"{folder} holds a {taken[0]} that is not a suite's. Choose another `out`.")
        return None
    try:
        earlier = read_suite(folder / SUITE_FILE)
    except InputError as error:
        raise InputError(
            f"{folder} holds a suite's report that cannot be read. Choose another `out`. {error}"
        ) from None
    if earlier["suite"] != suite:
        raise InputError(
            f"{folder} holds the suite {earlier['suite']}, not {suite}. Choose another `out`, or delete it."
        )
    for track in earlier["tracks"]:
        if track not in tracks:
            raise InputError(
                f"{folder} holds a suite that has the track {plain(track)} too. Choose another `out`."
            )
    return earlier


def require_nothing_lost(folder: Path, content: Json, coming: Iterable[str] = ()) -> None:
    """An earlier summary gives way only to the same results, or to those that its tracks' folders hold now.

    Args:
        coming: The tracks whose reports are about to be saved there.
    """
    earlier = require_room(folder, content["suite"], content["tracks"])
    if earlier is None:
        return
    for track in earlier["tracks"]:
        before, now = object_at(earlier["tracks"], track), object_at(content["tracks"], track)
        unchanged = before.get("failure") or _results(before) == _results(now)
        if not (unchanged or track in coming or _is_in(folder / track, now)):
            raise InputError(
                f"{folder} holds other results for the track {track}. Choose another `out`, or delete it."
            )


def write_suite(folder: Path, texts: Mapping[str, str]) -> None:
    """`texts` begins with the JSON, so that after a crash the folder is still known as this suite's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            write_whole(folder / name, text.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another `out`.") from None


def describes(entry: Json, report: Json) -> bool:
    """Whether a track's entry in a suite was made from this report."""
    view = View(report)
    return _results(entry) == [view.experiment, gains_of(view)]


def _results(entry: Json) -> list[object]:
    return [entry.get("experiment"), entry.get("per_seed_gains")]


def _is_in(place: Path, entry: Json) -> bool:
    if entry.get("failure"):  # while the earlier report is there, so must be the summary made from it
        return os.path.lexists(place / FAILURE) and not os.path.lexists(place / files.REPORT)
    try:
        return describes(entry, read_report(place))
    except InputError:
        return False
