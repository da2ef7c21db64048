"""What a report says of any arm's scores and tuning, however the arm was trained."""

import math
import statistics
from collections.abc import Sequence

from bench.core.record import json_safe
from bench.experiment.tuning.search import Trial
from bench.experiment.tuning.space import Space
from bench.report.record import ArmRecord, GridRecord, Scores, TrialRecord


def tuned_arm(
    name: str, space: Space, trials: Sequence[Trial], scores: Sequence[float], run_off: Sequence[Trial] = ()
) -> ArmRecord:
    points = {repr({**trial.setting, "lr": None}) for trial in trials}
    summary = summary_of(scores)
    return ArmRecord(
        name=name,
        **dict(summary),
        full=summary,
        grid=GridRecord(
            size=space.size,
            tried=len(points),
            subsampled=len(points) != space.size,
            lr_fixed=space.rate_is_fixed,
        ),
        sweep=list(map(_trial, trials)),
        run_off=list(map(_trial, run_off)),
    )


def summary_of(scores: Sequence[float]) -> Scores:
    """The mean and the spread are of those that are finite."""
    finite = list(filter(math.isfinite, scores))
    mean, std = (statistics.fmean(finite), statistics.pstdev(finite)) if finite else (None, None)
    return Scores(mean=mean, std=std, per_seed=list(scores), n=len(scores))


def _trial(trial: Trial) -> TrialRecord:
    return TrialRecord(
        cfg=json_safe(trial.setting),
        mean=trial.mean,
        split=trial.split,
        stage=trial.stage,
        seeds=list(trial.seeds),
        per_seed=list(trial.scores),
    )
