"""`suite_report.json` as a typed record. docs/reports.md lists each key."""

from typing import Annotated

from pydantic import Field

from bench.core.record import Count, Flag, Interval, Number, Record, Score
from bench.core.warning import ResultWarning

SUITE_VERSION = 1


class Gain(Record):
    """The mean of one gain for each seed, with its sign-flip test."""

    gain: Number = None
    ci95: Interval | None = None
    p_value: Number = None
    p_exact: Flag | None = None  # None where p counts the luck of test examples too
    verdict: str | None = None


class Aggregate(Gain):
    per_seed: list[Score] = []
    seeds: list[Count] = []
    tracks: list[str] = []


class Cause(Record):
    reason: str
    message: str


class TrackResult(Record):
    """A track's verdict after Holm's correction, and the main facts of its own report."""

    LENIENT = ("track", "metric")

    practical_verdict: str
    system_verdict: str
    p_holm: Number = None
    gain: Number = None
    gain_ci95: Interval | None = None
    per_seed_gains: list[Score] = []
    track: str | None = None
    baseline: str | None = None
    metric: str | None = None
    metric_direction: str | None = None
    n_seeds: Count | None = None
    baseline_mean: Number = None
    idea_mean: Number = None
    delta_mean: Number = None
    ci95: Interval | None = None
    alpha: Number = None
    p_value: Number = None
    verdict_alone: str | None = None
    method: list[str] | None = None
    experiment: str | None = None
    device: str | None = None
    doubts: list[ResultWarning] = []
    failure: Cause | None = None


class SuiteWarning(Record):
    code: str
    message: str
    tracks: list[str] = []  # those that raised it; none for the suite's own


class SuiteRecord(Record):
    suite_version: int = SUITE_VERSION
    suite: str
    idea: str
    practical_verdict: str
    aggregate: Aggregate
    tracks: Annotated[dict[str, TrackResult], Field(min_length=1)]  # by the name of each one's folder
    warnings: list[SuiteWarning] = []
    doubts: list[SuiteWarning] = []
    command: str | None = None

    def tracks_that(self, verdict: str) -> list[str]:
        return [track for track, result in self.tracks.items() if result.practical_verdict == verdict]
