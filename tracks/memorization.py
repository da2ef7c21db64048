"""Learn one fixed map from keys to values, whose values never appear in the input.

    input   b ? a ? d ? b ?
    scored    7   2   5   7

The map is the same in every split and for every seed; the sequences of keys differ. From MAD:
Poli et al. (2024), arXiv:2403.17844.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench import Budget, Track
from bench.parts import (
    LONGEST,
    MAD_BUDGET,
    MOST_TOKENS,
    UNSCORED,
    Example,
    Size,
    Split,
    chosen_size,
    interleaved,
    require_between,
    synthetic_track,
)

SIZES = {
    "small": Size(
        vocabulary=256, length=16, budget=Budget(epochs=3, batch_size=16, n_train=256, n_val=256, n_test=1024)
    ),
    "paper": Size(vocabulary=256, length=32, budget=replace(MAD_BUDGET, n_train=256)),
}


def track(size: str = "small", length: int | None = None, vocabulary: int | None = None) -> Track:
    chosen = chosen_size(SIZES, size, length=length, vocabulary=vocabulary)
    require_between("length", chosen.length, 16, LONGEST, even=True)
    require_between("vocabulary", chosen.vocabulary, 5, MOST_TOKENS)
    prompt = chosen.vocabulary - 1
    keys = prompt // 2
    # NumPy promises that this generator's numbers never change.
    value_of = keys + np.random.RandomState(0).permutation(keys)

    def draw(key: Array, split: Split) -> Example:
        asked = jax.random.randint(key, (chosen.length // 2,), 0, keys)
        return Example(interleaved(asked, prompt), interleaved(UNSCORED, jnp.asarray(value_of)[asked]))

    return synthetic_track(
        "memorization",
        draw,
        chosen,
        answers=range(keys, 2 * keys),
        caveat="The test asks for the facts that training gave, in new orders. It shows how fast weights "
        "store them, and needs no context beyond the token before.",
    )
