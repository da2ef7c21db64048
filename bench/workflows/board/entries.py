"""Saved runs and failures in one form, each once."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from bench.core.catalog import is_file_name
from bench.core.errors import InputError
from bench.core.record import Json, json_safe
from bench.core.text import plain
from bench.core.verdict import INVALID
from bench.report.failure import FAILURE, Failure
from bench.report.fields import number_at, object_at, scores_at
from bench.report.files import ENVELOPE, REPORT
from bench.report.view import View
from bench.stats.gain import gains
from bench.workflows.audit import faults, stored
from bench.workflows.board.collect import Collection, Failed, Run, Unreadable
from bench.workflows.board.grouping import canonical, conditions_of
from bench.workflows.suite.family import gains_of

LARGEST_SCORE = 1e300  # leaves room for sums


@dataclass(frozen=True, kw_only=True, eq=False)
class Entry:
    """It has either a `view` or a `failure`."""

    path: Path  # of its file
    idea: str
    track: str
    config: Json
    confirms: bool  # whether it is part of a confirmation
    view: View | None = None
    conditions: Json | None = None
    gain: float | None = None
    failure: Failure | None = None

    @property
    def is_version_1(self) -> bool:
        return self.view is not None and self.view.content["bench_version"] == 1

    @property
    def n_seeds(self) -> int:
        """Those that were scored."""
        if self.view is None:
            return 0
        return len(scores_at(self.view.idea) or scores_at(self.view.comparison, "per_seed_diffs"))

    @property
    def place(self) -> Path:
        """A run's folder, or a report that lies loose."""
        return _place(self.path)

    @property
    def file(self) -> str | None:
        """The idea's file, without its folder, which may have moved."""
        name = str(object_at(self.config, "idea").get("name"))
        return PureWindowsPath(name).name if is_file_name(name) else None


def entries_of(found: Collection) -> tuple[list[Entry], list[Unreadable]]:
    """A result that was copied, or repeated to the last digit, is one test, and so one entry."""
    unreadable, alike = list(found.unreadable), dict[str, list[Entry]]()
    saved: list[Run | Failed] = [*found.runs, *found.failures]
    for each in saved:
        try:
            entry = _from_run(each) if isinstance(each, Run) else _from_failure(each)
            alike.setdefault(canonical(list(_identity(entry))), []).append(entry)
        except (InputError, RecursionError) as error:
            unreadable.append(Unreadable(each.path, f"{plain(each.path)}: {error}"))
    return [max(copies, key=_thoroughness) for copies in alike.values()], unreadable


def _from_run(run: Run) -> Entry:
    view = View(_checked(run.content))
    # The earlier bench did not record the idea's name.
    stand_in = _place(run.path.absolute()).name.removesuffix(run.path.suffix)
    return Entry(
        path=run.path,
        idea=str(run.content["idea"].get("name") or stand_in),
        track=str(run.content.get("track") or "unnamed"),
        config=object_at(view.provenance, "config"),
        confirms=run.study == "confirmation" or bool(view.provenance.get("frozen")),
        view=view,
        conditions=conditions_of(view),
        gain=_gain(view),
    )


def _from_failure(failed: Failed) -> Entry:
    record = failed.failure
    return Entry(
        path=failed.path,
        idea=record.idea,
        track=record.track,
        config=json_safe(record.config),
        confirms=failed.study == "confirmation",
        failure=record,
    )


def _checked(content: Json) -> Json:
    """Version 1 has sampled p-values, no intervals and no warnings, so those are worked out here."""
    higher = stored.higher_is_better(content)
    for arm in (content["baseline"], content["idea"]):
        if any(abs(score) > LARGEST_SCORE for score in scores_at(arm)):
            raise InputError(f"Scores must be below {LARGEST_SCORE:g} in size.")
    content = {**content, "metric_direction": f"{'higher' if higher else 'lower'} is better"}
    if content["bench_version"] > 1 or content["comparison"].get("verdict") == INVALID:
        return content
    comparison, diverged = stored.recompute(
        content["baseline"], content["idea"], content["comparison"], higher
    )
    warnings = [notice.to_dict() for notice in (*diverged, *faults.tuning_notices(content, higher))]
    return content | {"comparison": comparison.to_dict(), "warnings": warnings}


def _gain(view: View) -> float | None:
    if view.practical_verdict == "invalid":
        return None
    if by_seed := gains_of(view):
        return statistics.fmean(by_seed)
    means = [number_at(arm, "mean") for arm in (view.baseline, view.idea)]
    baseline, idea = (math.nan if mean is None else mean for mean in means)
    if not abs(baseline) + abs(idea) < LARGEST_SCORE:
        return None
    return float(gains([baseline], [idea], view.higher_is_better)[0])


def _identity(entry: Entry) -> Iterator[object]:
    yield from (entry.track, entry.confirms, entry.conditions)
    if entry.view is not None:
        view = entry.view
        # A copy of a nameless report may lie under any name.
        yield from (view.idea["name"], entry.file, view.provenance.get("idea_source_hash"))
        yield {**object_at(entry.config, "idea"), "name": None}
        yield from (view.baseline["name"], view.seeds, view.comparison.get("per_seed_diffs"))
        yield from (view.baseline.get("per_seed"), view.idea.get("per_seed"))
    elif entry.failure is not None:
        yield from (entry.idea, entry.failure.reason, entry.failure.message, {**entry.config, "out": None})


def _thoroughness(entry: Entry) -> tuple[int, int]:
    """Of equal results, the one that met the most further arms knows best what is in doubt."""
    return (len(entry.view.further), len(entry.view.doubts)) if entry.view else (0, 0)


def _place(path: Path) -> Path:
    return path.parent if path.name in (REPORT, ENVELOPE, FAILURE) else path
