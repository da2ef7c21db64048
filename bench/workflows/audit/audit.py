"""Recomputes a saved report from its per-seed values, and names what is wrong or unsupported."""

import os
from dataclasses import dataclass
from typing import Any

from bench.core.errors import InputError
from bench.core.record import json_safe
from bench.core.text import plain
from bench.core.warning import ResultWarning, codes_of
from bench.report.document import terminal
from bench.report.document.blocks import Bullets, Document, Header, Row
from bench.report.reading import SavedReport, read_saved
from bench.report.record import RunRecord
from bench.report.shares import with_shares
from bench.report.summary import warning_rows
from bench.report.warnings import doubts_among, warnings_of
from bench.stats.comparison import Comparison, no_comparison
from bench.workflows.audit import consistency, faults, stored
from bench.workflows.compare.description import statistics_rows


@dataclass(frozen=True)
class Audit:
    """The result of `bench.audit`. Printing it gives the summary."""

    title: str
    comparison: Comparison | None  # None for an invalid run, which has no scores
    imputed: bool
    mechanism_confirmed: bool
    system_verdict: str
    practical_verdict: str
    warnings: tuple[ResultWarning, ...]
    doubts: tuple[ResultWarning, ...]  # the report's own, and those of today's rules
    system_verdict_today: str

    def to_dict(self) -> dict[str, Any]:
        return {
            "comparison": (self.comparison or no_comparison()).to_dict(),
            "mechanism_confirmed": self.mechanism_confirmed,
            "system_verdict": self.system_verdict,
            "practical_verdict": self.practical_verdict,
            "warnings": json_safe(self.warnings),
            "doubts": json_safe(self.doubts),
            "system_verdict_today": self.system_verdict_today,
        }

    def __str__(self) -> str:
        today = f", and by today's rules {self.system_verdict_today}" * (
            self.system_verdict_today != self.system_verdict
        )
        rows = [
            Row("verdict", f"{self.practical_verdict}; system verdict: {self.system_verdict}{today}"),
            Row("mechanism", "confirmed" if self.mechanism_confirmed else "not confirmed"),
            *(statistics_rows(self.comparison) if self.comparison else ()),
            *warning_rows(self.warnings, self.doubts),
        ]
        header = Header(f"{self.title}: {(self.comparison or no_comparison()).verdict}")
        return terminal.write(Document(self.title, [header, Bullets(rows)]))


def audit(path: str | os.PathLike[str]) -> Audit:
    """Recomputes a saved report from its per-seed values, and names what is wrong or unsupported.

    The verdicts follow from the recomputed test, the mechanism and the doubts that the report itself
    records. What only the audit finds joins `warnings` and `doubts`, and counts in `system_verdict_today`.

    Args:
        path: A run's folder, or a file with a report of version 1 or 2.

    Returns:
        The recomputed comparison, verdicts and warnings. Printing it gives a summary, and `to_dict` the data.
    """
    saved = read_saved(path)
    try:
        return _audit(saved)
    except InputError as error:
        raise InputError(f"{plain(path)}: {error}") from None


def _audit(saved: SavedReport) -> Audit:
    stated = saved.record
    record, mistakes, weaknesses = (stated, [], []) if stated.is_invalid else _examine(saved)
    confirmed = stated.mechanism_holds
    record = record.replace(mechanism_signature=stated.mechanism_signature.replace(confirmed=confirmed))
    mistakes += consistency.of_verdict(saved, record.verdict, confirmed)
    own = [*stated.warnings, *stated.doubts]
    doubts = [
        *stated.doubts,
        *(each for each in doubts_among(weaknesses, record) if each.code not in codes_of(stated.doubts)),
    ]
    warnings = [*mistakes, *own, *(each for each in weaknesses if each.code not in codes_of(own)), *doubts]
    return Audit(
        title=f"Audit of {record.title}",
        comparison=None if record.is_invalid else record.comparison,
        imputed=record.comparison.imputed,
        mechanism_confirmed=confirmed,
        system_verdict=record.verdict.system,
        practical_verdict=record.verdict.practical,
        warnings=tuple(dict.fromkeys(warnings)),
        doubts=tuple(doubts),
        system_verdict_today=record.replace(doubts=doubts).verdict.system,
    )


def _examine(saved: SavedReport) -> tuple[RunRecord, list[ResultWarning], list[ResultWarning]]:
    """The record with its comparisons recomputed, the numbers that were wrong, and its method's faults."""
    metrics, stated = saved.envelope.metrics, saved.record
    stored.require_direction(stated)
    stated = stated.replace(
        baseline=faults.with_parameters(stated.baseline, metrics.baseline),
        idea=faults.with_parameters(stated.idea, metrics.idea),
    )
    comparison, diverged = stored.recompute(stated, stated.baseline, stated.comparison)
    mistakes = [
        *consistency.of_comparison(stated, stated.comparison, comparison, "comparison"),
        *consistency.of_arm(stated.baseline, "baseline"),
        *consistency.of_arm(stated.idea, "idea"),
        *consistency.of_costs(stated),
        *consistency.of_seeds(stated, comparison),
    ]

    def recomputed(arm: Any, key: str) -> Any:
        if not arm.per_seed:
            return arm
        again, _ = stored.recompute(stated, arm, arm.comparison)
        mistakes.extend(consistency.of_comparison(stated, arm.comparison, again, f"{key}.comparison"))
        mistakes.extend(consistency.of_arm(arm, key))
        return arm.replace(comparison=again)

    controls = {role: recomputed(arm, _key_of(role)) for role, arm in stated.control_arms.items()}
    record = with_shares(stated.replace(comparison=comparison).with_controls(controls))
    for role, arm in record.ablations.items():
        mistakes += consistency.of_shares(stated.ablations[role], arm, _key_of(role))
    weaknesses = [
        *diverged,
        *warnings_of(record),
        *faults.of_tuning(record),
        *faults.of_version_1_signature(record),
        *faults.of_evidence(stated, comparison),
    ]
    return record, mistakes, weaknesses


def _key_of(role: str) -> str:
    """Where a report keeps the control in this role."""
    kind, _, name = role.partition("_")
    places = {"component": "components", "switch": "controls.switches", "matched": "matched"}
    return f"{places[kind]}.{name}" if name else role if role == "ablation" else f"controls.{role}"
