"""Recall the value that a key was given earlier in the sequence.

    input   a 3 b 1 a 3 c 1 b 1
    scored          3       1

Keys come from the lower half of the vocabulary and values from the upper. A key keeps the value
that it first gets in a sequence. Training predicts every next token; the score counts only the values
of keys seen before. From MAD: Poli et al. (2024), arXiv:2403.17844.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench import Budget, Track
from bench.parts import (
    LONGEST,
    MAD_BUDGET,
    MOST_TOKENS,
    Example,
    Size,
    Split,
    chosen_size,
    first_places,
    interleaved,
    next_token_example,
    references,
    require_between,
    synthetic_track,
)

SIZES = {
    "small": Size(
        vocabulary=16,
        length=16,
        budget=Budget(epochs=1, batch_size=16, n_train=24_000, n_val=256, n_test=1024),
    ),
    "hard": Size(
        vocabulary=24,
        length=24,
        budget=Budget(epochs=1, batch_size=16, n_train=24_000, n_val=256, n_test=1024),
    ),
    "paper": Size(vocabulary=16, length=128, budget=MAD_BUDGET),
}
CAVEAT = "Keys are few and come back often, so a small state is enough. `mqar` asks for more memory."


def track(size: str = "small", length: int | None = None, vocabulary: int | None = None) -> Track:
    chosen = chosen_size(SIZES, size, length=length, vocabulary=vocabulary)
    require_between("vocabulary", chosen.vocabulary, 4, MOST_TOKENS)
    return recall_track("recall", chosen)


def recall_track(name: str, size: Size, noise_tokens: int = 0, noise: float = 0.0) -> Track:
    """Builds a recall track whose vocabulary is the keys, the values and then `noise_tokens` tokens of noise.

    `noise` is the fraction of the slots for pairs that noise fills.
    """
    require_between("length", size.length, 16, LONGEST, even=True)
    slots, first_noise = size.length // 2, size.vocabulary - noise_tokens
    values = range(first_noise // 2, first_noise)

    def draw(key: Array, split: Split) -> Example:
        for_tokens, for_noise, for_probe = jax.random.split(key, 3)
        lows = np.array([0, values.start, first_noise, first_noise])[:, None]
        highs = np.array([values.start, values.stop, size.vocabulary, size.vocabulary])[:, None]
        keys, offered, *filler = jax.random.randint(for_tokens, (4, slots), lows, highs)
        # The last pair repeats an earlier one, so that every sequence has something to recall.
        probe, places = jax.random.randint(for_probe, (), 0, slots - 1), np.arange(slots)
        keys = keys.at[-1].set(keys[probe])
        is_noise = jax.random.bernoulli(for_noise, noise, (slots,)) & (places != probe) & (places < slots - 1)
        first = first_places(jnp.where(is_noise, -1 - places, keys))
        tokens = interleaved(*jnp.where(is_noise, jnp.stack(filler), jnp.stack([keys, offered[first]])))
        return next_token_example(tokens, interleaved(False, first < places), split)

    simple = {"commonest": references.commonest(size.vocabulary, values)}
    return synthetic_track(name, draw, size, answers=values, references=simple, caveat=CAVEAT)
