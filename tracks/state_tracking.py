"""Keep the running product of a word over a group, on words longer than any in training.

    input   2 4 1 3      in Z5, which adds modulo 5
    target  2 1 2 0

A token is a permutation, numbered in lexicographic order, and each is applied after those before it.
Z5 rotates five items, S3 and S5 permute three and five, and A5 is the even half of S5. A transformer or a
diagonal recurrence of fixed depth is thought unable to track A5 or S5.
Merrill et al. (2024), arXiv:2404.08819.
"""

import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench import Budget, Track
from bench.parts import LongerTest, chosen_lengths, extrapolation_track, require_choice

Permutation = tuple[int, ...]


def is_even(permutation: Permutation) -> bool:
    return sum(first > second for first, second in itertools.combinations(permutation, 2)) % 2 == 0


GROUPS: dict[str, list[Permutation]] = {
    "Z5": [tuple((place + turn) % 5 for place in range(5)) for turn in range(5)],
    "S3": list(itertools.permutations(range(3))),
    "A5": list(filter(is_even, itertools.permutations(range(5)))),
    "S5": list(itertools.permutations(range(5))),
}
SIZES = {
    "small": LongerTest(
        vocabulary=6,
        length=12,
        test_length=48,
        budget=Budget(epochs=1, batch_size=16, n_train=4800, n_val=128, n_test=512),
    ),
    "paper": LongerTest(
        vocabulary=6,
        length=32,
        test_length=512,
        budget=Budget(epochs=20, batch_size=128, n_train=128_000, n_val=512, n_test=512),
    ),
}


def track(
    size: str = "small", group: str = "S3", length: int | None = None, test_length: int | None = None
) -> Track:
    """Builds the track. If only `length` is given, `test_length` grows in proportion."""
    require_choice("track.group", group, tuple(GROUPS))
    table = multiplication_table(GROUPS[group])
    chosen = replace(chosen_lengths(SIZES, size, length, test_length), vocabulary=len(table))

    def word(key: Array, length: int) -> Array:
        return jax.random.randint(key, (length,), 0, len(table), jnp.int32)

    def products(x: Array) -> Array:
        def step(so_far: Array, token: Array) -> tuple[Array, Array]:
            product = jnp.asarray(table)[so_far, token]
            return product, product

        return jax.lax.scan(step, jnp.int32(0), x)[1]

    return extrapolation_track("state_tracking", chosen, word, products, answers=range(len(table)))


def multiplication_table(elements: list[Permutation]) -> np.ndarray:
    """`table[a, b]` is the number of a followed by b."""
    number = {element: at for at, element in enumerate(elements)}
    rows = [[number[tuple(then[place] for place in first)] for then in elements] for first in elements]
    return np.array(rows, np.int32)
