"""Splits of fixed data: no input or group is in two of them, and the budget does not grow with them."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.errors import InputError, require_number
from bench.core.protocol import Budget
from bench.core.types import PyTree, Split

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
CAVEAT = (
    "The data is fixed, so seeds vary only initialisation and batch order. "
    "The result holds for this data and this split, and says nothing of another sample."
)

_KEYS: Mapping[Split, str] = {"train": "n_train", "validation": "n_val", "test": "n_test"}
# Time steps that one lane computes, which is what a run's duration follows.
_POSITIONS: Mapping[Split, int] = {"train": 240_000, "validation": 50_000, "test": 400_000}
_POSITIONS_PER_BATCH = 800
_LEAST_STEPS, _MOST_STEPS = 100, 600
_LEAST_EPOCHS, _MOST_EPOCHS = 5, 100  # `quick` trains a fifth of them
_LEAST_SCORED, _MOST_SCORED = 32, 20_000
Ids = NDArray[np.intp]
Mask = NDArray[np.bool_]


def require_holdout(name: str, fraction: float, blocks: int) -> None:
    require_number(name, fraction)
    if blocks * fraction >= 1:
        raise InputError(f"{name}={fraction} leaves nothing to train on. It must be below {1 / blocks:.3g}.")


def budget_for(counts: Mapping[Split, int], lengths: Mapping[Split, int]) -> Budget:
    """About the same work whatever there is: `counts` examples of `lengths` time steps."""
    batch_size = int(min(np.clip(_POSITIONS_PER_BATCH // lengths["train"], 8, 64), counts["train"]))
    steps = np.clip(_POSITIONS["train"] // (lengths["train"] * batch_size), _LEAST_STEPS, _MOST_STEPS)
    n_train = min(counts["train"], int(steps) // _LEAST_EPOCHS * batch_size)
    epochs = int(np.clip(steps * batch_size // n_train, _LEAST_EPOCHS, _MOST_EPOCHS))
    n_val, n_test = (
        min(counts[split], int(np.clip(_POSITIONS[split] // lengths[split], _LEAST_SCORED, _MOST_SCORED)))
        for split in SPLITS[1:]
    )
    return Budget(epochs, batch_size, n_train, n_val, n_test)


def fixed_examples(
    examples: Mapping[Split, PyTree], labels: Mapping[Split, Ids] | None = None
) -> Callable[[Array, Split, int], PyTree]:
    """A track's `generate`, which gives every seed the same examples. A sample is stratified by `labels`."""

    def generate(key: Array, split: Split, count: int) -> PyTree:
        available = len(jax.tree.leaves(examples[split])[0])
        if count > available:
            raise InputError(
                f"protocol.{_KEYS[split]} asks for {count:,} examples, but the {split} split has "
                f"{available:,}. Ask for at most that many."
            )
        # At random, because a regular stride could meet a season at the same phase every time.
        order = np.random.RandomState(0).permutation(available)
        if labels is not None:
            places, sizes = _places_in_class(labels[split][order])
            order = order[np.argsort(places / sizes, kind="stable")]
        chosen = np.sort(order[:count])
        return jax.tree.map(lambda column: jnp.asarray(column[chosen]), examples[split])

    return generate


def describe_sizes(counts: Mapping[Split, int], budget: Budget, noun: str) -> list[str]:
    sentences = [
        f"{noun.capitalize()}: {counts['train']:,} for training, {counts['validation']:,} for validation "
        f"and {counts['test']:,} for the test."
    ]
    sampled = [
        f"protocol.{key}={getattr(budget, key)} of {counts[split]:,}"
        for split, key in _KEYS.items()
        if getattr(budget, key) < counts[split]
    ]
    if sampled:
        sentences.append(
            "Unless the protocol sets other sizes, a fixed random sample is used, to keep the run short: "
            f"{', '.join(sampled)}."
        )
    return sentences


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


def stratified_splits(units: Ids, labels: Ids, held_out: int, holdout: float) -> Ids:
    """As `assign_splits`, within each class. A unit counts for its rarest class. Training comes first."""
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    _, seen_at, labels, counts = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    rarity = np.argsort(np.lexsort((seen_at, counts)))
    strata = np.full(len(first), len(counts))
    np.minimum.at(strata, unit_of, rarity[labels])
    order = np.argsort(first)[np.random.RandomState(0).permutation(len(first))]
    places, sizes = _places_in_class(strata[order])
    each = np.minimum(np.maximum(1, np.round(holdout * sizes)), (sizes - 1) // held_out).astype(np.intp)
    split_of = np.empty_like(order)
    split_of[order] = np.where(places < held_out * each, 1 + places // np.maximum(each, 1), 0)
    return split_of[unit_of]


def _places_in_class(labels: Ids) -> tuple[Ids, Ids]:
    """For each label, how many of its class come before it, and how many there are."""
    sizes, order = np.bincount(labels), np.argsort(labels, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(labels)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return places, sizes[labels]


def repeats_earlier_split(inputs: Ids, splits: Ids) -> Mask:
    earliest = np.full(inputs.max() + 1, splits.max())
    np.minimum.at(earliest, inputs, splits)
    return splits > earliest[inputs]
