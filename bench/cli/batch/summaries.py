"""What a batch prints when its experiments are over, for people or as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.cli.output import show
from bench.cli.streams import print_error
from bench.cli.tasks import Task
from bench.core.record import Json, dumps, json_safe
from bench.core.text import counted
from bench.report.document.blocks import Bullets, Document, Header, Row, Section
from bench.report.failure import FAILURE, Failure
from bench.report.record import RunRecord
from bench.report.report import Report, record_of
from bench.stats import family
from bench.workflows.board import description as board
from bench.workflows.board.layout import board_of
from bench.workflows.correction import corrected
from bench.workflows.suite.description import describe, headline
from bench.workflows.suite.record import SuiteRecord


@dataclass(frozen=True)
class Outcome:
    task: Task
    folder: Path
    result: Report | Failure

    @property
    def record(self) -> RunRecord | Failure:
        return record_of(self.result) if isinstance(self.result, Report) else self.result

    @property
    def has_failed(self) -> bool:
        return isinstance(self.result, Failure) and not self.result.is_dropped

    def in_brief(self) -> str:
        if isinstance(record := self.record, Failure):
            return f"{record.outcome}. {' '.join(record.message.split())}"
        return f"{record.verdict.practical}, after {record.timing.total_s:.0f} s"


@dataclass(frozen=True)
class SuiteOutcome:
    record: SuiteRecord
    folder: Path | None  # None where it could not be saved
    is_displaced: bool = False  # whether `out` refused it

    def where(self) -> str:
        return "Not saved." if self.folder is None else f"Saved in {self.folder}."


def show_failure(failure: Failure, as_json: bool) -> None:
    if failure.is_dropped:
        show(
            Document("", [Header(f"{failure.idea} was dropped.", failure.message)]),
            failure.to_dict(),
            as_json,
        )
        return
    print_error(f"{failure.idea} failed on {failure.track}. {failure.message}")
    if as_json:
        print(dumps(failure.to_dict()), end="")


def show_suite(suite: SuiteOutcome, as_json: bool) -> None:
    show(describe(suite.record), suite.record.to_dict(), as_json, suite.where())


def show_sweep(
    outcomes: Sequence[Outcome], suites: Sequence[SuiteOutcome], root: Path, as_json: bool
) -> None:
    failed = [outcome for outcome in outcomes if isinstance(outcome.result, Failure)]
    # The board shows what is on disk, where these have no record.
    unrecorded = [outcome for outcome in failed if not (outcome.folder / FAILURE).is_file()]
    across = [f"{headline(suite.record)} {suite.where()}" for suite in suites]
    blocks = [
        *(board.describe(board_of(root), board.TOP).blocks if len(unrecorded) < len(outcomes) else ()),
        Bullets(
            [Row("Failed", f"{each.task.place.as_posix()}: {each.in_brief()}", "bad") for each in unrecorded]
        ),
        Section("Across tracks, without a correction for the number of suites", [Bullets(across)]),
    ]
    faults = sum(outcome.has_failed for outcome in outcomes)
    dropped = f", {len(failed) - faults} dropped" * (len(failed) > faults)
    reports = counted(len(outcomes) - len(failed), "report")
    closing = f"{reports}{dropped} and {counted(faults, 'failure')}, in {root}."
    show(Document("", blocks), _sweep_content(outcomes, suites), as_json, closing)


def _sweep_content(outcomes: Sequence[Outcome], suites: Sequence[SuiteOutcome]) -> Json:
    runs = [each.record if isinstance(each.record, RunRecord) else None for each in outcomes]
    most_seeds = max((len(run.comparison.diffs) for run in runs if run), default=0)
    return {
        "runs": [
            {
                "out": str(each.folder),
                "report": each.result.to_dict() if isinstance(each.result, Report) else None,
                "p_holm": verdict.p_holm,
                "error": each.result.message if isinstance(each.result, Failure) else None,
                "dropped": isinstance(each.result, Failure) and each.result.is_dropped,
            }
            for each, verdict in zip(outcomes, corrected(runs), strict=True)
        ],
        "suites": [
            {"out": each.folder and str(each.folder), "report": each.record.to_dict()} for each in suites
        ],
        "warnings": json_safe(family.warnings(len(runs), most_seeds) if most_seeds else []),
    }
