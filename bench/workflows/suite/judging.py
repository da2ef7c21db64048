"""One record from an idea's runs on several tracks: a verdict for each, and one across them."""

import functools
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from bench.core.verdict import BETTER, FAILED, INVALID, judge
from bench.report import summary
from bench.report.failure import Failure
from bench.report.record import RunRecord
from bench.stats import signflip
from bench.stats.comparison import ALPHA, agreeing, verdict_of
from bench.stats.luck import SeedValues
from bench.stats.sequential import AUTO
from bench.workflows.correction import Corrected, corrected, gains_of
from bench.workflows.suite.record import Aggregate, Cause, Gain, SuiteRecord, TrackResult
from bench.workflows.suite.warnings import doubts_of, warnings_of


def judge_suite(
    name: str, outcomes: Mapping[str, RunRecord | Failure], command: str | None = None
) -> SuiteRecord:
    """The suite's record, from each track's outcome by its folder's name. `command` repeats the suite."""
    runs = {track: each for track, each in outcomes.items() if isinstance(each, RunRecord)}
    verdicts = corrected([runs.get(track) for track in outcomes])
    tracks = dict(zip(outcomes, map(_result, outcomes.values(), verdicts), strict=True))
    scored = {track: run for track, run in runs.items() if tracks[track].per_seed_gains}
    aggregate = _aggregate(scored)
    warnings = warnings_of(tracks, runs, aggregate)
    doubts = doubts_of(tracks, scored) if aggregate.verdict == BETTER else []
    failed = (each.idea for each in outcomes.values() if isinstance(each, Failure))
    return SuiteRecord(
        suite=name,
        idea=[*(run.idea.name for run in runs.values()), *failed][0],
        practical_verdict=_verdict(aggregate, verdicts),
        aggregate=aggregate,
        tracks=tracks,
        warnings=[*warnings, *(doubt for doubt in doubts if doubt not in warnings)],
        doubts=doubts,
        command=command,
    )


def mean_gain(gains: SeedValues) -> Gain:
    if not len(gains.per_seed):
        return Gain()
    # Scores are float32, and a gain is a difference of two of them that are scaled to at most 1.
    mean, p_value = gains.mean, gains.p_value(2 * float(np.finfo(np.float32).eps))
    is_exact = signflip.p_error(p_value, len(gains.per_seed)) is None
    return Gain(
        gain=mean,
        ci95=agreeing(gains.interval(ALPHA), p_value <= ALPHA),
        p_value=p_value,
        p_exact=is_exact if gains.influences is None else None,
        verdict=verdict_of(p_value <= ALPHA, mean, higher_is_better=True),
    )


def _result(run: RunRecord | Failure, verdict: Corrected) -> TrackResult:
    result = TrackResult(
        practical_verdict=verdict.practical,
        system_verdict=verdict.system,
        p_holm=verdict.p_holm,
        track=run.track,
    )
    if isinstance(run, Failure):
        return result.replace(failure=Cause(reason=run.reason, message=run.message))
    gain = mean_gain(gains := gains_of(run))
    return result.replace(
        gain=gain.gain,
        gain_ci95=gain.ci95,
        per_seed_gains=gains.per_seed.tolist(),
        device=run.provenance.device.name,
        baseline=run.baseline.name,
        metric=run.metric,
        metric_direction=run.metric_direction,
        n_seeds=len(run.seeds),
        baseline_mean=run.baseline.mean,
        idea_mean=run.idea.mean,
        delta_mean=run.comparison.delta_mean,
        ci95=run.comparison.ci95,
        alpha=run.comparison.alpha,
        p_value=run.comparison.p_value,
        verdict_alone=run.verdict.practical,
        method=summary.method(run),
        experiment=run.provenance.experiment,
        doubts=list(verdict.doubts) if verdict.practical == "helps" else [],
    )


def _aggregate(scored: Mapping[str, RunRecord]) -> Aggregate:
    """The test across tracks. Each seed's gains are averaged first, so tracks need not be independent."""
    own = list(map(_fair_seeds, scored.values()))
    if not (seeds := [seed for seed in next(iter(own), ()) if all(seed in others for others in own)]):
        return Aggregate(tracks=list(scored))
    gains = (gains_of(run).at(list(map(run.seeds.index, seeds))) for run in scored.values())
    means = functools.reduce(operator.add, gains).scaled(1 / len(scored))
    return Aggregate(
        **dict(mean_gain(means)), per_seed=means.per_seed.tolist(), seeds=seeds, tracks=list(scored)
    )


def _fair_seeds(run: RunRecord) -> list[int]:
    """The seeds that are a fair draw. Under seeds=auto, whether later ones ran depends on the scores."""
    seeds = run.seeds[: len(run.idea.per_seed)]
    return seeds[: AUTO.looks[0].seeds] if run.provenance.config.seeds == "auto" else seeds


def _verdict(aggregate: Aggregate, verdicts: Sequence[Corrected]) -> str:
    practical = {verdict.practical for verdict in verdicts}
    if not aggregate.tracks:
        return INVALID if INVALID in practical else FAILED
    alike = practical == {"neutral"}
    return judge(str(aggregate.verdict), mechanism_confirmed=False, doubted=False, equivalent=alike).practical
