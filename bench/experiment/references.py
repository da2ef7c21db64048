"""Scores the track's reference predictors on each paired seed's own data."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.track import Batch, Track
from bench.core.types import PyTree, Split
from bench.errors import blamed_on
from bench.training import scoring
from bench.training.data import Data
from bench.training.runtime import Runtime, shapes_of

MOST_FITTED = 50_000  # examples that a reference is fitted on, spread over the split, to bound memory
_SPLITS: tuple[Split, ...] = ("train", "validation", "test")


class References:
    def __init__(self, data: Data, runtime: Runtime):
        self._data = data
        self._by_seed: dict[int, dict[str, Array]] = {}
        scores = functools.partial(_scores, data.track, data.budget.batch_size)
        with blamed_on(f"A reference predictor of {data.track.name}"):
            self._program = runtime.compile(scores, shapes_of(data.source), *map(data.shapes, _SPLITS))

    def scores(self, seeds: Sequence[int]) -> dict[str, list[float]]:
        """For each reference, in the track's order, its test score on every seed."""
        data = self._data
        for seed in seeds:
            if seed not in self._by_seed:
                splits = (data.examples(seed, split) for split in _SPLITS)
                self._by_seed[seed] = jax.device_get(self._program.ready()(data.track.source, *splits))
        return {name: [float(self._by_seed[seed][name]) for seed in seeds] for name in data.track.references}


def _scores(
    track: Track, batch_size: int, source: PyTree, train: PyTree, validation: PyTree, test: PyTree
) -> dict[str, Array]:
    def whole(examples: PyTree) -> Batch:
        count = scoring.count_of(examples)
        rows = jnp.arange(0, count, -(-count // MOST_FITTED))
        return track.batch(source, jax.tree.map(lambda column: column[rows], examples))

    return {
        name: scoring.score(track, fit(whole(train), whole(validation)), source, test, batch_size)
        for name, fit in track.references.items()
    }
