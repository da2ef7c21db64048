"""Reasons to distrust a suite's result: its own, and those that carry over from its tracks."""

from collections.abc import Iterable, Iterator, Mapping

from bench.core.record import Json
from bench.core.text import number
from bench.core.warning import ResultWarning
from bench.report.fields import number_at, object_at
from bench.report.render.words import COSTS
from bench.report.view import View
from bench.stats import holm
from bench.stats.contrast import COST_TOLERANCE
from bench.workflows.audit.faults import tuning_notices

_FLAWED_PROTOCOL = ("smoke_run", "selection_on_test")


def warnings_of(tracks: Mapping[str, Json], views: Mapping[str, View], aggregate: Json) -> list[Json]:
    seeds = max((len(entry["per_seed_gains"]) for entry in tracks.values()), default=0)
    own = [*(holm.notices(len(tracks), seeds) if seeds else ()), *_incomplete(tracks)]
    if (shared := len(aggregate["seeds"])) < seeds:
        message = f"The mean gain uses only the {shared} seeds that every track was certain to run."
        own.append(ResultWarning("fewer_seeds", message))
    carried = [(track, notice) for track, view in views.items() for notice in _notices(view.warnings)]
    return _merged([*((None, notice) for notice in own), *carried])


def doubts_of(tracks: Mapping[str, Json], scored: Mapping[str, View]) -> list[Json]:
    """What could explain a win across the tracks: anything that casts doubt on a track that adds to it."""
    carried = [
        (track, notice)
        for track, view in scored.items()
        if tracks[track]["gain"] > 0
        for notice in _doubts_about(view)
    ]
    return _merged([*((None, notice) for notice in _incomplete(tracks)), *carried])


def _incomplete(tracks: Mapping[str, Json]) -> Iterator[ResultWarning]:
    absent = [track for track, entry in tracks.items() if not entry["per_seed_gains"]]
    if 0 < len(absent) < len(tracks):
        message = (
            f"The mean gain leaves out {', '.join(absent)}, which gave no scores. "
            f"Holm's correction counts all {len(tracks)} tracks."
        )
        yield ResultWarning("incomplete_suite", message)


def _doubts_about(view: View) -> Iterator[ResultWarning]:
    warnings = _notices(view.warnings)
    yield from (notice for notice in warnings if notice.code in _FLAWED_PROTOCOL)
    yield from _notices(view.doubts)
    if view.practical_verdict == "helps":
        return
    # A lead that is too small to win alone can still carry the mean, and its run weighed no doubts.
    if any(notice.code == "grid_edge" for notice in warnings):
        faults = tuning_notices(view.content, view.higher_is_better)
        yield from (fault for fault in faults if fault.code == "grid_edge" and "baseline" in fault.message)
    for measure in ("params", "flops"):
        cost, usual = number_at(view.idea, measure), number_at(view.baseline, measure)
        if cost and usual and cost > COST_TOLERANCE * usual and not _leads_at_equal(view, measure):
            message = (
                f"The idea has {number(cost / usual)} times the baseline's {COSTS[measure]}, and is not "
                "shown to lead at equal cost. match=all runs a baseline of its cost on every track."
            )
            yield ResultWarning("cost_mismatch", message)


def _leads_at_equal(view: View, measure: str) -> bool:
    delta = number_at(object_at(view.matched.get(measure, {}), "comparison"), "delta_mean")
    return delta is not None and (delta > 0 if view.higher_is_better else delta < 0)


def _notices(stored: Iterable[Json]) -> list[ResultWarning]:
    return [ResultWarning(str(each.get("code")), str(each.get("message"))) for each in stored]


def _merged(found: Iterable[tuple[str | None, ResultWarning]]) -> list[Json]:
    """Each notice once, with the tracks that raised it. The suite's own have none."""
    sources: dict[ResultWarning, list[str]] = {}
    for track, notice in found:
        tracks = sources.setdefault(notice, [])
        if track is not None and track not in tracks:
            tracks.append(track)
    return [{**notice.to_dict(), "tracks": tracks} for notice, tracks in sources.items()]
