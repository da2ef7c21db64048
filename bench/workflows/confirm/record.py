"""`confirmation.json`: a confirmation's shortlist, its seeds, and how far it has come."""

from pathlib import Path

from bench.core.record import Count, Flag, Number, Record, dumps
from bench.core.text import counted, p_text, plain, signed
from bench.core.verdict import FAILED
from bench.core.warning import ResultWarning
from bench.report import files
from bench.report.document.blocks import Bullets, Document, Header, Row, Table
from bench.report.record import RunRecord
from bench.report.summary import on_devices, warning_rows

CONFIRMATION = "confirmation.json"
CONFIRMATION_VERSION = 1
PENDING, CONFIRMED, DOUBTED, UNCONFIRMED = "pending", "confirmed", "doubted", "unconfirmed"  # or FAILED


class Candidate(Record):
    idea: str
    track: str
    place: str  # of its screen's report within the screen, and of its new one within the confirmation
    screen_experiment: str
    screen_delta: Number
    outcome: str = PENDING
    delta_mean: Number = None
    p_value: Number = None
    p_holm: Number = None
    doubts: list[ResultWarning] = []
    error: str | None = None
    attempts: Count = 0
    device: str | None = None

    def is_from(self, run: RunRecord) -> bool:
        """Whether the candidate came from this run, whose fingerprint an upgrade may have changed."""
        result = run.idea.name, run.track, run.comparison.delta_mean
        return (
            self.screen_experiment == run.provenance.experiment
            or (self.idea, self.track, self.screen_delta) == result
        )


class Confirmation(Record):
    confirmation_version: int = CONFIRMATION_VERSION
    screened: Count  # the runs that the shortlist was chosen from
    seeds: list[Count]
    retuned: Flag = False  # whether each new seed tuned itself, in place of keeping the screen's settings
    candidates: list[Candidate]
    warnings: list[ResultWarning]

    @property
    def has_failure(self) -> bool:
        return any(candidate.outcome == FAILED for candidate in self.candidates)

    def with_candidate(self, at: int, candidate: Candidate) -> "Confirmation":
        return self.replace(candidates=[*self.candidates[:at], candidate, *self.candidates[at + 1 :]])

    def save(self, folder: Path) -> None:
        files.write_files(folder, {CONFIRMATION: dumps(self.to_dict())})


def read_confirmation(path: Path) -> Confirmation:
    content = files.read_versioned(path, "confirmation_version", CONFIRMATION_VERSION)
    return Confirmation.parse(content, plain(path))


def describe(record: Confirmation) -> Document:
    candidates, screened = record.candidates, counted(record.screened, "run")
    headline = f"No idea is ahead of its baseline and controls in {screened}, so there is none to confirm."
    if candidates:
        passed = sum(candidate.outcome == CONFIRMED for candidate in candidates)
        headline = (
            f"Confirmed: {passed} of {counted(len(candidates), 'candidate')} from {screened}, "
            f"on {len(record.seeds)} fresh seeds{', each tuned afresh' * record.retuned}"
            f"{on_devices(candidate.device for candidate in candidates)}."
        )
    table, rows = [["run", "outcome", "difference in the screen", "now", "p", "p after Holm"]], []
    for each in candidates:
        name = each.idea if each.place == "." else each.place
        numbers = (
            signed(each.screen_delta),
            signed(each.delta_mean),
            p_text(each.p_value),
            p_text(each.p_holm),
        )
        table.append([name, each.outcome, *numbers])
        rows += warning_rows(
            [], [ResultWarning(doubt.code, f"{name}: {doubt.message}") for doubt in each.doubts]
        )
        rows += [Row("Failed", line, "bad") for line in f"{name}: {each.error}".split("\n") if each.error]
    if candidates and not record.retuned:
        text = "Each arm kept the screen's setting, so luck in choosing it is not corrected. Add --retune."
        rows.append(Row("Tuning", text, "warn"))
    return Document(
        headline, [Header(headline), Table(table), Bullets([*rows, *warning_rows(record.warnings)])]
    )
