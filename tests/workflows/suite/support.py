"""Saved runs with chosen scores, made from one short real run."""

import json
import statistics

import bench
from bench.core.record import json_safe
from bench.report.failure import Failure
from bench.report.report import record_of
from bench.stats.paired import barring_untrained, compare_paired
from bench.workflows.suite.judging import judge_suite
from tests.support import a_win

BASELINE = [4.0, 5, 6, 7, 8, 9, 10, 11]
HALVED, DOUBLED = [score / 2 for score in BASELINE], [score * 2 for score in BASELINE]
MIXED = [score + (-1) ** seed for seed, score in enumerate(BASELINE)]


def content(scores, baseline=BASELINE, *, idea="mine", track="toy", higher=False, seeds=None, **options):
    """`diverged` lists the baseline's seeds; other options are those of `compare_paired`."""
    made = a_win().to_dict() | {"ablation": None, "track": track, "n_seeds": len(scores), "warnings": []}
    made["metric_direction"] = f"{'higher' if higher else 'lower'} is better"
    made["protocol"]["seeds"] = seeds = list(seeds or range(len(scores)))
    for role, values in (("baseline", baseline), ("idea", scores)):
        summary = {"per_seed": values, "mean": statistics.fmean(values), "std": statistics.pstdev(values)}
        made[role] |= summary | {"n": len(values), "full": summary | {"n": len(values)}}
    made["idea"]["name"], made["baseline"]["diverged"] = idea, options.pop("diverged", [])
    comparison = compare_paired(baseline, scores, higher_is_better=higher, **options)
    made["comparison"] = json_safe(barring_untrained(comparison, len(made["baseline"]["diverged"])).to_dict())
    made["provenance"]["experiment"] = f"{idea} on {track}"
    made["provenance"]["config"] |= {"idea": {"name": idea}, "track": {"name": track}, "seeds": seeds}
    return made


def invalid(**names):
    made = content(HALVED, **names)
    made["comparison"] = dict.fromkeys(made["comparison"]) | {"verdict": "invalid", "n_pairs": 0}
    for role in ("idea", "baseline"):
        made[role] |= {"per_seed": [], "mean": None, "std": None, "full": None}
    return made


def failure(idea="mine", track="toy", reason="timeout", message="It ran for over 60 s.", **config):
    asked = {"idea": {"name": idea}, "track": {"name": track}, "protocol": {"name": "short"}, **config}
    return Failure(idea=idea, track=track, reason=reason, message=message, config=asked)


def summarise(name, outcomes, command=None):
    """A suite of failures, reports, and contents of reports. Saving it saves all but the contents."""
    reports = {
        track: bench.Report(each) if isinstance(each, dict) else each for track, each in outcomes.items()
    }
    records = {
        track: each if isinstance(each, Failure) else record_of(each) for track, each in reports.items()
    }
    kept = {track: each for track, each in outcomes.items() if not isinstance(each, dict)}
    return bench.SuiteReport(judge_suite(name, records, command).to_dict(), kept)


def store(folder, *outcomes):
    """Each in a folder of its own, numbered on from those that are there."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, outcome in enumerate(outcomes, start=len(list(folder.iterdir()))):
        place = folder / f"run-{number:03}"
        if isinstance(outcome, Failure):
            outcome.save(place)
        else:
            place.mkdir()
            (place / "bench_report.json").write_text(json.dumps(outcome))
    return folder
