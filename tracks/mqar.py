"""Multi-query associative recall: some pairs, and then each key once more, at a random distance.

    input   a 3 b 1 c 2 b _ _ _ a _ c _
    scored              1       3   2

Keys are distinct, and so are values. A query stands 2i places after the pairs, where i is drawn with
the weight (i + 1)^-0.99. From Zoology: Arora et al. (2023), arXiv:2312.04927.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench import Budget, InputError, Track
from bench.parts import (
    ACCURACY,
    LONGEST,
    MOST_TOKENS,
    UNSCORED,
    Example,
    Size,
    Split,
    chosen_size,
    distinct,
    interleaved,
    references,
    require_between,
    synthetic_track,
)


@dataclass(frozen=True, kw_only=True)
class QuerySize(Size):
    pairs: int


FILLER = 0
POWER = -0.99
PUBLISHED_PAIRS = {64: 4, 128: 8, 256: 16, 512: 64}  # by length
SIZES = {
    "small": QuerySize(
        vocabulary=32,
        length=16,
        pairs=4,
        budget=Budget(epochs=1, batch_size=16, n_train=12800, n_val=256, n_test=1024),
    ),
    "hard": QuerySize(
        vocabulary=64,
        length=32,
        pairs=8,
        budget=Budget(epochs=1, batch_size=16, n_train=12800, n_val=256, n_test=1024),
    ),
    "paper": QuerySize(
        vocabulary=8192,
        length=64,
        pairs=4,
        budget=Budget(epochs=64, batch_size=64, n_train=100_000, n_val=3000, n_test=3000),
    ),
}


def track(
    size: str = "small", length: int | None = None, vocabulary: int | None = None, pairs: int | None = None
) -> Track:
    """Builds the track. With `size="paper"`, a published `length` sets `pairs`, and any other needs it."""
    if size == "paper" and length is not None and pairs is None:
        pairs = published_pairs(length)
    chosen = chosen_size(SIZES, size, length=length, vocabulary=vocabulary, pairs=pairs)
    require_room(chosen)
    keys, values = range(FILLER + 1, chosen.vocabulary // 2), range(chosen.vocabulary // 2, chosen.vocabulary)
    slots = chosen.length // 2 - chosen.pairs
    log_weights = POWER * np.log(np.arange(1, slots + 1, dtype=np.float32))

    def draw(key: Array, split: Split) -> Example:
        for_keys, for_values, for_slots = jax.random.split(key, 3)
        asked = keys.start + distinct(for_keys, chosen.pairs, len(keys))
        answers = values.start + distinct(for_values, chosen.pairs, len(values))
        # The largest after Gumbel noise are a weighted draw without replacement.
        _, offsets = jax.lax.top_k(log_weights + jax.random.gumbel(for_slots, (slots,)), chosen.pairs)
        places = 2 * (chosen.pairs + offsets)
        x = jnp.append(interleaved(asked, answers), jnp.full(2 * slots, FILLER)).at[places].set(asked)
        return Example(x, jnp.full(chosen.length, UNSCORED).at[places].set(answers))

    return synthetic_track(
        "mqar",
        draw,
        chosen,
        answers=values,
        metric=ACCURACY,
        references={"commonest": references.commonest(chosen.vocabulary, values)},
        caveat="Recall is learnt suddenly, after a plateau near 1/pairs. A model that is still on it "
        "may only need more steps.",
    )


def published_pairs(length: int) -> int:
    require_between("length", length, 8, LONGEST, even=True)
    if length not in PUBLISHED_PAIRS:
        lengths = ", ".join(map(str, PUBLISHED_PAIRS))
        raise InputError(f"The published lengths are {lengths}. For track.length={length}, set track.pairs.")
    return PUBLISHED_PAIRS[length]


def require_room(size: QuerySize) -> None:
    require_between("length", size.length, 8, LONGEST, even=True)
    require_between("vocabulary", size.vocabulary, 12, MOST_TOKENS)
    require_between("pairs", size.pairs, 2, LONGEST)
    for option, least in (("length", 4 * size.pairs), ("vocabulary", 2 * size.pairs + 2)):
        if getattr(size, option) < least:
            raise InputError(
                f"{size.pairs} pairs need a track.{option} of at least {least}, not {getattr(size, option)}. "
                "Raise it, or lower track.pairs."
            )
