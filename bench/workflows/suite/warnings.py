"""Reasons to distrust a suite's result: its own, and those that carry over from its tracks."""

from collections.abc import Iterable, Iterator, Mapping

from bench.core.text import number
from bench.core.verdict import BETTER
from bench.core.warning import ResultWarning, against_the_win
from bench.report import warnings as rules
from bench.report.record import RunRecord
from bench.report.summary import COSTS
from bench.stats import family
from bench.stats.comparison import COST_TOLERANCE
from bench.workflows.suite.record import Aggregate, SuiteWarning, TrackResult


def warnings_of(
    tracks: Mapping[str, TrackResult], runs: Mapping[str, RunRecord], aggregate: Aggregate
) -> list[SuiteWarning]:
    seeds = max(len(result.per_seed_gains) for result in tracks.values())
    own = [*(family.warnings(len(tracks), seeds) if seeds else ()), *_incomplete(tracks)]
    if (shared := len(aggregate.seeds)) < seeds:
        message = f"The mean gain uses only the {shared} seeds that every track was certain to run."
        own.append(ResultWarning("fewer_seeds", message))
    return _merged(own, {track: run.warnings for track, run in runs.items()})


def doubts_of(tracks: Mapping[str, TrackResult], scored: Mapping[str, RunRecord]) -> list[SuiteWarning]:
    """The doubts about a win across the tracks, which include those about each track that is ahead."""
    ahead = {track: _doubts_about(run) for track, run in scored.items() if (tracks[track].gain or 0) > 0}
    return _merged(_incomplete(tracks), ahead)


def _incomplete(tracks: Mapping[str, TrackResult]) -> Iterator[ResultWarning]:
    absent = [track for track, result in tracks.items() if not result.per_seed_gains]
    if 0 < len(absent) < len(tracks):
        message = (
            f"The mean gain leaves out {', '.join(absent)}, which gave no scores. "
            f"Holm's correction counts all {len(tracks)} tracks."
        )
        yield ResultWarning("incomplete_suite", message)


def _doubts_about(run: RunRecord) -> Iterator[ResultWarning]:
    yield from against_the_win(run.doubts)
    if run.verdict.practical == "helps" and run.protocol.select_on != "test":
        return
    # A lead that is too small to win alone can still carry the mean, and its run weighed no doubts.
    as_a_win = run.replace(comparison=run.comparison.replace(verdict=BETTER))
    for doubt in against_the_win(rules.doubts_among(rules.warnings_of(as_a_win), as_a_win)):
        # A run without a win has no control for its cost, so that is weighed below.
        if doubt.code not in ("cost_mismatch", "dominant_seed"):
            yield doubt
    for measure in run.open_costs:
        cost, usual, matched = run.idea.cost(measure), run.baseline.cost(measure), run.matched.get(measure)
        if (
            cost
            and usual
            and cost > COST_TOLERANCE * usual
            and not (matched and run.lead(matched.comparison) > 0)
        ):
            message = (
                f"The idea has {number(cost / usual)} times the baseline's {COSTS[measure]}, and is not "
                "shown to lead at equal cost. match=all runs a baseline of its cost on every track."
            )
            yield ResultWarning("cost_mismatch", message)


def _merged(
    own: Iterable[ResultWarning], by_track: Mapping[str, Iterable[ResultWarning]]
) -> list[SuiteWarning]:
    """Each warning once, with the tracks that raised it."""
    sources: dict[ResultWarning, list[str]] = {warning: [] for warning in own}
    for track, warnings in by_track.items():
        for warning in dict.fromkeys(warnings):
            sources.setdefault(warning, []).append(track)
    return [
        SuiteWarning(code=each.code, message=each.message, tracks=tracks) for each, tracks in sources.items()
    ]
