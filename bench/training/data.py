"""Each seed's data, made once and given to every arm."""

import functools

import jax
import numpy as np
from jax import Array

from bench.core.errors import InputError, blamed_on
from bench.core.protocol import Budget
from bench.core.track import Track
from bench.core.types import PyTree, Split
from bench.training.compilation.identity import digest, digest_of_arrays
from bench.training.devices.memory import Purpose, bytes_of, limit_of
from bench.training.devices.placement import Placement
from bench.training.runtime import Runtime, shapes_of
from bench.training.streams import Stream

SEED = jax.ShapeDtypeStruct((), np.uint32)


class Data:
    """A split is generated when it is first asked for, so the tuning seeds never have test data."""

    def __init__(self, track: Track, budget: Budget, runtime: Runtime):
        self.track, self.budget = track, budget
        self.source = runtime.placement.put(track.source)
        self._sources = {runtime.placement.devices: self.source}
        self._purpose = Purpose(f"The data of {track.name}", "protocol.n_train, track.length or seeds")
        with blamed_on(f"The track {track.name}"):
            self._generators = {
                split: runtime.compile(
                    functools.partial(_generate, track, split, count), SEED, purpose=self._purpose
                )
                for split, count in budget.counts.items()
            }
        self._made: dict[tuple[int, Split], PyTree] = {}
        self._digests: dict[tuple[int, Split], str] = {}

    def require_room(self, seeds: int) -> None:
        """Every seed's data stays in the host's memory until the run ends."""
        self._purpose.require(
            seeds * bytes_of(list(map(self.shapes, self._generators))),
            limit_of(jax.local_devices(backend="cpu")[0]),
        )

    def source_on(self, placement: Placement) -> PyTree:
        if placement.devices not in self._sources:
            self._sources[placement.devices] = placement.put(self.track.source)
        return self._sources[placement.devices]

    def shapes(self, split: Split) -> PyTree:
        return shapes_of(self._generators[split].lowered.out_info)

    def examples(self, seed: int, split: Split) -> PyTree:
        if (seed, split) not in self._made:
            self._made[seed, split] = jax.device_get(self._generators[split].ready()(np.uint32(seed)))
        return self._made[seed, split]

    def digest(self, seed: int, split: Split) -> str:
        """Of the very numbers that a lane reads."""
        if (seed, split) not in self._digests:
            self._digests[seed, split] = digest(
                self._source_digest, digest_of_arrays(self.examples(seed, split))
            )
        return self._digests[seed, split]

    @functools.cached_property
    def _source_digest(self) -> str:
        return digest_of_arrays(self.track.source)


def _generate(track: Track, split: Split, count: int, seed: Array) -> PyTree:
    examples = track.generate(Stream[split.upper()].key(seed), split, count)
    shapes = [np.shape(column) for column in jax.tree.leaves(examples)]
    if not shapes or any(shape[:1] != (count,) for shape in shapes):
        raise InputError(
            f"The track {track.name!r} was asked for {count} {split} examples, but gave arrays of "
            f"the shapes {shapes}. Each must have one row per example."
        )
    return examples
