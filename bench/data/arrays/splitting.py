"""Divides fixed examples so that no input, and no group, is in two splits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError

Numbers = NDArray[np.intp]


def identities(x: NDArray[Any]) -> Numbers:
    """A number for each example, the same for equal ones, counting up in order of first appearance."""
    seen: dict[bytes, int] = {}
    rows = x.reshape(len(x), -1) + 0  # which turns -0.0 into 0.0
    return np.fromiter((seen.setdefault(row.tobytes(), len(seen)) for row in rows), np.intp, len(rows))


def assign(units: Numbers, held_out: int, holdout: float, shuffle: bool, noun: str) -> Numbers:
    """For each example, 0 for training or the number of a held-out split. Equal `units` stay together."""
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    each = max(1, round(holdout * len(first)))
    sizes = [len(first) - held_out * each, *[each] * held_out]
    if sizes[0] < 1:
        raise InputError(f"There are only {len(first)} {noun}, too few for training, validation and test.")
    order = np.argsort(first)
    if shuffle:
        order = order[np.random.RandomState(0).permutation(len(order))]
    split_of = np.empty_like(order)
    split_of[order] = np.repeat(np.arange(len(sizes)), sizes)
    return split_of[unit_of]


def repeats_earlier_split(inputs: Numbers, splits: Numbers) -> NDArray[np.bool_]:
    earliest = np.full(inputs.max() + 1, splits.max())
    np.minimum.at(earliest, inputs, splits)
    return splits > earliest[inputs]
