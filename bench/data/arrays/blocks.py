"""Cuts test examples into independent blocks, to measure how much a score depends on the test set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.arrays.splits import Ids, places_in_class
from bench.stats.luck import BLOCKS

# Forecasts that overlap share their errors, so a block in time holds several horizons, and some examples.
_HORIZONS, _LEAST_MOMENTS = 4, 12


def blocks_in_time(moments: NDArray[Any], horizon: int = 1) -> Ids:
    """The block of each test example, by its time. Examples with the same time share a block."""
    distinct, ranks = np.unique(moments, return_inverse=True)
    count = np.clip(len(distinct) // max(_HORIZONS * horizon, _LEAST_MOMENTS), 2, BLOCKS)
    return ranks * count // len(distinct)


def blocks_in_order(units: Ids, strata: Ids) -> Ids:
    """Blocks of neighbouring units within each stratum, since neighbours may depend on each other."""
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    order = np.argsort(first)
    places, sizes = places_in_class(strata[first][order])
    # Small strata start in different blocks, or all would meet in the first.
    blocks = np.empty_like(order)
    blocks[order] = (places * BLOCKS // sizes + strata[first][order] * (sizes < BLOCKS)) % BLOCKS
    return blocks[unit_of]


def blocks_of_folds(units: Ids, strata: Ids, tests: Sequence[Ids]) -> Ids:
    """Deals each fold's test units to the blocks in turn, so every block has a share of every stratum."""
    first_tested = np.full(len(units), len(tests))
    for fold, rows in reversed(list(enumerate(tests))):
        first_tested[rows] = fold
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    blocks = np.empty_like(first)
    blocks[np.lexsort((first, first_tested[first], strata[first]))] = np.arange(len(first)) % BLOCKS
    return blocks[unit_of]
