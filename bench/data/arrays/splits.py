"""Splits of fixed data: no input or group is in two of them."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.errors import InputError, require_number
from bench.core.track import Fold
from bench.core.types import PyTree, Split

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
ONE_SPLIT = (
    "All seeds share one split. The luck of its test examples is measured, and that of its training "
    "examples is only estimated from it."
)

_KEYS: Mapping[Split, str] = {"train": "n_train", "validation": "n_val", "test": "n_test"}
Ids = NDArray[np.intp]
Mask = NDArray[np.bool_]


def require_holdout(name: str, fraction: float, blocks: int) -> None:
    require_number(name, fraction)
    if blocks * fraction >= 1:
        raise InputError(f"{name}={fraction} leaves nothing to train on. It must be below {1 / blocks:.3g}.")


def fixed_examples(examples: Mapping[Split, PyTree]) -> Callable[[Array, Split, int], PyTree]:
    """A track's `generate`, which gives every seed the same examples."""

    def generate(key: Array, split: Split, count: int) -> PyTree:
        _require_enough(split, count, available := len(jax.tree.leaves(examples[split])[0]))
        chosen = _sample(available, count)
        return jax.tree.map(lambda column: jnp.asarray(column[chosen]), examples[split])

    return generate


def rows_of_folds(
    folds: Sequence[Mapping[Split, Ids]], labels: Ids | None
) -> Callable[[Fold, Array, Split, int], Array]:
    """A track's `generate`, with the fold as a first argument. A sample is stratified by `labels`.

    All runs need arrays of one shape, so a smaller fold is padded with `~row`, for rows of its own split.
    """

    @functools.cache
    def table(split: Split, count: int) -> NDArray[np.int32]:
        every = [fold[split] for fold in folds]
        _require_enough(split, count, max(map(len, every)))
        chosen = [rows[_sample(len(rows), count, None if labels is None else labels[rows])] for rows in every]
        return np.array([np.append(rows, ~np.resize(rows, count - len(rows))) for rows in chosen], np.int32)

    return lambda fold, key, split, count: jnp.asarray(table(split, count))[fold]


def _require_enough(split: Split, count: int, available: int) -> None:
    if count > available:
        raise InputError(
            f"protocol.{_KEYS[split]} asks for {count:,} examples, but the {split} split has "
            f"{available:,}. Ask for at most that many."
        )


def _sample(available: int, count: int, labels: Ids | None = None) -> Ids:
    """A random sample of indices. A regular stride could meet a season at the same phase every time."""
    order = np.random.RandomState(0).permutation(available)
    if labels is not None:
        places, sizes = places_in_class(labels[order])
        order = order[np.argsort(places / sizes, kind="stable")]
    return np.sort(order[:count])


def content_hash(*arrays: NDArray[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def example_ids(x: NDArray[Any]) -> Ids:
    """A number for each example, the same for equal ones, counting up in order of first appearance."""
    seen: dict[bytes, int] = {}
    rows = x.reshape(len(x), -1) + 0  # which turns -0.0 into 0.0
    return np.fromiter((seen.setdefault(row.tobytes(), len(seen)) for row in rows), np.intp, len(rows))


def assign_splits(units: Ids, held_out: int, holdout: float, shuffle: bool, noun: str) -> Ids:
    """Each example's split: 0 for training, or a held-out split's number. Equal `units` stay together."""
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


def strata_of(units: Ids, labels: Ids) -> Ids:
    """Each example's stratum, which is the rank by rarity of the rarest class in its unit."""
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    _, seen_at, labels, counts = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    rarity = np.argsort(np.lexsort((seen_at, counts)))
    strata = np.full(len(first), len(counts))
    np.minimum.at(strata, unit_of, rarity[labels])
    return strata[unit_of]


def stratified_splits(units: Ids, labels: Ids, held_out: int, holdout: float) -> Ids:
    """Each example's split, drawn within each class. A unit counts for its rarest class.

    Training always keeps at least one unit of a class.
    """
    places, sizes = _shuffled_places(units, strata_of(units, labels))
    each = np.minimum(np.maximum(1, np.round(holdout * sizes)), (sizes - 1) // held_out).astype(np.intp)
    return np.where(places < held_out * each, 1 + places // np.maximum(each, 1), 0)


def folded_splits(units: Ids, strata: Ids, folds: int, holdout: float | None) -> list[Ids]:
    """Each example's stratified split in each fold. By default every unit is tested in one fold.

    Each stratum's units stand in a ring. A fold tests an arc of it, and validates on the next. A test has
    two units where there are six, so that their luck can be measured, and folds may then share some.
    """
    places, sizes = _shuffled_places(units, strata)
    arc = folds * holdout if holdout else min(1, folds / 4)  # in folds
    every = []
    for fold in range(folds):
        start, middle, end = (
            np.floor((fold + arcs * arc) * sizes / folds).astype(np.intp) for arcs in range(3)
        )
        most = (sizes - 1) // 2
        test = np.minimum(np.maximum(middle - start, 1 + (sizes >= 6)), most)
        validation, along = np.minimum(np.maximum(end - middle, 1), most), (places - start) % sizes
        every.append(np.select([along < test, along < test + validation], [2, 1], 0))
    return every


def _shuffled_places(units: Ids, strata: Ids) -> tuple[Ids, Ids]:
    """The position of each example's unit in a shuffle of its stratum, and the units in that stratum."""
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    order = np.argsort(first)[np.random.RandomState(0).permutation(len(first))]
    places, sizes = places_in_class(strata[first][order])
    at = np.argsort(order)[unit_of]
    return places[at], sizes[at]


def places_in_class(labels: Ids) -> tuple[Ids, Ids]:
    """Each label's position within its class, and the size of that class."""
    sizes, order = np.bincount(labels), np.argsort(labels, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(labels)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return places, sizes[labels]


def repeats_earlier_split(inputs: Ids, splits: Ids) -> Mask:
    earliest = np.full(inputs.max() + 1, splits.max())
    np.minimum.at(earliest, inputs, splits)
    return splits > earliest[inputs]
