"""Recomputes a saved report from its per-seed values, and names what is wrong or unsupported."""

import os
from dataclasses import dataclass
from typing import Any

from bench.core.errors import InputError
from bench.core.record import json_safe
from bench.core.text import plain
from bench.core.verdict import judge
from bench.core.warning import ResultWarning, codes_of
from bench.report.document import terminal
from bench.report.document.blocks import Bullets, Document, Header, Row
from bench.report.reading import SavedReport, read_saved
from bench.report.summary import warning_rows
from bench.stats import paired
from bench.stats.comparison import Comparison, no_comparison
from bench.workflows.audit import consistency, faults, stored
from bench.workflows.compare.description import statistics_rows


@dataclass(frozen=True)
class Audit:
    """Comes from `bench.audit`. Printing it gives the summary."""

    title: str
    comparison: Comparison | None  # None for an invalid run, which has no scores
    imputed: bool
    mechanism_confirmed: bool
    system_verdict: str
    practical_verdict: str
    warnings: tuple[ResultWarning, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "comparison": (self.comparison or no_comparison()).to_dict(),
            "mechanism_confirmed": self.mechanism_confirmed,
            "system_verdict": self.system_verdict,
            "practical_verdict": self.practical_verdict,
            "warnings": json_safe(self.warnings),
        }

    def __str__(self) -> str:
        rows = [
            Row("verdict", f"{self.practical_verdict}; system verdict: {self.system_verdict}"),
            Row("mechanism", "confirmed" if self.mechanism_confirmed else "not confirmed"),
            *(statistics_rows(self.comparison) if self.comparison else ()),
            *warning_rows(self.warnings),
        ]
        header = Header(f"{self.title}: {(self.comparison or no_comparison()).verdict}")
        return terminal.write(Document(self.title, [header, Bullets(rows)]))


def audit(path: str | os.PathLike[str]) -> Audit:
    """Audits a run's folder, or a report of version 1 or 2 in a file.

    The verdicts follow from the recomputed test, the mechanism and the doubts that the report itself
    records. Faults that only the audit finds are warnings: they do not change a verdict.
    """
    saved = read_saved(path)
    try:
        return _audit(saved)
    except InputError as error:
        raise InputError(f"{plain(path)}: {error}") from None


def _audit(saved: SavedReport) -> Audit:
    record = saved.record
    comparison, mistakes, weaknesses = (no_comparison(), [], []) if record.is_invalid else _examine(saved)
    confirmed = stored.mechanism_confirmed(record)
    verdict = judge(
        comparison.verdict,
        mechanism_confirmed=confirmed,
        doubted=bool(record.doubts) and record.protocol.name != "v1",
        equivalent=bool(comparison.equivalent),
    )
    mistakes += consistency.of_verdict(saved, verdict, confirmed)
    own = [*record.warnings, *record.doubts]
    warnings = [*mistakes, *own, *(each for each in weaknesses if each.code not in codes_of(own))]
    return Audit(
        title=f"Audit of {record.title}",
        comparison=None if record.is_invalid else comparison,
        imputed=comparison.imputed,
        mechanism_confirmed=confirmed,
        system_verdict=verdict.system,
        practical_verdict=verdict.practical,
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _examine(saved: SavedReport) -> tuple[Comparison, list[ResultWarning], list[ResultWarning]]:
    """The recomputed comparison, the figures that the report has wrong, and the faults of its method."""
    record = saved.record
    stored.require_direction(record)
    comparison, diverged = stored.recompute(record, record.baseline, record.comparison)
    mistakes = [
        *consistency.of_comparison(record, record.comparison, comparison, "comparison"),
        *consistency.of_arm(record.baseline, "baseline"),
        *consistency.of_arm(record.idea, "idea"),
        *consistency.of_seeds(record, comparison),
    ]
    controls = {}
    for role, arm in record.controls.items():
        if arm.per_seed:
            controls[role], _ = stored.recompute(record, arm, arm.comparison)
            key = role.replace("_", ".")
            mistakes += consistency.of_comparison(record, arm.comparison, controls[role], f"{key}.comparison")
            mistakes += consistency.of_arm(arm, key)
    weaknesses = [
        *diverged,
        *faults.of_tuning(record),
        *faults.of_cost(saved, comparison, controls),
        *faults.of_signatures(record),
        *paired.warnings(comparison),
        *faults.of_evidence(record, comparison),
    ]
    return comparison, mistakes, weaknesses
