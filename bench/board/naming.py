"""Short titles that tell a board's tables, columns and rows apart."""

from collections.abc import Sequence

from bench.board.entries import Entry
from bench.board.grouping import canonical
from bench.render.text import settings
from bench.report.fields import object_at
from bench.report.strict import Json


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
    # By baseline, since an idea that only changes the training takes its model and its hash from that.
    codes: dict[tuple[str, str | None, str], set[str]] = {}
    for entry in entries:
        if entry.view:
            key = _with_options(entry), entry.file, str(entry.view.baseline["name"])
            codes.setdefault(key, set()).add(_code(entry))
    edited = {(name, file) for (name, file, _), found in codes.items() if len(found) > 1}
    # A failure may not know its idea's name.
    loaded = {_source(entry): entry for entry in entries if entry.view}
    named = []
    for entry in entries:
        known = entry if entry.view else loaded.get(_source(entry), entry)
        name = _with_options(known)
        code = _code(entry) if (name, known.file) in edited else ""
        named.append((name, {"file": known.file, "code": code or None}))
    return titles(named)


def _split(group: Sequence[int], values: Sequence[str]) -> list[list[int]]:
    parts: dict[str, list[int]] = {}
    for index, value in zip(group, values, strict=True):
        parts.setdefault(value, []).append(index)
    return list(parts.values())


def _with_options(entry: Entry) -> str:
    given = {**object_at(object_at(entry.config, "sweep"), "idea"), **object_at(entry.config, "idea")}
    options = settings({key: given[key] for key in sorted(given) if key != "name"})
    return f"{entry.idea} ({options})" if options else entry.idea


def _source(entry: Entry) -> str:
    return canonical(object_at(entry.config, "idea") or entry.idea)


def _code(entry: Entry) -> str:
    return str(entry.view.provenance.get("idea_source_hash") or "")[:8] if entry.view else ""
