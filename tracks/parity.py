"""Keep the running parity of a bit string, on strings longer than any in training.

    input   1 0 1 1 0 0 1
    target  1 1 0 1 1 1 0

Training strings have `length` bits and test strings `test_length`. Validation strings are halfway
between, since at the training length many settings are perfect and tuning could not tell them apart.
Both score only the positions past `length`.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.protocol import Budget
from bench.core.track import Track
from bench.core.types import Split
from bench.data.tokens.sizes import LONGEST, Size, chosen_size, require_between
from bench.data.tokens.synthetic import UNSCORED, Example, synthetic_track
from bench.errors import InputError
from bench.parts.metrics import ACCURACY


@dataclass(frozen=True, kw_only=True)
class ParitySize(Size):
    test_length: int


SIZES = {
    "small": ParitySize(
        vocabulary=2,
        length=12,
        test_length=48,
        budget=Budget(epochs=1, batch_size=16, n_train=4800, n_val=128, n_test=512),
    ),
    # The lengths of Delétang et al. (2023), arXiv:2207.02098.
    "paper": ParitySize(
        vocabulary=2,
        length=40,
        test_length=500,
        budget=Budget(epochs=100, batch_size=128, n_train=12_800, n_val=512, n_test=512),
    ),
}


def track(size: str = "small", length: int | None = None, test_length: int | None = None) -> Track:
    """A `length` alone keeps the size's ratio of the two lengths."""
    named = chosen_size(SIZES, size)
    if length is not None:
        require_between("length", length, 8, LONGEST)
        test_length = length * named.test_length // named.length if test_length is None else test_length
    chosen = chosen_size(SIZES, size, length=length, test_length=test_length)
    require_between("test_length", chosen.test_length, 1, 16 * LONGEST)
    if chosen.test_length <= chosen.length:
        raise InputError(
            f"The test strings are longer than those of training, so track.test_length must be above "
            f"{chosen.length}, not {chosen.test_length}."
        )
    lengths: dict[Split, int] = {
        "train": chosen.length,
        "validation": (chosen.length + chosen.test_length + 1) // 2,
        "test": chosen.test_length,
    }

    def draw(key: Array, split: Split) -> Example:
        bits = jax.random.bernoulli(key, shape=(lengths[split],)).astype(jnp.int32)
        scored = np.arange(len(bits)) >= (0 if split == "train" else chosen.length)
        return Example(bits, jnp.where(scored, jnp.cumsum(bits) % 2, UNSCORED))

    return synthetic_track(
        "parity",
        draw,
        chosen,
        answers=range(2),
        metric=ACCURACY,
        baseline="rnn_small",
        caveat=f"Only positions past the training length of {chosen.length} are scored, so chance may mean "
        "either that a model learnt nothing or that what it learnt does not carry on. The training loss "
        f"tells which. Tuning saw strings of {lengths['validation']} bits, the test {chosen.test_length}.",
    )
