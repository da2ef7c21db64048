"""Which tracks a suite holds, and the folder that each is saved in."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from bench.core import catalog
from bench.core.errors import InputError, unknown
from bench.core.text import label
from bench.report.files import folder_name

# A built-in suite's name, a list of tracks, or a mapping with `name` and `tracks`.
Suite: TypeAlias = str | Sequence[Any] | Mapping[str, Any]

_KEYS = ("name", "tracks")


def name_of(suite: Suite) -> str:
    return str(_spelled_out(suite)["name"])


def members(suite: Suite) -> dict[str, Any]:
    """The suite's tracks by their folders' names, each a mapping with `name` and options or a `Track`.

    A track that is there twice has its options in the folder's name.
    """
    entries = [_entry(track) for track in _spelled_out(suite)["tracks"]]
    names = [Path(entry["name"]).stem if isinstance(entry, dict) else entry.name for entry in entries]
    folders = [
        folder_name(",".join([name, *(_options(entry) if names.count(name) > 1 else ())]))
        for name, entry in zip(names, entries, strict=True)
    ]
    # Some file systems do not tell capitals from small letters.
    if clashes := [name for name, count in Counter(map(str.casefold, folders)).items() if count > 1]:
        raise InputError(
            f"Two tracks of the suite would both be saved as {clashes[0]}. "
            "List each once, or give them different names or options."
        )
    return dict(zip(folders, entries, strict=True))


def _spelled_out(suite: Suite) -> Mapping[str, Any]:
    if isinstance(suite, str):
        suite = catalog.preset("suite", suite)
    given = {"name": "custom", **(suite if isinstance(suite, Mapping) else {"tracks": suite})}
    for key in given:
        if key not in _KEYS:
            raise unknown("key", f"suite.{key}", (f"suite.{name}" for name in _KEYS))
    tracks = given.get("tracks")
    if isinstance(tracks, str) or not isinstance(tracks, Sequence) or not tracks:
        raise InputError(
            f"A suite needs a list of at least one track, such as [dynamics, sequence], not {tracks!r:.80}."
        )
    return given


def _entry(track: Any) -> Any:
    named = {"name": track} if isinstance(track, str | os.PathLike) else track
    if isinstance(named, Mapping) and isinstance(named.get("name"), str | os.PathLike):
        return {**named, "name": os.fspath(named["name"])}
    if hasattr(track, "generate") and hasattr(track, "name"):  # to import Track would start JAX
        return track
    raise InputError(
        f"A suite's track must be a name, a mapping with a `name`, or a bench.Track, not {track!r:.80}."
    )


def _options(entry: Any) -> list[str]:
    given = entry if isinstance(entry, dict) else {}
    return [f"{key}={label(value)}" for key, value in given.items() if key != "name"]
