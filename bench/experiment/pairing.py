"""Compares two arms, keeping every seed in the pairing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bench.stats.comparison import ALPHA, Comparison
from bench.stats.paired import barring_untrained, compare_paired

if TYPE_CHECKING:  # with it comes JAX
    from bench.experiment.plan import Plan


@dataclass(frozen=True)
class Pairing:
    control: Sequence[float]  # finite: a diverged seed has its imputed score
    idea: Sequence[float]
    comparison: Comparison


def pair(
    plan: "Plan",
    control: Sequence[float],
    idea: Sequence[float],
    trivial: Sequence[float],
    alpha: float = ALPHA,
) -> Pairing:
    higher_is_better = plan.track.metric.higher_is_better
    return pair_scores(control, idea, trivial, higher_is_better, plan.margin, plan.effect, alpha)


def pair_scores(
    control: Sequence[float],
    idea: Sequence[float],
    trivial: Sequence[float],
    higher_is_better: bool,
    margin: float | None = None,
    effect: float | None = None,
    alpha: float = ALPHA,
) -> Pairing:
    """A diverged seed gets the worse of the worst finite score, in either arm, and the trivial predictor's.

    Dropping it instead would reward a model for failing on its hard seeds.
    """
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
        margin=margin,
        effect=effect,
        alpha=alpha,
    )
    diverged = [sum(not math.isfinite(score) for score in scores) for scores in (control, idea)]
    comparison = barring_untrained(comparison, *diverged).replace(imputed=any(diverged))
    return Pairing(filled(control), filled(idea), comparison)
