"""Whether two runs of one experiment agree, and what was different about them."""

import math
from collections.abc import Container, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from bench.core.record import Json
from bench.report.fields import object_at, scores_at
from bench.report.view import View

EXACT, ROUNDING, DIFFERENT = "exact", "rounding", "different"
TOLERANCE = 1e-3  # training amplifies float32's rounding, which starts near 1e-7
_PARTS = {"idea": "the idea", "model": "the baseline", "track": "the track"}


@dataclass(frozen=True)
class Change:
    what: str
    saved: Any
    now: Any


@dataclass(frozen=True)
class Agreement:
    match: str  # EXACT, ROUNDING or DIFFERENT
    tolerance: float
    # By arm, the largest relative gap between a seed's two scores; None where they cannot be paired.
    gaps: dict[str, float | None]
    results: list[Change]  # in seeds, chosen settings and verdicts
    conditions: list[Change]  # in code, data, libraries and device

    def to_dict(self) -> Json:
        return asdict(self)


def agreement(saved: View, fresh: View, tolerance: float = TOLERANCE) -> Agreement:
    arms, results = list(_paired_arms(saved, fresh)), list(_changes_of_result(saved, fresh))
    gaps = {role: _largest_gap(scores_at(old), scores_at(new)) for role, old, new in arms}
    worst = max(math.inf if gap is None else gap for gap in gaps.values())
    match = DIFFERENT if results or worst > tolerance else ROUNDING if worst else EXACT
    conditions = [*changes_of_input(saved.content, fresh.content), *_changes_of_machine(saved, fresh)]
    return Agreement(match, tolerance, gaps, results, conditions)


def changes_of_input(saved: Json, fresh: Json, unchecked: Container[str] = ()) -> Iterator[Change]:
    """In the code and the data. `unchecked` has those of idea, model and track whose source may differ."""
    old, new = object_at(saved, "provenance"), object_at(fresh, "provenance")
    for part, what in _PARTS.items():
        # The file says which functions are used, and how. They themselves may be defined elsewhere.
        hashes = [
            (object_at(old, "file_hashes").get(part), object_at(new, "file_hashes").get(part)),
            (old.get(f"{part}_source_hash"), new.get(f"{part}_source_hash")),
        ]
        if part not in unchecked and (edits := [(was, now) for was, now in hashes if was and was != now]):
            yield Change(f"{what}'s source", *edits[0])
    yield from _changed("the idea's name", saved["idea"].get("name"), fresh["idea"]["name"])
    yield from _changed("the baseline's name", saved.get("model"), fresh["model"])
    yield from _changed("the track's name", saved.get("track"), fresh["track"])
    yield from _changed("the track's version", old.get("track_version"), new["track_version"])
    yield from _changed("the data", *(object_at(report, "data").get("hash") for report in (saved, fresh)))


def _changes_of_machine(saved: View, fresh: View) -> Iterator[Change]:
    for key, label in (("versions", "version of {}"), ("device", "device {}"), ("precision", "{} precision")):
        old, new = object_at(saved.provenance, key), object_at(fresh.provenance, key)
        for name in new:
            yield from _changed(label.format(name), old.get(name), new[name])


def _changes_of_result(saved: View, fresh: View) -> Iterator[Change]:
    yield from _changed("seeds", saved.seeds, fresh.seeds)
    for role, old, new in _paired_arms(saved, fresh):
        yield from _changed(f"setting of {role}", old.get("best_cfg"), new.get("best_cfg"))
    yield from _changed("comparison", saved.comparison.get("verdict"), fresh.comparison["verdict"])
    for key in ("practical_verdict", "system_verdict"):
        yield from _changed(key.replace("_", " "), saved.content.get(key), fresh.content[key])


def _paired_arms(saved: View, fresh: View) -> Iterator[tuple[str, Json, Json]]:
    old, new = ({"baseline": view.baseline, "idea": view.idea, **view.further} for view in (saved, fresh))
    for role in {**new, **old}:
        one, other = old.get(role, {}), new.get(role, {})
        # The clock chooses that arm's width, so another width is no disagreement.
        if role != "matched_time" or one.get("name") == other.get("name"):
            yield role, one, other


def _largest_gap(old: list[float], new: list[float]) -> float | None:
    if len(old) != len(new) or any(map(math.isnan, (*old, *new))):
        return None
    pairs = zip(old, new, strict=True)
    return max((abs(a - b) / max(abs(a), abs(b)) for a, b in pairs if a != b), default=0.0)


def _changed(what: str, saved: Any, now: Any) -> Iterator[Change]:
    if saved != now:
        yield Change(what, saved, now)
