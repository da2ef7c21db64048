"""The idea's gain on a seed: its advantage on a common scale, so that different tracks can be averaged."""

from collections.abc import Sequence

import numpy as np

from bench.stats.luck import SeedValues
from bench.stats.signflip import Floats

GAIN = (
    "A gain is the idea's advantage on a seed, from -100% to +100%: the difference of two accuracies, or of "
    "two other scores as a fraction of the larger. Half the baseline's loss is +50%, twice it is -50%."
)


def gains(baseline: Sequence[float], idea: Sequence[float], higher_is_better: bool) -> Floats:
    """The idea's advantage on each seed, as a fraction of the larger score: from -1 to 1, positive if better.

    Swapping the arms within a seed flips that gain's sign and changes no other, so the sign-flip test
    of any mean of gains is exact. The bounds keep one diverged seed, or one track whose loss spans
    decades, from outweighing all the rest.

    Where higher is better, as for an accuracy or an R², the scale is at least 1, so that a gain is the plain
    difference. As a ratio, the noise between two arms at chance would count as much as a solved task.

    >>> gains([2.0, 1.0], [1.0, 2.0], higher_is_better=False).tolist()
    [0.5, -0.5]
    >>> gains([0.25, 1.0], [0.5, 1.0], higher_is_better=True).tolist()
    [0.25, 0.0]
    """
    scores = np.array([baseline, idea], dtype=float)
    scores /= _sizes(scores, higher_is_better)
    advantage = scores[1] - scores[0] if higher_is_better else scores[0] - scores[1]
    return np.clip(advantage, -1, 1)  # this clips only where the two scores differ in sign


def gains_with_luck(baseline: SeedValues, idea: SeedValues, higher_is_better: bool) -> SeedValues:
    """The `gains`, with the sampling noise of the test examples converted to the same scale."""
    scores = np.array([baseline.per_seed, idea.per_seed])
    slopes = (1 if higher_is_better else -1) / _sizes(scores, higher_is_better)
    return (idea - baseline).mapped(gains(scores[0], scores[1], higher_is_better), slopes)


def _sizes(scores: Floats, higher_is_better: bool) -> Floats:
    sizes = np.maximum(np.abs(scores).max(axis=0), 1.0 if higher_is_better else 0.0)
    return np.where(sizes > 0, sizes, 1)
