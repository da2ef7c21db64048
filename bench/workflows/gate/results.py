"""What the gate returns: the answer to a try, the log of a search, and its closing report."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.record import Json, Number, Record, json_safe
from bench.core.text import counted, plain
from bench.report import files
from bench.report.description import describe as describe_report
from bench.report.document import html, terminal
from bench.report.document.blocks import Bullets, Document
from bench.report.report import Report, record_of
from bench.workflows.gate import description
from bench.workflows.gate.ledger import Closing, Ledger, Try

_MOST_FILES = 10
_IN_BRIEF = ("number", "note", "date", "commit", "reason", "code", "runs", "margin", "bar", "evidence")


class Answer(Record):
    """The gate's answer to one try."""

    decision: str  # keep, discard or crash
    reason: str
    code: str  # the reason in one word, for a program to read
    runs: int  # that this call took, so 0 for a stored answer
    change: Number  # the candidate's mean score minus the incumbent's. A keep's is optimistic.
    metric: str
    seconds: Number  # that one of its runs takes, or for a JAX idea one round
    number: int  # of the try
    files: list[str] = []  # in which it differs from the incumbent
    stored: bool = False
    notes: list[str] = []
    output: str = ""  # the last lines that a failed run printed

    @classmethod
    def of(cls, ledger: Ledger, attempt: Try, is_stored: bool) -> "Answer":
        times = [run.seconds for run in attempt.last_stage.candidate]
        return cls(
            decision=str(attempt.decision),
            reason=attempt.reason,
            code=attempt.code,
            runs=attempt.runs,
            change=attempt.last_stage.change,
            metric=ledger.metric,
            seconds=statistics.median_low(times) if times else None,
            number=attempt.number,
            files=list(attempt.changes)[:_MOST_FILES],
            stored=is_stored,
            notes=list(description.notes_on(ledger, attempt, is_stored)),
            output=attempt.output,
        )

    def __str__(self) -> str:
        cost = "from the ledger" if self.stored else counted(self.runs, "run")
        headline = f"Try {self.number}, {cost}: {description.change_text(self.metric, self.change)}."
        return terminal.write(
            description.of_answer(self.decision, headline, self.reason, self.notes, self.output)
        )


@dataclass(frozen=True, repr=False)
class Log:
    """A search so far. It prints as a table, and shows as a page in a notebook."""

    ledger: Ledger

    @property
    def gain(self) -> float:
        """The sum of the keeps' gains, in the metric's units. It is biased upwards, unlike `close`."""
        return sum(self.ledger.gain(each.last_stage.change or 0) for each in self.ledger.keeps)

    def entry(self, number: int) -> Try:
        if not 1 <= number <= len(self.ledger.tries):
            raise InputError(
                f"There is no try {number}. The ledger has {len(self.ledger.tries)}, numbered from 1."
            )
        return self.ledger.tries[number - 1]

    def to_dict(self, number: int | None = None) -> Json:
        """The whole search in brief, or one try with its patch and scores."""
        if number is not None:
            return _entry(self.entry(number), (*_IN_BRIEF, "patch", "screen", "test", "output"))
        ledger, closing = self.ledger, description.closing_of(self.ledger)
        return {
            "metric": ledger.metric,
            "higher_is_better": ledger.higher_is_better,
            "alpha": ledger.rules.alpha,
            "setting": ledger.incumbent.setting,
            "runs": ledger.runs,
            "tests": ledger.tests,
            "keeps": len(ledger.keeps),
            "gain": self.gain,
            "tries": [_entry(each, _IN_BRIEF) for each in ledger.tries],
            "closing": closing
            and closing.to_dict() | {"doubts": list(description.doubts_of(ledger, closing))},
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the search as an HTML page. It overwrites only an earlier page of a gate."""
        if (path := user_path(path)).suffix.lower() != ".html":
            raise InputError(f"{plain(path)} must end in .html. For the numbers, use --json.")
        if os.path.lexists(path) and not files.opens_with(
            path, f"<title>{description.TITLE}</title>", lines=2
        ):
            raise InputError(
                f"{plain(path)} exists, and is not a gate's page. Choose another name, or delete it."
            )
        files.write_files(path.parent, {path.name: html.write(description.of_search(self.ledger))})

    def __repr__(self) -> str:
        return terminal.write(description.of_search(self.ledger))

    def _repr_html_(self) -> str:
        return html.fragment(description.of_search(self.ledger))


@dataclass(frozen=True, repr=False)
class Closed:
    """A search with the ordinary report of its last incumbent against its first."""

    report: Report
    closing: Closing
    log: Log

    def to_dict(self) -> Json:
        return self.report.to_dict() | {"gate": self.log.to_dict()}

    def document(self) -> Document:
        own = describe_report(record_of(self.report))
        return Document(own.title, [*own.blocks, Bullets(list(description.closing_rows(self.log.ledger)))])

    def __repr__(self) -> str:
        return terminal.write(self.document())


def _entry(attempt: Try, keys: Sequence[str]) -> Json:
    outcome = {"decision": attempt.decision or description.UNFINISHED, "change": attempt.last_stage.change}
    return outcome | {key: json_safe(getattr(attempt, key)) for key in keys}
