"""What a study shows about learning rates: each arm's sensitivity to them, and the best one at each size."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.core.record import Interval
from bench.core.verdict import BETTER, WORSE
from bench.stats import signflip
from bench.stats.comparison import ALPHA
from bench.stats.luck import SeedValues
from bench.workflows.scale.record import ROLES, Point, Sensitivity
from bench.workflows.suite.judging import mean_gain


def sensitivity_of(points: Sequence[Point], higher_is_better: bool) -> Sensitivity | None:
    """How far each seed's score falls short of its best, on average over the rates, tested seed by seed."""
    scored = [point for point in points if all(point.arms[role].score for role in ROLES)]
    if len(scored) < 2:
        return None
    sign = -1 if higher_is_better else 1
    shortfalls, bests = zip(*(_shortfall(scored, role, sign) for role in ROLES), strict=True)
    test = mean_gain(shortfalls[0] - shortfalls[1])
    return Sensitivity(
        rates=(scored[0].value, scored[-1].value),
        shortfall={role: each.mean for role, each in zip(ROLES, shortfalls, strict=True)},
        best={role: sign * each for role, each in zip(ROLES, bests, strict=True)},
        steadier={BETTER: "idea", WORSE: "baseline"}.get(test.verdict or ""),
        ci95=test.ci95 and (-test.ci95[1], -test.ci95[0]),
        p_value=test.p_value,
    )


def drift_of(first: Sequence[float], last: Sequence[float]) -> tuple[float, Interval | None]:
    """The factor from the rates that the seeds chose at one size to those at another, with its interval."""
    logs = np.log([later / earlier for earlier, later in zip(first, last, strict=False)])
    ends = signflip.interval(logs, ALPHA)
    return math.exp(logs.mean()), ends and (math.exp(ends[0]), math.exp(ends[1]))


def _shortfall(points: Sequence[Point], role: str, sign: int) -> tuple[SeedValues, float]:
    """Each seed's mean loss minus its lowest, and the mean of those lowest losses.

    A loss is a score times `sign`. A run that diverged, or did worse than the trivial predictor, counts as
    that predictor. One explosion would otherwise outweigh all other rates.
    """
    scores = [score for point in points if (score := point.arms[role].score)]
    seeds = range(min(len(score.per_seed) for score in scores))
    losses = []
    for point, score in zip(points, scores, strict=True):
        own = SeedValues.of(score.per_seed, score.jackknife).at(seeds).scaled(sign)
        cap = math.inf if point.trivial is None else sign * point.trivial
        is_capped = (own.per_seed > cap) | (np.isin(seeds, score.diverged) & math.isfinite(cap))
        influences = None if own.influences is None else np.nan_to_num(own.influences)
        losses.append(
            replace(own, influences=influences).mapped(np.where(is_capped, cap, own.per_seed), ~is_capped)
        )
    table = np.array([each.per_seed for each in losses])
    shares = 1 / len(losses) - (np.arange(len(losses))[:, None] == table.argmin(0))
    first, *others = (
        each.mapped(each.per_seed * share, share) for each, share in zip(losses, shares, strict=True)
    )
    return sum(others, first), float(table.min(0).mean())
