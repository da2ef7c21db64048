"""Compares two arms, keeping every seed in the pairing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bench.stats.comparison import ALPHA, Comparison
from bench.stats.paired import barring_untrained, compare_paired, with_misses

if TYPE_CHECKING:  # with it comes JAX
    from bench.experiment.arm import Arm
    from bench.experiment.backends.jax.request import Plan
    from bench.experiment.backends.jax.target import Target


@dataclass(frozen=True)
class Pairing:
    control: Sequence[float]  # finite: a diverged seed has its imputed score
    idea: Sequence[float]
    comparison: Comparison
    worst: float | None = None  # where they are costs, that of a seed which never reaches the target


def pair(
    plan: "Plan",
    control: Sequence[float],
    idea: Sequence[float],
    trivial: Sequence[float],
    alpha: float = ALPHA,
) -> Pairing:
    higher_is_better = plan.track.metric.higher_is_better
    return pair_scores(control, idea, trivial, higher_is_better, plan.margin, plan.effect, alpha)


def pair_costs(
    plan: "Plan", target: "Target", control: "Arm", idea: "Arm", alpha: float, worst: float | None
) -> Pairing:
    """Of reaching the target. A control is given the baseline's `worst`, so that the idea's costs stay."""
    arms, prices = (control, idea), ([0.0] * len(idea.lanes), [0.0] * len(idea.lanes))
    for row in range(len(idea.lanes)):
        for side in (row % 2, 1 - row % 2):  # the arms take turns to be timed first
            lane = arms[side].lanes[row]
            prices[side][row] = target.price(arms[side].spec.trainer, lane.setting, lane.seed)
    worst, steps = worst or target.worst([*prices[0], *prices[1]]), [arm.steps_to(target) for arm in arms]
    theirs, ours = (
        [min(count * price, worst) for count, price in zip(*own, strict=True)]
        for own in zip(steps, prices, strict=True)
    )
    comparison = compare_paired(theirs, ours, margin=plan.margin, effect=plan.effect, alpha=alpha)
    comparison = barring_untrained(comparison, *(len(arm.diverged) for arm in arms))
    return Pairing(theirs, ours, with_misses(comparison, *(each.count(math.inf) for each in steps)), worst)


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
