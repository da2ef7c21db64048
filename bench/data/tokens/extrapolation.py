"""Tracks on which a running answer is scored past the training length.

Validation sequences are halfway between the training and the test length, since at the training length
many settings are perfect and tuning could not tell them apart. Both score only the positions past it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bench.core.errors import InputError
from bench.core.track import Batch, Predict, Readings, Track
from bench.core.types import Split
from bench.data.metrics import ACCURACY, is_correct
from bench.data.tokens.sizes import LONGEST, Size, chosen_size, require_between
from bench.data.tokens.synthetic import UNSCORED, Example, synthetic_track


@dataclass(frozen=True, kw_only=True)
class LongerTest(Size):
    """The size of a track whose test sequences are longer than its training sequences.

    Args:
        test_length: The length of a test sequence.
        one_answer: Whether training scores only one random position, as if it had sequences of all lengths.
    """

    test_length: int
    one_answer: bool = False  # training sees it at one random position, as if it had strings of all lengths


def chosen_lengths(
    sizes: Mapping[str, LongerTest], size: str, length: int | None, test_length: int | None
) -> LongerTest:
    """The named size, with the training and test lengths that the user set.

    Args:
        sizes: The track's sizes, by name.
        size: The name of the size to start from.
        length: The training length, or None to keep the size's.
        test_length: The test length. None keeps the size's ratio of the two lengths.
    """
    named = chosen_size(sizes, size)
    if length is not None:
        require_between("length", length, 8, LONGEST)
        test_length = length * named.test_length // named.length if test_length is None else test_length
    chosen = chosen_size(sizes, size, length=length, test_length=test_length)
    require_between("test_length", chosen.test_length, 1, 16 * LONGEST)
    if chosen.test_length <= chosen.length:
        raise InputError(
            f"The test strings are longer than those of training, so track.test_length must be above "
            f"{chosen.length}, not {chosen.test_length}."
        )
    return chosen


def extrapolation_track(
    name: str,
    size: LongerTest,
    tokens: Callable[[Array, int], Array],
    targets: Callable[[Array], Array],
    answers: range,
) -> Track:
    """Builds a track that scores a running answer at positions past the training length.

    Args:
        name: The track's name.
        size: The vocabulary, lengths and budget.
        tokens: A function `(key, length)` that draws one sequence.
        targets: A function that gives a sequence's answer at every position.
        answers: The tokens that can be an answer.
    """
    lengths: dict[Split, int] = {
        "train": size.length,
        "validation": (size.length + size.test_length + 1) // 2,
        "test": size.test_length,
    }

    def draw(key: Array, split: Split) -> Example:
        x = tokens(key, lengths[split])
        scored: ArrayLike = np.arange(len(x)) >= (0 if split == "train" else size.length)
        if size.one_answer and split == "train":
            scored = np.arange(len(x)) == jax.random.randint(jax.random.fold_in(key, 1), (), 0, len(x))
        return Example(x, jnp.where(scored, targets(x), UNSCORED))

    def tally_by_position(predict: Predict, batch: Batch) -> tuple[Array, Array]:
        counts = batch.weights[:, -1]  # 0 for an example that only fills the batch
        return counts @ is_correct(predict(batch.x), jax.vmap(targets)(batch.x)), counts.sum()

    def accuracy(sums: tuple[Array, Array]) -> dict[str, Array]:
        return {"accuracy": sums[0] / sums[1]}

    track = synthetic_track(
        name,
        draw,
        size,
        answers=answers,
        metric=ACCURACY,
        baseline="rnn_small",
        caveat=f"Only positions past the training length of {size.length} are scored, so chance may mean "
        "either that a model learnt nothing or that what it learnt does not carry on. The accuracy by "
        f"position tells which. Tuning saw {lengths['validation']} positions, the test {size.test_length}.",
    )
    return replace(track, readings=Readings(tally_by_position, accuracy, "position", size.length))
