"""Holm's correction, for a family of comparisons that are shown together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.core.errors import InputError
from bench.core.warning import ResultWarning
from bench.stats.comparison import ALPHA
from bench.stats.signflip import fewest_pairs


@dataclass(frozen=True)
class Adjusted:
    """One comparison after the correction."""

    p_holm: float | None  # None where it has no test
    threshold: float  # as the comparison's `alpha`, this gives Holm's verdict


def holm(p_values: Sequence[float | None], alpha: float = ALPHA) -> list[Adjusted]:
    """Adjusts p-values by Holm's method, and returns them in the order given.

    None stands for a comparison without a test, such as a failed experiment. It counts as p = 1, since
    leaving it out would make the others' thresholds depend on what went wrong.

    >>> [each.p_holm for each in holm([0.5, 0.001, None, 0.25])]
    [1.0, 0.004, None, 0.75]
    """
    counted = [1.0 if p is None else p for p in p_values]
    if not all(0 <= p <= 1 for p in counted):
        raise InputError(f"p-values lie between 0 and 1, but these are {list(p_values)}.")
    adjusted: dict[int, Adjusted] = {}
    largest, remaining = 0.0, len(counted)
    for rank, at in enumerate(np.argsort(counted, kind="stable").tolist()):
        largest = min(max(largest, float(counted[at]) * (len(counted) - rank)), 1.0)
        adjusted[at] = Adjusted(None if p_values[at] is None else largest, alpha / remaining)
        # The procedure stops at the first p above its threshold, so all later ones are held to that one.
        remaining -= counted[at] <= alpha / remaining
    return [adjusted[at] for at in range(len(counted))]


def p_holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, for comparisons that all have a test."""
    return [each.p_holm or 0.0 for each in holm(p_values)]


def warnings(n_comparisons: int, n_pairs: int, alpha: float = ALPHA) -> list[ResultWarning]:
    """The warning `underpowered`, if even the smallest possible p would not survive the correction."""
    if n_comparisons < 2 or n_pairs >= (fewest := fewest_pairs(alpha / n_comparisons)):
        return []
    message = (
        f"After Holm's correction for {n_comparisons} comparisons, none can be significant on {n_pairs} "
        f"seeds. {fewest} seeds would do for an idea that wins on every one; useful power takes more."
    )
    return [ResultWarning("underpowered", message)]
