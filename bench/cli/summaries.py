"""What the command line prints when its experiments are over, for people or as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bench.cli.main import print_error
from bench.cli.tasks import Task
from bench.core.record import Json, dumps
from bench.core.text import counted, plain
from bench.report.failure import FAILURE, Failure
from bench.report.render import terminal
from bench.report.view import View
from bench.stats import holm
from bench.workflows.suite.family import corrected

if TYPE_CHECKING:
    from bench.workflows.suite.record import SuiteReport


@dataclass(frozen=True)
class Outcome:
    task: Task
    folder: Path
    result: Json | Failure  # a report's content, or what came in its place

    def in_brief(self) -> str:
        if isinstance(self.result, Failure):
            return f"failed ({self.result.reason}). {' '.join(self.result.message.split())}"
        return f"{View(self.result).practical_verdict}, after {self.result['timing']['total_s']:.0f} s"


@dataclass(frozen=True)
class SuiteOutcome:
    report: "SuiteReport"
    folder: Path | None  # None where it could not be saved

    def where(self) -> str:
        return "Not saved." if self.folder is None else f"Saved in {plain(self.folder)}."


def show_report(content: Json, folder: Path, as_json: bool) -> None:
    if as_json:
        print(dumps(content), end="")
        return
    terminal.show(View(content))
    print(f"\nSaved in {plain(folder)}, after {content['timing']['total_s']:.0f} s.\n")


def show_failure(failure: Failure, as_json: bool) -> None:
    print_error(f"{failure.idea} failed on {failure.track}. {failure.message}")
    if as_json:
        print(dumps(failure.to_dict()), end="")


def show_suite(suite: SuiteOutcome, as_json: bool) -> None:
    from bench.workflows.suite.record import show

    if as_json:
        print(dumps(suite.report.to_dict()), end="")
        return
    show(suite.report)
    print(f"\n{suite.where()}\n")


def show_sweep(
    outcomes: Sequence[Outcome], suites: Sequence[SuiteOutcome], root: Path, as_json: bool
) -> None:
    from bench.workflows.board.terminal import show_board
    from bench.workflows.suite.words import SuiteView, headline

    if as_json:
        print(dumps(_sweep_content(outcomes, suites)), end="")
        return
    failed = [outcome for outcome in outcomes if isinstance(outcome.result, Failure)]
    # The board shows what is on disk, where these have no record.
    unrecorded = [outcome for outcome in failed if not (outcome.folder / FAILURE).is_file()]
    if len(unrecorded) < len(outcomes):
        show_board(root)
    for outcome in unrecorded:
        print(plain(f"{outcome.task.place.as_posix()}: {outcome.in_brief()}"))
    if suites:
        print("\nAcross tracks, without a correction for the number of suites:")
    for suite in suites:
        print(plain(f"  {headline(SuiteView(suite.report.to_dict()))} {suite.where()}"))
    reports = counted(len(outcomes) - len(failed), "report")
    print(f"\n{reports} and {counted(len(failed), 'failure')}, in {plain(root)}.\n")


def _sweep_content(outcomes: Sequence[Outcome], suites: Sequence[SuiteOutcome]) -> Json:
    views = [None if isinstance(each.result, Failure) else View(each.result) for each in outcomes]
    most_seeds = max((view.comparison["n_pairs"] for view in views if view), default=0)
    notices = holm.notices(len(views), most_seeds) if most_seeds else []
    runs = [
        {
            "out": str(each.folder),
            "report": None if isinstance(each.result, Failure) else each.result,
            "p_holm": verdict.p_holm,
            "error": each.result.message if isinstance(each.result, Failure) else None,
        }
        for each, verdict in zip(outcomes, corrected(views), strict=True)
    ]
    return {
        "runs": runs,
        "suites": [
            {"out": each.folder and str(each.folder), "report": each.report.to_dict()} for each in suites
        ],
        "warnings": [notice.to_dict() for notice in notices],
    }
