"""A seed's separate streams of randomness. Their numbers are part of every track's version."""

import enum

import jax
from jax import Array


class Stream(enum.IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    ORDER = 3
    WEIGHTS = 4
    NOISE = 5

    def key(self, seed: Array | int) -> Array:
        return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), self.value)
