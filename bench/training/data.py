"""Each seed's data, made once and given to every arm."""

import functools

import jax
import numpy as np
from jax import Array

from bench.core.protocol import Budget
from bench.core.track import Track
from bench.core.types import PyTree, Split
from bench.errors import InputError, blamed_on
from bench.training.runtime import Runtime, shapes_of
from bench.training.streams import Stream

SEED = jax.ShapeDtypeStruct((), np.uint32)


class Data:
    """A split is generated when it is first asked for, so the tuning seeds never have test data."""

    def __init__(self, track: Track, budget: Budget, runtime: Runtime):
        self.track, self.budget = track, budget
        self.source = jax.device_put(track.source, runtime.placement.everywhere)
        counts: dict[Split, int] = {
            "train": budget.n_train,
            "validation": budget.n_val,
            "test": budget.n_test,
        }
        with blamed_on(f"The track {track.name}"):
            self._generators = {
                split: runtime.compile(functools.partial(_generate, track, split, count), SEED)
                for split, count in counts.items()
            }
        self._made: dict[tuple[int, Split], PyTree] = {}

    def shapes(self, split: Split) -> PyTree:
        return shapes_of(self._generators[split].lowered.out_info)

    def examples(self, seed: int, split: Split) -> PyTree:
        if (seed, split) not in self._made:
            self._made[seed, split] = jax.device_get(self._generators[split].ready()(np.uint32(seed)))
        return self._made[seed, split]


def _generate(track: Track, split: Split, count: int, seed: Array) -> PyTree:
    examples = track.generate(Stream[split.upper()].key(seed), split, count)
    shapes = [np.shape(column) for column in jax.tree.leaves(examples)]
    if not shapes or any(shape[:1] != (count,) for shape in shapes):
        raise InputError(
            f"The track {track.name!r} was asked for {count} {split} examples, but gave arrays of "
            f"the shapes {shapes}. Each must have one row per example."
        )
    return examples
