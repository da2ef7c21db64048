"""Compares two arms' scores with every seed kept in the pairing, also those that diverged."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bench.stats.comparison import ALPHA, Comparison
from bench.stats.luck import Jackknives
from bench.stats.paired import barring_untrained, compare_paired


@dataclass(frozen=True)
class Pairing:
    """The values that were compared, seed by seed, and their comparison."""

    control: Sequence[float]  # finite: a diverged seed has its imputed score
    idea: Sequence[float]
    comparison: Comparison
    worst: float | None = None  # for costs, the cost imputed to a seed that never reaches the target


def stand_in(scores: Iterable[float], higher_is_better: bool) -> float:
    """The score imputed to a diverged seed: the worst finite score.

    Dropping the seed instead would reward a model for failing on its hard seeds.
    """
    return (min if higher_is_better else max)(filter(math.isfinite, scores), default=math.nan)


def pair_scores(
    control: Sequence[float],
    idea: Sequence[float],
    higher_is_better: bool,
    *,
    trivial: Sequence[float] = (),
    margin: float | None = None,
    effect: float | None = None,
    alpha: float = ALPHA,
    jackknives: Jackknives = (None, None),
) -> Pairing:
    """Compares two arms. A diverged seed gets the worst of all finite scores and its own `trivial` score."""
    theirs, ours = (
        [
            score
            if math.isfinite(score)
            else stand_in([*control, *idea, *trivial[row : row + 1]], higher_is_better)
            for row, score in enumerate(scores)
        ]
        for scores in (control, idea)
    )
    comparison = compare_paired(
        theirs,
        ours,
        higher_is_better=higher_is_better,
        margin=margin,
        effect=effect,
        alpha=alpha,
        jackknives=jackknives,
    )
    diverged = [sum(not math.isfinite(score) for score in scores) for scores in (control, idea)]
    return Pairing(theirs, ours, barring_untrained(comparison, *diverged).replace(imputed=any(diverged)))
