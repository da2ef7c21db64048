"""Keep the running parity of a bit string, on strings longer than any in training.

    input   1 0 1 1 0 0 1
    target  1 1 0 1 1 1 0

Training strings have `length` bits and test strings `test_length`. Only positions past `length` are scored.
"""

import jax
import jax.numpy as jnp
from jax import Array

from bench import Budget, Track
from bench.parts import LongerTest, chosen_lengths, extrapolation_track

SIZES = {
    "small": LongerTest(
        vocabulary=2,
        length=12,
        test_length=48,
        budget=Budget(epochs=1, batch_size=16, n_train=4800, n_val=128, n_test=512),
    ),
    # The lengths of Grazzi et al. (2025), arXiv:2411.12537, and their one answer for each string.
    "hard": LongerTest(
        vocabulary=2,
        length=40,
        test_length=256,
        one_answer=True,
        budget=Budget(epochs=1, batch_size=16, n_train=4800, n_val=64, n_test=256),
    ),
    # The lengths of Delétang et al. (2023), arXiv:2207.02098.
    "paper": LongerTest(
        vocabulary=2,
        length=40,
        test_length=500,
        budget=Budget(epochs=100, batch_size=128, n_train=12_800, n_val=512, n_test=512),
    ),
}


def track(size: str = "small", length: int | None = None, test_length: int | None = None) -> Track:
    """Builds the track. If only `length` is given, `test_length` grows in proportion."""
    chosen = chosen_lengths(SIZES, size, length, test_length)
    return extrapolation_track("parity", chosen, bits, parities, answers=range(2))


def bits(key: Array, length: int) -> Array:
    return jax.random.bernoulli(key, shape=(length,)).astype(jnp.int32)


def parities(x: Array) -> Array:
    return jnp.cumsum(x) % 2
