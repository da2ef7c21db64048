"""Recomputes a saved report from its per-seed values, and names what is wrong or unsupported."""

import os
from dataclasses import dataclass, fields
from typing import Any

from bench.core.errors import InputError
from bench.core.record import Json
from bench.core.text import plain
from bench.core.verdict import INVALID, judge
from bench.core.warning import ResultWarning
from bench.report.fields import list_at, object_at, objects_at, scores_at
from bench.report.reading import SavedReport, read_saved
from bench.stats import paired
from bench.stats.paired import Comparison
from bench.workflows.audit import consistency, faults, stored
from bench.workflows.compare import wording


@dataclass(frozen=True)
class Audit:
    title: str
    comparison: Comparison | None  # None for an invalid run, which has no scores
    imputed: bool
    mechanism_confirmed: bool
    system_verdict: str
    practical_verdict: str
    warnings: tuple[ResultWarning, ...]

    def to_dict(self) -> dict[str, Any]:
        unscored: Json = dict.fromkeys(field.name for field in fields(Comparison))
        unscored |= {
            "verdict": INVALID,
            "system_worked": False,
            "per_seed_diffs": [],
            "idea_wins": 0,
            "n_pairs": 0,
        }
        comparison = self.comparison.to_dict() if self.comparison else unscored
        return {
            "comparison": comparison | {"imputed": self.imputed},
            "mechanism_confirmed": self.mechanism_confirmed,
            "system_verdict": self.system_verdict,
            "practical_verdict": self.practical_verdict,
            "warnings": [notice.to_dict() for notice in self.warnings],
        }

    def __str__(self) -> str:
        lines = [
            f"{plain(self.title)}: {self.comparison.verdict if self.comparison else INVALID}",
            wording.labelled("verdict", f"{self.practical_verdict}; system verdict: {self.system_verdict}"),
            wording.labelled("mechanism", "confirmed" if self.mechanism_confirmed else "not confirmed"),
            *(wording.statistics_lines(self.comparison) if self.comparison else ()),
        ]
        return "\n".join([*lines, *wording.warning_lines(self.warnings)])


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
    report = saved.report
    invalid = report["comparison"].get("verdict") == INVALID
    comparison, mistakes, weaknesses = (None, [], []) if invalid else _examine(saved)
    confirmed = stored.mechanism_confirmed(report)
    verdict = judge(
        comparison.verdict if comparison else INVALID,
        mechanism_confirmed=confirmed,
        doubted=bool(list_at(report, "doubts")) and object_at(report, "protocol").get("name") != "v1",
        equivalent=bool(comparison and comparison.equivalent),
    )
    mistakes += consistency.verdict_notices(saved, verdict, confirmed)
    own = _own_notices(report)
    already_said = {notice.code for notice in own}
    warnings = [*mistakes, *own, *(notice for notice in weaknesses if notice.code not in already_said)]
    return Audit(
        title=_title(report),
        comparison=comparison,
        imputed=any(notice.code == "diverged" for notice in weaknesses),
        mechanism_confirmed=confirmed,
        system_verdict=verdict.system,
        practical_verdict=verdict.practical,
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _examine(saved: SavedReport) -> tuple[Comparison, list[ResultWarning], list[ResultWarning]]:
    """The recomputed comparison, the figures that the report has wrong, and the faults of its method."""
    report = saved.report
    higher = stored.higher_is_better(report)
    comparison, diverged = stored.recompute(report["baseline"], report["idea"], report["comparison"], higher)
    mistakes = [
        *consistency.comparison_notices(report, report["comparison"], comparison, "comparison"),
        *consistency.arm_notices(report["baseline"], "baseline"),
        *consistency.arm_notices(report["idea"], "idea"),
        *consistency.seed_notices(report, comparison),
    ]
    resized = object_at(report, "matched")
    rivals = {f"matched.{measure}": object_at(resized, measure) for measure in resized}
    matched = {}
    for path, arm in (rivals | {"ablation": object_at(report, "ablation")}).items():
        if scores_at(arm):
            stated = object_at(arm, "comparison")
            against, _ = stored.recompute(arm, report["idea"], stated, higher)
            mistakes += consistency.comparison_notices(report, stated, against, f"{path}.comparison")
            mistakes += consistency.arm_notices(arm, path)
            matched[path.removeprefix("matched.")] = against
    weaknesses = [
        *diverged,
        *faults.tuning_notices(report, higher),
        *faults.cost_notices(saved, comparison, matched),
        *faults.signature_notices(report),
        *paired.notices(comparison),
        *faults.evidence_notices(report, comparison, higher),
    ]
    return comparison, mistakes, weaknesses


def _own_notices(report: Json) -> list[ResultWarning]:
    entries = [*objects_at(report, "warnings"), *objects_at(report, "doubts")]
    return [ResultWarning(str(entry.get("code")), str(entry.get("message"))) for entry in entries]


def _title(report: Json) -> str:
    idea, baseline = (report[role].get("name") or f"the {role}" for role in ("idea", "baseline"))
    track = f" on {report['track']}" if report.get("track") else ""
    return f"Audit of {idea} against {baseline}{track}"
