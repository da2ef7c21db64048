"""Short titles that tell a board's tables, columns and rows apart."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeVar

from bench.core.record import Json, canonical
from bench.core.text import settings
from bench.workflows.board.entries import Entry
from bench.workflows.saved_runs import idea_of, idea_options

Key = TypeVar("Key", bound=Hashable)


def titles(named: Sequence[tuple[str, Json]]) -> list[str]:
    """Each name, with as few of its facts as tell it from its namesakes. Earlier facts are tried first.

    >>> titles([("a", {"x": 1, "y": 1}), ("a", {"x": 2, "y": 2}), ("b", {"x": 3})])
    ['a (x=1)', 'a (x=2)', 'b']
    """
    shown: list[Json] = [{} for _ in named]
    waiting = _split(range(len(named)), [name for name, _ in named])
    while waiting:
        group = waiting.pop()
        facts = [named[index][1] for index in group]
        for key in dict.fromkeys(key for each in facts for key in each):
            if len(parts := _split(group, [canonical(each.get(key)) for each in facts])) > 1:
                for index, each in zip(group, facts, strict=True):
                    shown[index] |= {} if each.get(key) is None else {key: each[key]}
                waiting += parts
                break
    return [
        f"{name} ({settings(facts)})" if facts else name
        for (name, _), facts in zip(named, shown, strict=True)
    ]


def idea_titles(entries: Sequence[Entry]) -> list[str]:
    """Each idea's name with its options, and with its file or its code's hash where those differ."""
    loaded = {_asked_for(entry): entry for entry in entries if entry.run}
    # A failure may not know its idea's name.
    known = [entry if entry.run else loaded.get(_asked_for(entry), entry) for entry in entries]
    names = [(_with_options(entry), entry.file) for entry in known]
    identities = [entry.run and idea_of(entry.run) for entry in entries]
    files = [each.edit[:8] or None if each else None for each in identities]
    sources = [each.code[:8] or None if each else None for each in identities]
    # By baseline, since an idea that only changes the training takes its model, and its hash, from that.
    against = [entry.run and entry.run.baseline.name for entry in entries]
    edited = _varying(names, files)
    rebuilt = {key[:2] for key in _varying(list(zip(names, files, against, strict=True)), sources)}
    return titles(
        [
            (
                name[0],
                {
                    "file": name[1],
                    "edit": file if name in edited else None,
                    "code": source if (name, file) in rebuilt else None,
                },
            )
            for name, file, source in zip(names, files, sources, strict=True)
        ]
    )


def _varying(keys: Sequence[Key], hashes: Sequence[str | None]) -> set[Key]:
    """The keys that occur with more than one known hash."""
    pairs = {(key, each) for key, each in zip(keys, hashes, strict=True) if each}
    return {key for key, count in Counter(key for key, _ in pairs).items() if count > 1}


def _split(group: Sequence[int], values: Sequence[str]) -> list[list[int]]:
    parts: dict[str, list[int]] = {}
    for index, value in zip(group, values, strict=True):
        parts.setdefault(value, []).append(index)
    return list(parts.values())


def _with_options(entry: Entry) -> str:
    given = idea_options(entry.config)
    return f"{entry.idea} ({settings(given)})" if given else entry.idea


def _asked_for(entry: Entry) -> str:
    return canonical(entry.config.idea if entry.config.idea.name else entry.idea)
