"""Whether two runs of one experiment agree, and what was different about them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.core.text import number, settings
from bench.report.arms import ArmRecord
from bench.report.document.blocks import Block, Document, Header, Paragraph, Table
from bench.report.provenance import Change, Provenance, changed
from bench.report.record import RunRecord

EXACT, ROUNDING, DIFFERENT = "exact", "rounding", "different"
TOLERANCE = 1e-3  # training amplifies float32's rounding, which starts near 1e-7
_HEADLINES = {
    EXACT: "The scores match exactly.",
    ROUNDING: "The scores match within rounding.",
    DIFFERENT: "The result does not match.",
}
_UNEXPLAINED = (
    "The recorded code, data, versions and device are the same. Look for randomness outside the idea's "
    "keys, another processor, or an edit to the report."
)


@dataclass(frozen=True)
class Agreement:
    match: str  # EXACT, ROUNDING or DIFFERENT
    tolerance: float
    # By arm, the largest relative gap between a seed's two scores; None where they cannot be paired.
    gaps: dict[str, float | None]
    results: list[Change]  # in seeds, chosen settings and verdicts
    conditions: list[Change]  # in code, data, libraries and device


def agreement(
    saved: RunRecord, fresh: RunRecord, edits: Sequence[Change] = (), tolerance: float = TOLERANCE
) -> Agreement:
    """Compares a saved run with its repeat. `edits` are the changes in code and data between them."""
    results = list(_changes_of_result(saved, fresh))
    gaps = {
        role: _largest_gap(_repeatable(saved, old), _repeatable(fresh, new))
        for role, old, new in _paired_arms(saved, fresh)
    }
    worst = max(math.inf if gap is None else gap for gap in gaps.values())
    match = DIFFERENT if results or worst > tolerance else ROUNDING if worst else EXACT
    conditions = [*edits, *_changes_of_machine(saved.provenance, fresh.provenance)]
    if _has_older_test(saved, fresh):
        conditions += _changes_of_comparison(saved, fresh)
    if _has_older_rules(saved, fresh):
        conditions += changed("system verdict", saved.system_verdict, fresh.system_verdict)
    return Agreement(match, tolerance, gaps, results, conditions)


def describe(found: Agreement, fresh: RunRecord) -> Document:
    def cell(value: object) -> str:
        return settings(value) if isinstance(value, dict) else "none" if value is None else str(value)

    gaps = [[role, "not the same seeds" if gap is None else number(gap)] for role, gap in found.gaps.items()]
    changes = [[each.what, cell(each.saved), cell(each.now)] for each in (*found.results, *found.conditions)]
    blocks: list[Block] = [
        Header(f"{_HEADLINES[found.match]} {fresh.title}: {fresh.verdict.practical}."),
        Table(
            [["arm", f"largest relative gap (rounding: {found.tolerance:g})"], *gaps * (found.match != EXACT)]
        ),
        Table([["differs", "saved", "now"], *changes]),
        Paragraph(_UNEXPLAINED) if found.match == DIFFERENT and not found.conditions else None,
    ]
    return Document(fresh.title, blocks)


def _changes_of_machine(saved: Provenance, fresh: Provenance) -> Iterator[Change]:
    for label, old, new in (
        ("version of {}", saved.versions, fresh.versions),
        ("device {}", dict(saved.device), dict(fresh.device)),
        ("{} precision", dict(saved.precision), dict(fresh.precision)),
    ):
        for name in new:
            yield from changed(label.format(name), old.get(name), new[name])


def _changes_of_result(saved: RunRecord, fresh: RunRecord) -> Iterator[Change]:
    yield from changed("seeds", saved.seeds, fresh.seeds)
    for role, old, new in _paired_arms(saved, fresh):
        yield from changed(f"setting of {role}", old.best_cfg, new.best_cfg)
        yield from changed(f"seeds' settings of {role}", old.per_seed_cfg, new.per_seed_cfg)
    if not _has_older_test(saved, fresh):
        yield from _changes_of_comparison(saved, fresh)
    if not _has_older_rules(saved, fresh):
        yield from changed("system verdict", saved.system_verdict, fresh.system_verdict)


def _changes_of_comparison(saved: RunRecord, fresh: RunRecord) -> Iterator[Change]:
    yield from changed("comparison", saved.comparison.verdict, fresh.comparison.verdict)
    yield from changed("practical verdict", saved.practical_verdict, fresh.practical_verdict)


def _has_older_rules(saved: RunRecord, fresh: RunRecord) -> bool:
    """Whether the releases differ. A later one may run more controls, and doubt a win that it repeats."""
    return saved.provenance.versions.get("pairedbench") != fresh.provenance.versions.get("pairedbench")


def _has_older_test(saved: RunRecord, fresh: RunRecord) -> bool:
    """Whether only the fresh run counts the luck of the test examples.

    The same scores may then have been a win in the saved run, which would have brought controls.
    """
    return (
        _has_older_rules(saved, fresh) and not saved.comparison.examples and bool(fresh.comparison.examples)
    )


def _paired_arms(saved: RunRecord, fresh: RunRecord) -> Iterator[tuple[str, ArmRecord, ArmRecord]]:
    old, new = ({"baseline": run.baseline, "idea": run.idea, **run.control_arms} for run in (saved, fresh))
    if _has_older_test(saved, fresh):
        old = {role: arm for role, arm in old.items() if role in new}
    for role in old if _has_older_rules(saved, fresh) else {**new, **old}:
        one, other = old.get(role, ArmRecord()), new.get(role, ArmRecord())
        # The clock chooses that arm's width, so another width is no disagreement.
        if role != "matched_time" or one.name == other.name:
            yield role, one, other


def _repeatable(run: RunRecord, arm: ArmRecord) -> list[float]:
    """The arm's scores that should repeat. A time to a target never does, so its steps replace it."""
    if run.judge is None:
        return arm.per_seed
    costs = arm.arrival.steps if run.judge.cost == "time" else arm.per_seed
    return [value if math.isfinite(value) else 0.0 for value in (*costs, *arm.arrival.test.per_seed)]


def _largest_gap(old: list[float], new: list[float]) -> float | None:
    if len(old) != len(new) or any(map(math.isnan, (*old, *new))):
        return None
    pairs = zip(old, new, strict=True)
    return max((abs(a - b) / max(abs(a), abs(b)) for a, b in pairs if a != b), default=0.0)
