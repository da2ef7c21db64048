"""Finds forecasts that were cut from one series as overlapping windows."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bench.data.arrays.splits import Ids, Mask

_RUN = 8  # values in a row, which examples that are independent hardly ever share


def seen_in_earlier_split(past: NDArray[Any], splits: Ids) -> Mask:
    """A mask of the examples whose last steps, and what follows them, are in an earlier split's input."""
    length, seen = math.ceil(_RUN / past.shape[2]), np.zeros(len(past), bool)
    if length >= past.shape[1]:
        return seen
    runs = _hashed(sliding_window_view(_steps(past), length, axis=1))
    # A run that ends several examples, as one of zeros does, is common without being a copy.
    _, which, counts = np.unique(runs[:, -1], return_inverse=True, return_counts=True)
    if (is_rare := counts[which] == 1).mean() < 0.5:
        return seen
    for split in (1, 2):
        seen[splits == split] = np.isin(runs[splits == split, -1], runs[splits < split, :-1])
    return seen & is_rare


def continues_earlier_split(future: NDArray[Any], splits: Ids) -> Mask:
    """A mask of the examples, in time order, whose targets overlap the last ones of the previous split."""
    horizon, begun = future.shape[1], np.zeros(len(future), bool)
    for split in (1, 2):
        rows = np.flatnonzero(splits == split)[: horizon - 1]
        last, first = _steps(future[np.flatnonzero(splits < split)[-1:]]), _steps(future[rows])
        for shared in range(1, horizon):
            begun[rows] |= (first[:, :shared] == last[:, -shared:]).all(1)
    return begun


def _steps(windows: NDArray[Any]) -> NDArray[np.uint64]:
    """A hash of each time step."""
    return _hashed(np.atleast_3d(np.ascontiguousarray(windows, np.float32)).view(np.uint32))


def _hashed(values: NDArray[Any]) -> NDArray[np.uint64]:
    """Hashes the values along the last axis."""
    factors = np.random.RandomState(values.itemsize).randint(2**63, size=values.shape[-1], dtype=np.uint64)
    return np.einsum("...i,i->...", values, 2 * factors + 1)
