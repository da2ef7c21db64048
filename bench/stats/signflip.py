"""The two-sided sign-flip test of paired differences, and the interval that inverts it.

Flipping the signs of a subset S moves the sum of the differences by -2 Σ_S d. A flip is therefore at
least as extreme as a positive observed sum exactly when Σ_S d ≤ 0: the test counts subset sums, and the
ends of its interval are order statistics of the subset means (Hartigan's typical values).
"""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LISTED_PAIRS = 18  # up to here every subset is held in memory at once
EXACT_PAIRS = 36  # up to here subsets are counted by meeting in the middle; beyond, they are sampled
SAMPLES = 2**16  # the observed signs count as one of them, so a sampled p-value is valid too


def p_value(diffs: Floats, rounding: Floats | float = 0.0) -> float:
    """The fraction of sign flips whose sum is as far from zero as the observed one.

    `rounding` bounds the error that each difference already carries. Sums that rounding alone could
    separate count as ties. The slack is per difference, so one huge value cannot swamp the others.
    """
    slack = rounding + len(diffs) * np.finfo(float).eps * np.abs(diffs)
    values = math.copysign(1, math.fsum(diffs)) * diffs - slack
    if len(diffs) <= EXACT_PAIRS:
        as_extreme = _count_nonpositive_sums(values)
    else:
        as_extreme = 1 + int(np.sum(_sampled_sums(values[_by_size(diffs)]) <= 0))
    return min(1.0, 2 * as_extreme / _flips(len(diffs)))


def p_error(p: float, n_pairs: int) -> float | None:
    """The standard error of a sampled p-value; None for an exact one."""
    return None if n_pairs <= EXACT_PAIRS else math.sqrt(p * (2 - p) / SAMPLES)


def interval(diffs: Floats, alpha: float) -> tuple[float, float] | None:
    """Every shift that the test does not reject at `alpha`; None where it can reject none."""
    rank = tail_rank(len(diffs), alpha)
    if rank == 0:
        return None
    if len(diffs) <= LISTED_PAIRS:
        means = subset_means(diffs)
    elif len(diffs) <= EXACT_PAIRS:
        return _ranked_mean(diffs, rank), -_ranked_mean(-diffs, rank)
    else:
        means = _sampled_sums(diffs[_by_size(diffs)]) / _sampled_sums(np.ones(len(diffs)))
    means.sort()
    return float(means[rank - 1]), float(means[-rank])


def tail_rank(n_pairs: int, alpha: float) -> int:
    """How many flips each tail may hold for p to stay within `alpha`."""
    return math.floor(alpha * _flips(n_pairs) / 2)


def fewest_pairs(alpha: float) -> int:
    """The least number of pairs at which p, never below 2 / 2ⁿ, can reach `alpha`."""
    return math.ceil(math.log2(2 / alpha))


def subset_means(values: Floats) -> Floats:
    """The mean of every non-empty subset, along the last axis."""
    return _subset_sums(values)[..., 1:] / _subset_sums(np.ones(values.shape[-1]))[1:]


def _flips(n_pairs: int) -> int:
    return 2**n_pairs if n_pairs <= EXACT_PAIRS else SAMPLES


def _subset_sums(values: Floats) -> Floats:
    sums = np.zeros((*values.shape[:-1], 2 ** values.shape[-1]))
    for index in range(values.shape[-1]):
        done = 2**index
        np.add(sums[..., :done], values[..., index, None], out=sums[..., done : 2 * done])
    return sums


def _count_nonpositive_sums(values: Floats) -> int:
    half = len(values) // 2
    left, right = np.sort(_subset_sums(values[:half])), np.sort(-_subset_sums(values[half:]))
    return int(np.searchsorted(left, right, side="right").sum())


def _ranked_mean(diffs: Floats, rank: int) -> float:
    """The subset mean of this rank from below, by bisection to about twelve digits."""

    def reached(shift: float) -> bool:
        return _count_nonpositive_sums(diffs - shift) > rank  # the empty subset is always counted

    low, high = float(diffs.min()), float(diffs.max())
    if reached(low):
        return low
    typical = float(np.median(np.abs(diffs[diffs != 0])))
    while high - low > 1e-12 * max(typical, abs(low), abs(high)):
        # Zero is tried first, so that the end falls on the side of it that the test says.
        middle = 0.0 if low < 0 < high else (low + high) / 2
        if middle in (low, high):
            break
        low, high = (low, middle) if reached(middle) else (middle, high)
    return high


def _by_size(diffs: Floats) -> NDArray[np.intp]:
    """An order that ignores the signs, so that sorting a table's rows does not change a sampled result."""
    return np.argsort(np.abs(diffs), kind="stable")


def _sampled_sums(values: Floats) -> Floats:
    """Sums over the same random subsets at every call. One random byte picks from eight values."""
    generator = np.random.default_rng(0)
    sums = np.zeros(SAMPLES - 1)
    for eight in np.pad(values, (0, -len(values) % 8)).reshape(-1, 8):
        sums += _subset_sums(eight)[generator.integers(256, size=len(sums), dtype=np.uint8)]
    return sums
