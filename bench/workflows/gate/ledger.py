"""`ledger.json`: a search's settings, its incumbents, and every try with its runs."""

import math
import statistics
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from bench.core.record import Count, Flag, Interval, Json, Number, Record, Score

GATE_VERSION = 1
KEEP: Literal["keep"] = "keep"
DISCARD: Literal["discard"] = "discard"
CRASH: Literal["crash"] = "crash"


class File(Record):
    digest: Annotated[
        str, Field(pattern="^[0-9a-f]{64}$")
    ]  # the SHA-256 of its content, and its object's name
    mode: Count


Version: TypeAlias = dict[str, File]  # a program's editable files, by their paths from the root
Changes: TypeAlias = dict[str, File | None]  # None deletes a file


class Scored(Record):
    """One run of one arm."""

    seed: Count
    score: Score  # NaN where it diverged or failed
    seconds: float = 0.0
    failure: str = ""  # why it did not run to its end
    output: str = ""  # the end of what it printed, if it has no score


class Stage(Record):
    """The screen or the test of a try."""

    seeds: list[Count] = []  # in the order in which they count, drawn before any run
    incumbent: list[Scored] = []
    candidate: list[Scored] = []

    def scores(self) -> list[tuple[float, float]]:
        """The incumbent's and the candidate's score, on each seed that both have run."""
        theirs, ours = ({run.seed: run.score for run in runs} for runs in (self.incumbent, self.candidate))
        return [(theirs[seed], ours[seed]) for seed in self.seeds if seed in theirs and seed in ours]

    @property
    def change(self) -> float | None:
        """The mean of the candidate's score minus the incumbent's, where both have one."""
        diffs = [ours - theirs for theirs, ours in self.scores() if math.isfinite(ours - theirs)]
        return float(f"{statistics.fmean(diffs):.6g}") if diffs else None


class Incumbent(Record):
    """A program to beat. After a change of its inputs, the same program gets a new entry with new runs."""

    made_by: Count  # the number of its try; 0 for the first
    setting: Json  # its learning rate, and any values of a grid
    runs: list[Scored]
    protected: dict[str, str]  # the digest of each protected file
    remeasured: str = ""  # the change of inputs that this entry is for


class Try(Record):
    number: Count
    date: str
    note: str
    against: Count  # the incumbent's place in the ledger's list
    edit: str  # a digest of all that was asked, by which a resubmission is recognised
    changes: Changes
    patch: str
    margin: float = 0.0
    lr: Number = None  # in place of the incumbent's
    timeout: float = 0.0  # in seconds, for each run
    commit: str = ""  # in a replay
    inputs: dict[str, str] = {}  # fingerprints of shared files, and of what only the candidate read
    runs: Count = 0
    screen: Stage = Stage()
    test: Stage | None = None
    bar: Number = None
    evidence: Number = None
    decision: Literal["keep", "discard", "crash"] | None = None  # None while it is unfinished
    code: str = ""
    reason: str = ""
    output: str = ""

    @property
    def last_stage(self) -> Stage:
        return self.test or self.screen


class Closing(Record):
    """The experiment of the last incumbent against the first. Its seeds are stored before any run."""

    incumbent: Count
    first_seed: Count
    date: str
    metric: str = ""
    verdict: str = ""  # empty while it is unfinished
    doubts: list[str] = []
    seeds: Count = 0
    change: Number = None
    interval: Interval | None = None
    level: str = ""  # of the interval
    untuned_change: Number = None  # at the rates of the search, where the report's arms were tuned
    surviving: Number = None  # the share of that gain which is left with both ends tuned, if it was a gain


class Rules(Record):
    """What `init` fixes for a whole search."""

    kind: Literal["program", "idea"]
    options: Json  # the arguments of `bench.run_external`, or of `bench.run`
    launcher: list[str] = []
    out: str | None = None
    folder: str  # in which it runs, from the root
    alpha: Annotated[float, Field(gt=0, lt=0.5)]
    protect: list[str]
    editable: list[str]


class Ledger(Record):
    gate_version: int = GATE_VERSION
    date: str
    rules: Rules
    metric: str  # by which tries are decided
    higher_is_better: Flag
    first: Version
    inputs: dict[str, str]  # fingerprints of all that the incumbents' runs have read
    own_runs: Count  # that belong to no try: those of `init`, and those after a change of inputs
    incumbents: Annotated[list[Incumbent], Field(min_length=1)]
    tries: list[Try] = []
    closings: list[Closing] = []

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        places = [*(each.against for each in self.tries), *(each.incumbent for each in self.closings)]
        if (
            [each.number for each in self.tries] != list(range(1, len(self.tries) + 1))
            or max(places, default=0) >= len(self.incumbents)
            or max(each.made_by for each in self.incumbents) > len(self.tries)
        ):
            raise ValueError(
                "must number its tries from 1, and refer only to tries and incumbents that it has"
            )
        return self

    @property
    def incumbent(self) -> Incumbent:
        return self.incumbents[-1]

    @property
    def place(self) -> int:
        """The present incumbent's place in the list."""
        return len(self.incumbents) - 1

    @property
    def version(self) -> Version:
        """The present incumbent's files."""
        files: Changes = dict(self.first)
        for number in dict.fromkeys(each.made_by for each in self.incumbents if each.made_by):
            files |= self.tries[number - 1].changes
        return {name: file for name, file in files.items() if file}

    @property
    def stored_runs(self) -> list[Scored]:
        """The present incumbent's runs that have a score, one for each seed."""
        stages = [stage for each in self.tries if each.against == self.place for stage in _stages(each)]
        runs = [*self.incumbent.runs, *(run for stage in stages for run in stage.incumbent)]
        return list({run.seed: run for run in runs if math.isfinite(run.score)}.values())

    @property
    def used_seeds(self) -> set[int]:
        drawn = {seed for each in self.tries for stage in _stages(each) for seed in stage.seeds}
        return drawn | {run.seed for each in self.incumbents for run in each.runs}

    @property
    def tests(self) -> int:
        """How many tests have begun, finished or not."""
        return sum(each.test is not None for each in self.tries)

    @property
    def keeps(self) -> list[Try]:
        return [each for each in self.tries if each.decision == KEEP]

    @property
    def runs(self) -> int:
        return self.own_runs + sum(each.runs for each in self.tries)

    def gain(self, change: float) -> float:
        """A change of the score, signed so that more is better."""
        return change if self.higher_is_better else -change

    def with_try(self, attempt: Try) -> "Ledger":
        return self.replace(tries=[*self.tries[: attempt.number - 1], attempt, *self.tries[attempt.number :]])


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _stages(attempt: Try) -> list[Stage]:
    return [attempt.screen, *filter(None, [attempt.test])]
