"""A seed's data: its random streams, its examples, and the batches that are cut from them."""

import enum
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError, blamed_on
from bench.core.protocol import FIRST_TUNING_SEED, Budget
from bench.core.track import Batch, Predict, Track
from bench.core.types import PyTree, Split
from bench.training.compilation.identity import digest, digest_of_arrays
from bench.training.devices.memory import Workload, bytes_of, limit_of
from bench.training.devices.placement import Placement, host_device
from bench.training.runtime import Runtime, shapes_of

SEED = jax.ShapeDtypeStruct((), np.uint32)


class Stream(enum.IntEnum):
    """A seed's separate streams of randomness. Their numbers are part of every track's version."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    ORDER = 3
    WEIGHTS = 4
    NOISE = 5
    AUGMENT = 6
    INIT = 7

    def key(self, seed: Array | int) -> Array:
        return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), self.value)


class Data:
    """Each seed's examples, made once and given to every arm.

    A split is generated when it is first asked for, so the tuning seeds never have test data.
    """

    def __init__(self, track: Track, budget: Budget, runtime: Runtime):
        self.track, self.budget = track, budget
        self.source = runtime.placement.put(track.source)
        self._sources = {runtime.placement.devices: self.source}
        self._workload = Workload(f"The data of {track.name}", "protocol.n_train, track.length or seeds")
        with blamed_on(f"The track {track.name}"):
            self._generators = {
                split: runtime.compile(
                    functools.partial(_generate, track, split, count), SEED, workload=self._workload
                )
                for split, count in budget.counts.items()
            }
        self._made: dict[tuple[int, Split], PyTree] = {}
        self._digests: dict[tuple[int, Split], str] = {}
        # A metric in NumPy is in no program, so the store knows it by a score. A faulty one fails here.
        self._metric_digest = [self._score_of_noise(runtime)] if track.metric.in_numpy else []

    def require_room(self, seeds: int) -> None:
        """Every seed's data stays in the host's memory until the run ends."""
        self._workload.require(
            seeds * bytes_of(list(map(self.shapes, self._generators))),
            limit_of(host_device()),
        )

    def source_on(self, placement: Placement) -> PyTree:
        if placement.devices not in self._sources:
            self._sources[placement.devices] = placement.put(self.track.source)
        return self._sources[placement.devices]

    def shapes(self, split: Split) -> PyTree:
        return self._generators[split].results

    def examples(self, seed: int, split: Split) -> PyTree:
        if (seed, split) not in self._made:
            self._made[seed, split] = jax.device_get(self._generators[split].ready()(np.uint32(seed)))
        return self._made[seed, split]

    def digest(self, seed: int, split: Split) -> str:
        """A digest of the very numbers that a lane reads."""
        if (seed, split) not in self._digests:
            self._digests[seed, split] = digest(
                self._source_digest,
                digest_of_arrays(self.examples(seed, split)),
                *(self._metric_digest if split != "train" else ()),
            )
        return self._digests[seed, split]

    @functools.cached_property
    def _source_digest(self) -> str:
        return digest_of_arrays(self.track.source)

    def _score_of_noise(self, runtime: Runtime) -> float:
        arguments = self.track.source, self.examples(FIRST_TUNING_SEED, "validation")
        with blamed_on(f"The metric of {self.track.name}"):
            tally = runtime.compile(functools.partial(_tally_of_noise, self.track), *shapes_of(arguments))
        return self.track.metric.value(tally.ready()(*arguments))


def _tally_of_noise(track: Track, source: PyTree, examples: PyTree) -> PyTree:
    """Predictions from nearly exact to random, since a tolerance or a cut-off shows only near the truth."""
    batch = track.batch(source, examples)
    shape = jax.eval_shape(next(iter(track.references.values()))(batch, batch), batch.x).shape
    sizes = jnp.expand_dims(jnp.geomspace(1e-4, 1, shape[0]), range(1, len(shape)))
    if shape == batch.y.shape:
        noise = batch.y + sizes * (jnp.roll(batch.y, 1, 0) - batch.y)
    else:
        noise = jax.random.normal(jax.random.key(0), shape)
        if shape[:-1] == batch.y.shape:  # logits
            noise -= jnp.log(sizes) * jax.nn.one_hot(batch.y.astype(int), shape[-1])
    return track.metric.tally(lambda x: noise, batch)


def _generate(track: Track, split: Split, count: int, seed: Array) -> PyTree:
    examples = track.for_seed(seed).generate(Stream[split.upper()].key(seed), split, count)
    shapes = [np.shape(column) for column in jax.tree.leaves(examples)]
    if not shapes or any(shape[:1] != (count,) for shape in shapes):
        raise InputError(
            f"The track {track.name!r} was asked for {count} {split} examples, but gave arrays of "
            f"the shapes {shapes}. Each must have one row per example."
        )
    return examples


def count_of(examples: PyTree) -> int:
    return len(jax.tree.leaves(examples)[0])


def first_of(examples: PyTree) -> PyTree:
    return jax.tree.map(lambda column: column[0], examples)


def batch_at(track: Track, source: PyTree, examples: PyTree, order: Array, number: Array, size: int) -> Batch:
    """Batch `number` of `order`. A short last batch is filled with examples that have no weight."""
    size = min(size, len(order))
    positions = number * size + jnp.arange(size)
    rows = order[positions % len(order)]
    batch = track.batch(source, jax.tree.map(lambda column: column[rows], examples))
    real = jnp.expand_dims(positions < len(order), range(1, batch.weights.ndim))
    return batch._replace(weights=jnp.where(real, batch.weights, 0))


def score_split(track: Track, predict: Predict, source: PyTree, examples: PyTree, batch_size: int) -> PyTree:
    """The track's metric for any predictor, tallied batch by batch. `Metric.value` makes a number of it."""
    order = jnp.arange(count_of(examples))

    def tally(number: Array) -> PyTree:
        return track.metric.tally(predict, batch_at(track, source, examples, order, number, batch_size))

    tallies = jax.lax.map(tally, jnp.arange(math.ceil(len(order) / batch_size)))
    if track.metric.in_numpy:
        return jax.tree.map(lambda rows: jax.lax.collapse(rows, 0, 2), tallies)
    return track.metric.finish(jax.tree.map(lambda sums: sums.sum(0), tallies))
