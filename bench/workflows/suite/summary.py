"""One report from an idea's runs on several tracks: a verdict for each, and one across them."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from bench.core.errors import InputError
from bench.core.record import Json, json_safe
from bench.core.verdict import BETTER, INVALID, judge
from bench.report.failure import Failure
from bench.report.fields import number_at, object_at
from bench.report.record import Report
from bench.report.render import words
from bench.report.view import View
from bench.stats import contrast, signflip
from bench.stats.sequential import LOOKS
from bench.workflows.suite import cautions
from bench.workflows.suite.family import FAILED, Corrected, corrected, gains_of
from bench.workflows.suite.files import SUITE_VERSION
from bench.workflows.suite.record import SuiteReport

_FROM_THE_REPORT = (
    *("baseline", "metric", "metric_direction", "n_seeds", "baseline_mean", "idea_mean", "delta_mean"),
    *("ci95", "alpha", "p_value", "verdict_alone", "method", "experiment"),
)


def summarise(
    name: str, outcomes: Mapping[str, Report | Json | Failure], command: str | None = None
) -> SuiteReport:
    """Judges one idea across tracks.

    Args:
        outcomes: By the name of its folder, each track's report or its failure. Saving the suite saves
            those given as a `Report`, but not those given as the content of their `bench_report.json`.
        command: What repeats the whole suite.
    """
    if not outcomes:
        raise InputError(f"The suite {name} has no tracks, so there is nothing to judge.")
    views = {
        track: View(each.to_dict() if isinstance(each, Report) else each)
        for track, each in outcomes.items()
        if not isinstance(each, Failure)
    }
    failures = {track: each for track, each in outcomes.items() if isinstance(each, Failure)}
    verdicts = corrected([views.get(track) for track in outcomes])
    tracks = {
        track: _entry(views.get(track) or failures[track], verdict)
        for track, verdict in zip(outcomes, verdicts, strict=True)
    }
    scored = {track: view for track, view in views.items() if tracks[track]["per_seed_gains"]}
    aggregate = _aggregate(scored)
    warnings = cautions.warnings_of(tracks, views, aggregate)
    doubts = cautions.doubts_of(tracks, scored) if aggregate["verdict"] == BETTER else []
    ideas = [*(view.idea["name"] for view in views.values()), *(each.idea for each in failures.values())]
    content = {
        "suite_version": SUITE_VERSION,
        "suite": name,
        "idea": ideas[0],
        "practical_verdict": _verdict(aggregate, verdicts),
        "aggregate": aggregate,
        "tracks": tracks,
        "warnings": [*warnings, *(doubt for doubt in doubts if doubt not in warnings)],
        "doubts": doubts,
        "command": command,
    }
    kept = {track: each for track, each in outcomes.items() if isinstance(each, Report | Failure)}
    return SuiteReport(json_safe(content), kept)


def mean_gain(gains: Sequence[float]) -> Json:
    """The mean of one gain for each seed, with the sign-flip test and the interval that inverts it."""
    if not gains:
        return dict.fromkeys(("gain", "ci95", "p_value", "p_exact", "verdict"))
    values, mean = np.array(gains), statistics.fmean(gains)
    # Scores are float32, and a gain is a difference of two of them that are scaled to at most 1.
    p_value = signflip.p_value(values, 2 * float(np.finfo(np.float32).eps))
    significant = p_value <= contrast.ALPHA
    return {
        "gain": mean,
        "ci95": contrast.agreeing(signflip.interval(values, contrast.ALPHA), significant),
        "p_value": p_value,
        "p_exact": signflip.p_error(p_value, len(gains)) is None,
        "verdict": contrast.verdict_of(significant, mean, higher_is_better=True),
    }


def _entry(outcome: View | Failure, verdict: Corrected) -> Json:
    if isinstance(outcome, Failure):
        failure = {"reason": outcome.reason, "message": outcome.message}
        facts, gains, doubts = {"track": outcome.track, **dict.fromkeys(_FROM_THE_REPORT)}, [], []
    else:
        facts, gains, doubts, failure = _facts(outcome), gains_of(outcome), outcome.doubts, None
    gain = mean_gain(gains)
    return {
        "practical_verdict": verdict.practical,
        "system_verdict": verdict.system,
        "p_holm": verdict.p_holm,
        "gain": gain["gain"],
        "gain_ci95": gain["ci95"],
        "per_seed_gains": gains,
        **facts,
        "doubts": doubts if verdict.practical == "helps" else [],
        "failure": failure,
    }


def _facts(view: View) -> Json:
    return {
        "track": view.content.get("track"),
        "baseline": view.baseline["name"],
        "metric": view.metric,
        "metric_direction": view.content.get("metric_direction"),
        "n_seeds": len(view.seeds),
        "baseline_mean": number_at(view.baseline, "mean"),
        "idea_mean": number_at(view.idea, "mean"),
        **{key: view.comparison.get(key) for key in ("delta_mean", "ci95", "alpha", "p_value")},
        "verdict_alone": view.practical_verdict,
        "method": words.method(view),
        "experiment": view.experiment,
    }


def _aggregate(scored: Mapping[str, View]) -> Json:
    """A seed is the unit: its tracks may depend on each other in any way, since they are averaged first."""
    by_seed = [_gains_by_seed(view) for view in scored.values()]
    seeds = [seed for seed in next(iter(by_seed), {}) if all(seed in gains for gains in by_seed)]
    means = [statistics.fmean(gains[seed] for gains in by_seed) for seed in seeds]
    return {**mean_gain(means), "per_seed": means, "seeds": seeds, "tracks": list(scored)}


def _gains_by_seed(view: View) -> dict[object, float]:
    pairs = list(zip(view.seeds, gains_of(view), strict=False))
    # Under seeds=auto, whether later seeds ran depends on the scores, so only the first look is a fair draw.
    sequential = object_at(view.provenance, "config").get("seeds") == "auto"
    return dict(pairs[: LOOKS[0][0]] if sequential else pairs)


def _verdict(aggregate: Json, verdicts: Sequence[Corrected]) -> str:
    practical = {verdict.practical for verdict in verdicts}
    if not aggregate["tracks"]:
        return INVALID if INVALID in practical else FAILED
    alike = practical == {"neutral"}
    return judge(aggregate["verdict"], mechanism_confirmed=False, doubted=False, equivalent=alike).practical
