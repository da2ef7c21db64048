"""Power analysis for normal scores: the effect that a number of seeds detects, in standard deviations."""

import functools
import math
from collections.abc import Callable

import numpy as np

from bench.stats import signflip

POWER = 0.8
_SIMULATED_PAIRS = 16  # with more, the sign-flip test has the power of the t test


def t_quantile(degrees: float, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, probability))


def t_detectable(degrees: float, alpha: float) -> float:
    """The shift, in standard errors, that a two-sided t test finds 80% of the time (approximately)."""
    return t_quantile(degrees, 1 - alpha / 2) + t_quantile(degrees, POWER)


@functools.cache
def detectable(n_pairs: int, alpha: float) -> float:
    """The mean difference that the sign-flip test finds 80% of the time; infinite with too few pairs."""
    if n_pairs < signflip.fewest_pairs(alpha):
        return math.inf
    if n_pairs > _SIMULATED_PAIRS:
        return t_detectable(n_pairs - 1, alpha) / math.sqrt(n_pairs)
    from scipy.special import chdtri, ndtr

    # A shift is found when it lifts the interval's lower end above zero. That end is the sample's mean
    # less its spread times a factor of its shape. The three are independent; only the shape is simulated.
    shapes = np.random.default_rng(0).standard_normal((min(2000, 2**21 >> n_pairs), n_pairs))
    shapes = (shapes - shapes.mean(axis=1, keepdims=True)) / shapes.std(axis=1, ddof=1, keepdims=True)
    rank = signflip.tail_rank(n_pairs, alpha)
    factors = -np.partition(signflip.subset_means(shapes), rank - 1, axis=1)[:, rank - 1]
    spreads = np.sqrt(chdtri(n_pairs - 1, (np.arange(32) + 0.5) / 32) / (n_pairs - 1))
    reaches = np.outer(factors, spreads)
    low, high = 0.0, 8.0
    for _ in range(16):
        shift = (low + high) / 2
        found = ndtr(math.sqrt(n_pairs) * (shift - reaches)).mean()
        low, high = (shift, high) if found < POWER else (low, shift)
    return high


def seeds_needed(effect: float, spread: float, detectable_with: Callable[[int], float]) -> int | None:
    """The fewest seeds that find `effect` 80% of the time; None for an effect that is all but zero."""
    if effect <= 1e-6 * spread or effect == 0:
        return None

    def enough(seeds: int) -> bool:
        deviations = detectable_with(seeds)
        return math.isfinite(deviations) and deviations * spread <= effect

    too_few, sufficient = 1, _SIMULATED_PAIRS + 1  # starting above the simulated range mostly avoids it
    while not enough(sufficient):
        too_few, sufficient = sufficient, 2 * sufficient
    while sufficient - too_few > 1:
        middle = (too_few + sufficient) // 2
        too_few, sufficient = (too_few, middle) if enough(middle) else (middle, sufficient)
    return sufficient
