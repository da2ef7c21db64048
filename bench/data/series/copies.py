"""Finds runs of a test record's values that the training record has too, whatever their times are."""

import numpy as np
from numpy.typing import NDArray

_SHORTEST_RUN, _LONGEST_RUN = 8, 64
_RARE = 0.001  # the part of a record's runs that may recur before longer ones are needed
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def copied_runs(own: NDArray[np.float64], test: NDArray[np.float64]) -> tuple[int, int, int]:
    """How many of the test's non-constant runs are in `own`, how many it has, and their length.

    Few levels or an exact period repeat short runs without any copying. So runs grow until `own` seldom
    repeats them, and one that it still repeats is no evidence.
    """
    own, test = own[~np.isnan(own)], test[~np.isnan(test)]
    shorter, length = min(len(own), len(test)), _SHORTEST_RUN
    if shorter < length:
        return 0, 0, length
    while True:
        known, counts = np.unique(_runs(own, length), return_counts=True)
        if counts[counts > 1].sum() <= _RARE * counts.sum() or 2 * length > min(_LONGEST_RUN, shorter):
            break
        length *= 2
    runs, once = np.sort(_runs(test, length)), known[counts == 1]
    copied = np.searchsorted(runs, once, side="right") - np.searchsorted(runs, once)
    return int(copied.sum()), len(runs), length


def _runs(values: NDArray[np.float64], length: int) -> NDArray[np.uint64]:
    """A hash of each non-constant run. `length` is a power of two."""
    hashes, covered = values.view(np.uint64), 1
    while covered < length:
        mixed = (hashes ^ (hashes >> np.uint64(32))) * _MIXER + np.uint64(covered)
        hashes = ((mixed ^ (mixed >> np.uint64(29))) * _MIXER)[:-covered] + hashes[covered:]
        covered *= 2
    changes = np.append(0, np.cumsum(np.diff(values) != 0))
    return hashes[changes[length - 1 :] > changes[: 1 - length]]
