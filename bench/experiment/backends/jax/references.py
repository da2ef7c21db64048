"""Scores the track's reference predictors on each paired seed's own data."""

import functools
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError, blamed_on
from bench.core.track import Batch, Metric, Predict, Track
from bench.core.types import PyTree, Split
from bench.training.data import SEED, Data, count_of, score_split
from bench.training.runtime import Runtime, shapes_of

Taken: TypeAlias = Mapping[str, np.ndarray]  # a track's readings by name, with a row for each seed

MOST_FITTED = 50_000  # examples that a reference is fitted on, spread over the split, to bound memory
_SPLITS: tuple[Split, ...] = ("train", "validation", "test")


class References:
    def __init__(self, data: Data, runtime: Runtime):
        self._data = data
        self._by_seed: dict[int, dict[str, tuple[float, PyTree]]] = {}
        scores = functools.partial(_scores, data.track, data.budget.batch_size)
        with blamed_on(f"A reference predictor of {data.track.name}"):
            self._program = runtime.compile(scores, shapes_of(data.source), SEED, *map(data.shapes, _SPLITS))

    def scores(self, seeds: Sequence[int]) -> dict[str, list[float]]:
        """Each reference's test score on every seed, in the track's order."""
        rows = list(map(self._of_seed, seeds))
        return {name: [row[name][0] for row in rows] for name in self._data.track.references}

    def readings(self, seeds: Sequence[int]) -> dict[str, Taken]:
        rows = list(map(self._of_seed, seeds))
        return {
            name: jax.tree.map(lambda *values: np.stack(values), *(row[name][1] for row in rows))
            for name in self._data.track.references
        }

    def _of_seed(self, seed: int) -> dict[str, tuple[float, PyTree]]:
        if seed not in self._by_seed:
            splits = (self._data.examples(seed, split) for split in _SPLITS)
            track = self._data.track
            results = jax.device_get(self._program.ready()(track.source, np.uint32(seed), *splits))
            self._by_seed[seed] = {
                name: (track.metric.value(score), readings) for name, (score, readings) in results.items()
            }
        return self._by_seed[seed]


def readings_of(track: Track, predict: Predict, source: PyTree, examples: PyTree, batch_size: int) -> PyTree:
    """A predictor's readings in the track's order, which JAX would lose by sorting a plain dict."""
    if track.readings is None:
        return OrderedDict()
    metric = Metric("readings", track.readings.tally, track.readings.finish, False)  # type: ignore[arg-type]
    with blamed_on(f"The readings of {track.name}"):
        taken: PyTree = score_split(replace(track, metric=metric), predict, source, examples, batch_size)
        if not isinstance(taken, Mapping) or any(jnp.ndim(value) > 1 for value in taken.values()):
            raise InputError(f"The readings of {track.name} must be a dict of numbers and of 1-D curves.")
        return OrderedDict((str(name), jnp.asarray(value, jnp.float32)) for name, value in taken.items())


def _scores(
    track: Track,
    batch_size: int,
    source: PyTree,
    seed: Array,
    train: PyTree,
    validation: PyTree,
    test: PyTree,
) -> dict[str, tuple[Array, PyTree]]:
    def whole(examples: PyTree) -> Batch:
        count = count_of(examples)
        rows = jnp.arange(0, count, -(-count // MOST_FITTED))
        return track.batch(source, jax.tree.map(lambda column: column[rows], examples))

    def tested(predict: Predict) -> tuple[Array, PyTree]:
        arguments = track, predict, source, test, batch_size
        return score_split(*arguments), readings_of(*arguments)

    references = track.for_seed(seed).references
    return {name: tested(fit(whole(train), whole(validation))) for name, fit in references.items()}
