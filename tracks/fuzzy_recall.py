"""Recall the value that a key was given earlier, where both are runs of 1 to 3 tokens.

    input   _ _ a c b 2 1 b a c 3 a c b 2 1
    scored                            2 1

A run has no token twice, and ends where the vocabulary changes from keys to values or back. Held-out
keys all have 3 tokens, so that their end is known. Training predicts every next token; the score counts
only the values of keys seen before. From MAD: Poli et al. (2024), arXiv:2403.17844.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench import Budget, Track
from bench.parts import (
    LONGEST,
    MAD_BUDGET,
    Example,
    Size,
    Split,
    chosen_size,
    distinct,
    first_places,
    next_token_example,
    references,
    require_between,
    synthetic_track,
)

RUN = 3  # the most tokens of a key or a value
MOST_TOKENS = 2048  # so that a key's tokens fit into one int32
SIZES = {
    "small": Size(
        vocabulary=16,
        length=20,
        budget=Budget(epochs=1, batch_size=16, n_train=24_000, n_val=256, n_test=1024),
    ),
    "paper": Size(vocabulary=16, length=128, budget=MAD_BUDGET),
}


def track(size: str = "small", length: int | None = None, vocabulary: int | None = None) -> Track:
    chosen = chosen_size(SIZES, size, length=length, vocabulary=vocabulary)
    require_between("length", chosen.length, 4 * RUN, LONGEST)
    require_between("vocabulary", chosen.vocabulary, 2 * RUN + 1, MOST_TOKENS)
    padding = chosen.vocabulary - 1
    keys, values = range(padding // 2), range(padding // 2, padding)
    pairs = chosen.length // 2  # enough to fill the sequence even if every run is a single token

    def draw(key: Array, split: Split) -> Example:
        for_keys, for_values, for_probe = jax.random.split(key, 3)
        key_runs = runs(for_keys, pairs, keys, shortest=1 if split == "train" else RUN)
        first = first_places((key_runs + 1) @ (len(keys) + 1) ** np.arange(RUN))
        rows = jnp.hstack([key_runs, runs(for_values, pairs, values, shortest=1)[first]])
        fits = jnp.cumsum((rows >= 0).sum(1)) <= chosen.length - 2 * RUN
        # The last pair repeats an earlier one, so that every sequence has something to recall.
        probe = rows[jax.random.randint(for_probe, (), 0, fits.sum())]
        rows = jnp.vstack([jnp.where(fits[:, None], rows, -1), probe])
        recalled = jnp.outer(jnp.append(first < np.arange(pairs), True), jnp.arange(2 * RUN) >= RUN)
        # Close the gaps towards the end, which leaves the padding in front.
        present = rows.ravel() >= 0
        places = jnp.where(present, chosen.length - jnp.cumsum(present[::-1])[::-1], chosen.length)
        return next_token_example(
            jnp.full(chosen.length, padding).at[places].set(rows.ravel(), mode="drop"),
            jnp.zeros(chosen.length, bool).at[places].set(recalled.ravel(), mode="drop"),
            split,
        )

    return synthetic_track(
        "fuzzy_recall",
        draw,
        chosen,
        answers=values,
        references={"commonest": references.commonest(chosen.vocabulary, values)},
        caveat="A value's later tokens can often be told from its earlier ones, without the key.",
    )


def runs(key: Array, count: int, tokens: range, shortest: int) -> Array:
    """Draws `count` rows of distinct tokens, each padded with -1 after its end."""
    keys = jax.random.split(key, count + 1)
    whole = tokens.start + jax.vmap(lambda one: distinct(one, RUN, len(tokens)))(keys[1:])
    return jnp.where(np.arange(RUN) < jax.random.randint(keys[0], (count, 1), shortest, RUN + 1), whole, -1)
