"""`bench.examples`: a track's data for a model that the kit does not train."""

import os

import jax
import numpy as np

from bench.core.catalog import Named
from bench.core.track import Batch, Track
from bench.experiment.backends.jax.request import track_of
from bench.experiment.seeds import paired_seeds
from bench.training.data import Data
from bench.training.devices.placement import ask_for_one_device_per_core, choose_placement
from bench.training.runtime import Runtime, numerics


def examples(track: Track | Named = "dynamics", seed: int = 0) -> dict[str, Batch]:
    """The "train", "validation" and "test" examples that the kit's own arms get on this seed.

    Each has `x`, `y` and `weights` as NumPy arrays. A weight of 0 marks what is not scored.

    >>> splits = bench.examples("dynamics", seed=0)
    >>> splits["train"].x.shape[1:], splits["train"].y.shape[1:]
    ((8, 3), (1,))
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the GPU's memory is the caller's
    ask_for_one_device_per_core()
    (seed,), task = paired_seeds([seed]), track_of(track)
    with numerics(), Runtime(choose_placement()) as runtime:
        data = Data(task, task.budget, runtime)
        batches = {split: task.batch(data.source, data.examples(seed, split)) for split in task.budget.counts}
        return {split: _without_filling(jax.tree.map(np.array, batch)) for split, batch in batches.items()}


def _without_filling(batch: Batch) -> Batch:
    """Folds of unequal size are filled up with examples that have no weight."""
    is_real = batch.weights.reshape(len(batch.weights), -1).any(1)
    count = len(is_real) - int(is_real[::-1].argmax())
    return jax.tree.map(lambda rows: rows[:count], batch)
