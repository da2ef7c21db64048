"""What tracks on fixed data share: a budget that does not grow with the data, and its account."""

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


def require_holdout(name: str, share: float, blocks: int) -> None:
    require_number(name, share)
    if blocks * share >= 1:
        raise InputError(f"{name}={share} leaves nothing to train on. It must be below {1 / blocks:.3g}.")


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


def chooser(examples: Mapping[Split, PyTree]) -> Callable[[Array, Split, int], PyTree]:
    """A track's `generate`, which gives every seed the same examples."""

    def generate(key: Array, split: Split, count: int) -> PyTree:
        available = len(jax.tree.leaves(examples[split])[0])
        if count > available:
            raise InputError(
                f"protocol.{_KEYS[split]} asks for {count:,} examples, but the {split} split has "
                f"{available:,}. Ask for at most that many."
            )
        # At random, because a regular stride could meet a season at the same phase every time.
        chosen = np.sort(np.random.RandomState(0).permutation(available)[:count])
        return jax.tree.map(lambda column: jnp.asarray(column[chosen]), examples[split])

    return generate


def sizes_in_words(counts: Mapping[Split, int], budget: Budget, noun: str) -> list[str]:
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
