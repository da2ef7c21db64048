"""Training budgets for the user's data. They depend on its size alone, and never on wall time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bench.core.protocol import Budget
from bench.core.types import Split

EPOCHS = 10  # on all the training examples, unless they are so few that it takes more
MOST_POSITIONS = 200_000_000  # time steps that one run trains on; epochs are cut first, then examples
_FEWEST_EPOCHS = 2
_STEPS_PER_EPOCH, _LARGEST_BATCH = 256, 256  # batches grow with the data, up to this size

# The time steps that a short run computes in each split, which determine how long it takes.
_POSITIONS: Mapping[Split, int] = {"train": 240_000, "validation": 50_000, "test": 400_000}
_POSITIONS_PER_BATCH = 800
_LEAST_STEPS, _MOST_STEPS = 100, 600
_LEAST_EPOCHS, _MOST_EPOCHS = 5, 100  # `quick` trains a fifth of them
_LEAST_SCORED, _MOST_SCORED = 32, 20_000


def whole_budget(counts: Mapping[Split, int], lengths: Mapping[Split, int]) -> Budget:
    """The budget for all `counts` examples of `lengths` time steps, at least as long as `short_budget`."""
    short, affordable = short_budget(counts, lengths), MOST_POSITIONS // lengths["train"]
    n_train = min(counts["train"], affordable // _FEWEST_EPOCHS)
    return Budget(
        epochs=max(min(EPOCHS, affordable // n_train), short.epochs * short.n_train // n_train),
        batch_size=int(np.clip(n_train // _STEPS_PER_EPOCH, short.batch_size, _LARGEST_BATCH)),
        n_train=n_train,
        n_val=min(counts["validation"], affordable // _FEWEST_EPOCHS),
        n_test=counts["test"],
    )


def short_budget(counts: Mapping[Split, int], lengths: Mapping[Split, int]) -> Budget:
    """A budget of about the same cost for any data, for smoke runs and for generated examples."""
    batch_size = int(min(np.clip(_POSITIONS_PER_BATCH // lengths["train"], 8, 64), counts["train"]))
    steps = np.clip(_POSITIONS["train"] // (lengths["train"] * batch_size), _LEAST_STEPS, _MOST_STEPS)
    n_train = min(counts["train"], int(steps) // _LEAST_EPOCHS * batch_size)
    epochs = int(np.clip(steps * batch_size // n_train, _LEAST_EPOCHS, _MOST_EPOCHS))
    scored: list[Split] = ["validation", "test"]
    n_val, n_test = (
        min(counts[split], int(np.clip(_POSITIONS[split] // lengths[split], _LEAST_SCORED, _MOST_SCORED)))
        for split in scored
    )
    return Budget(epochs, batch_size, n_train, n_val, n_test)


def size_keys(counts: Mapping[Split, int], budget: Budget) -> dict[str, Any]:
    """The keys of a report's `data` that give the number of examples, and any limit on those trained."""
    return {"examples": counts} | (
        {"most_trained": budget.n_train} if budget.n_train < counts["train"] else {}
    )


def describe_sizes(counts: Mapping[Split, int], noun: str) -> str:
    return (
        f"{noun.capitalize()}: {counts['train']:,} for training, {counts['validation']:,} for validation "
        f"and {counts['test']:,} for the test."
    )
