"""Saved runs and failures in one form, without duplicates."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.record import LARGEST_SCORE, canonical
from bench.core.text import plain
from bench.core.verdict import direction
from bench.report.failure import Failure
from bench.report.provenance import Config
from bench.report.record import UNNAMED, RunRecord
from bench.report.warnings import warnings_of
from bench.stats.gain import gains
from bench.workflows.audit import faults, stored
from bench.workflows.correction import gains_of
from bench.workflows.saved_runs import (
    Collection,
    SavedFailure,
    SavedRun,
    Unreadable,
    conditions_of,
    idea_file,
    idea_of,
    place_of,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Entry:
    """One result on the board, which has either a `run` or a `failure`."""

    path: Path  # of its file
    idea: str
    track: str
    config: Config
    confirms: bool  # whether it is part of a confirmation
    run: RunRecord | None = None
    gain: float | None = None
    failure: Failure | None = None

    @property
    def is_version_1(self) -> bool:
        return self.run is not None and self.run.is_version_1

    @property
    def n_seeds(self) -> int:
        """The number of seeds that were scored."""
        return len(self.run.idea.per_seed or self.run.comparison.diffs) if self.run else 0

    @property
    def place(self) -> Path:
        return place_of(self.path)

    @property
    def file(self) -> str | None:
        return idea_file(self.config)


def entries_of(found: Collection) -> tuple[list[Entry], list[Unreadable]]:
    """The entries, and the unreadable files. A copy or an exact repeat of a result is no further entry."""
    unreadable, alike = list(found.unreadable), dict[str, list[Entry]]()
    saved: list[SavedRun | SavedFailure] = [*found.runs, *found.failures]
    for each in saved:
        try:
            entry = _from_run(each) if isinstance(each, SavedRun) else _from_failure(each)
            alike.setdefault(canonical([entry.track, entry.confirms, *_result(entry)]), []).append(entry)
        except (InputError, RecursionError) as error:
            unreadable.append(Unreadable(each.path, f"{plain(each.path)}: {error}"))
    return [max(copies, key=_thoroughness) for copies in alike.values()], unreadable


def _from_run(saved: SavedRun) -> Entry:
    run = _checked(saved.record)
    # A version 1 report does not record the idea's name.
    stand_in = place_of(saved.path.absolute()).name.removesuffix(saved.path.suffix)
    return Entry(
        path=saved.path,
        idea=stand_in if run.idea.name == UNNAMED["idea"] else run.idea.name,
        track=run.track,
        config=run.provenance.config,
        confirms=saved.study == "confirmation" or bool(run.provenance.frozen),
        run=run,
        gain=_gain(run),
    )


def _from_failure(saved: SavedFailure) -> Entry:
    failure = saved.failure
    return Entry(
        path=saved.path,
        idea=failure.idea,
        track=failure.track,
        config=failure.asked,
        confirms=saved.study == "confirmation",
        failure=failure,
    )


def _checked(run: RunRecord) -> RunRecord:
    """The run, validated. A version 1 report gains an exact p-value, an interval and warnings."""
    stored.require_direction(run)
    if any(abs(score) > LARGEST_SCORE for score in (*run.baseline.per_seed, *run.idea.per_seed)):
        raise InputError(f"Scores must be below {LARGEST_SCORE:g} in size.")
    run = run.replace(metric_direction=direction(run.higher_is_better))
    if not run.is_version_1 or run.is_invalid:
        return run
    comparison, diverged = stored.recompute(run, run.baseline, run.comparison)
    run = run.replace(comparison=comparison)
    return run.replace(warnings=[*diverged, *faults.of_tuning(run), *warnings_of(run)])


def _gain(run: RunRecord) -> float | None:
    if run.is_invalid:
        return None
    if by_seed := gains_of(run).per_seed.tolist():
        return statistics.fmean(by_seed)
    baseline, idea = run.baseline.mean, run.idea.mean
    if baseline is None or idea is None or abs(baseline) + abs(idea) >= LARGEST_SCORE:
        return None
    return float(gains([baseline], [idea], run.higher_is_better)[0])


def _result(entry: Entry) -> list[object]:
    """What identifies a result. It omits `entry.idea`, which a nameless report takes from its path."""
    if run := entry.run:
        scores = run.seeds, run.comparison.diffs, run.baseline.per_seed, run.idea.per_seed
        return [conditions_of(run), idea_of(run), scores]
    failure = entry.failure
    return [entry.idea, failure.reason, failure.message, {**failure.config, "out": None}] if failure else []


def _thoroughness(entry: Entry) -> tuple[int, int]:
    """Ranks equal results. The one with the most controls says best what is in doubt."""
    return (len(entry.run.control_arms), len(entry.run.doubts)) if entry.run else (0, 0)
