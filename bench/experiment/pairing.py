"""Compares two arms, keeping every seed in the pairing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bench.experiment.plan import Plan
from bench.stats.comparison import ALPHA, Comparison
from bench.stats.paired import barring_untrained, compare_paired


@dataclass(frozen=True)
class Pairing:
    control: Sequence[float]  # finite: a diverged seed has its imputed score
    idea: Sequence[float]
    comparison: Comparison


def pair(
    plan: Plan,
    control: Sequence[float],
    idea: Sequence[float],
    trivial: Sequence[float],
    alpha: float = ALPHA,
) -> Pairing:
    """A diverged seed gets the worse of the worst finite score, in either arm, and the trivial predictor's.

    Dropping it instead would reward a model for failing on its hard seeds.
    """
    higher_is_better = plan.track.metric.higher_is_better
    worst = min if higher_is_better else max
    finite = [score for score in (*control, *idea) if math.isfinite(score)]

    def filled(scores: Sequence[float]) -> list[float]:
        return [
            score if math.isfinite(score) else worst([*finite, floor])
            for score, floor in zip(scores, trivial, strict=True)
        ]

    comparison = compare_paired(
        filled(control),
        filled(idea),
        higher_is_better=higher_is_better,
        margin=plan.margin,
        effect=plan.effect,
        alpha=alpha,
    )
    diverged = [sum(not math.isfinite(score) for score in scores) for scores in (control, idea)]
    comparison = barring_untrained(comparison, *diverged).replace(imputed=any(diverged))
    return Pairing(filled(control), filled(idea), comparison)
