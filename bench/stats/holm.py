"""Holm's correction, for several comparisons that are shown together."""

from collections.abc import Sequence

import numpy as np

from bench.core.errors import InputError
from bench.core.warning import ResultWarning
from bench.stats.comparison import ALPHA
from bench.stats.signflip import fewest_pairs


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values, in the order given.

    >>> holm([0.5, 0.001, 0.2])
    [0.5, 0.003, 0.4]
    """
    if not all(0 <= p <= 1 for p in p_values):
        raise InputError(f"p-values lie between 0 and 1, but these are {list(p_values)}.")
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0).tolist()


def thresholds(p_values: Sequence[float], alpha: float = ALPHA) -> list[float]:
    """The level at which each comparison is judged; as its `alpha`, it gives Holm's verdict.

    The procedure stops at the first p above its threshold, so all later ones are held to that one.
    """
    levels = [alpha] * len(p_values)
    remaining = len(p_values)
    for index in np.argsort(p_values, kind="stable"):
        levels[index] = alpha / remaining
        if p_values[index] <= levels[index]:
            remaining -= 1
    return levels


def warnings(n_comparisons: int, n_pairs: int, alpha: float = ALPHA) -> list[ResultWarning]:
    """`underpowered` where even the smallest possible p would not survive the correction."""
    if n_comparisons < 2 or n_pairs >= (fewest := fewest_pairs(alpha / n_comparisons)):
        return []
    message = (
        f"After Holm's correction for {n_comparisons} comparisons, none can be significant on {n_pairs} "
        f"seeds. {fewest} seeds would do for an idea that wins on every one; useful power takes more."
    )
    return [ResultWarning("underpowered", message)]
