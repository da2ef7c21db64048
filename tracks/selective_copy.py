"""Copy, in order, a few tokens that are scattered among blanks.

    input   _ c _ _ a _ c _ | _ _ _
    scored                    c a c

After the marker come as many blanks as there were tokens. The model is never shown its earlier
answers. From MAD: Poli et al. (2024), arXiv:2403.17844.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from bench import Budget, InputError, Track
from bench.parts import (
    LONGEST,
    MAD_BUDGET,
    MOST_TOKENS,
    UNSCORED,
    Example,
    Size,
    Split,
    chosen_size,
    distinct,
    references,
    require_between,
    synthetic_track,
)


@dataclass(frozen=True, kw_only=True)
class CopySize(Size):
    tokens: int  # to copy


SIZES = {
    "small": CopySize(
        vocabulary=16,
        length=24,
        tokens=4,
        budget=Budget(epochs=1, batch_size=16, n_train=6400, n_val=256, n_test=1024),
    ),
    "paper": CopySize(vocabulary=16, length=256, tokens=16, budget=MAD_BUDGET),
}


def track(
    size: str = "small", length: int | None = None, vocabulary: int | None = None, tokens: int | None = None
) -> Track:
    chosen = chosen_size(SIZES, size, length=length, vocabulary=vocabulary, tokens=tokens)
    require_between("length", chosen.length, 16, LONGEST)
    require_between("vocabulary", chosen.vocabulary, 4, MOST_TOKENS)
    require_between("tokens", chosen.tokens, 2, LONGEST)
    if chosen.length <= 2 * chosen.tokens:
        raise InputError(
            f"{chosen.tokens} tokens, the marker and their copies need a track.length of at least "
            f"{2 * chosen.tokens + 1}, not {chosen.length}. Raise it, or lower track.tokens."
        )
    blank, marker = chosen.vocabulary - 2, chosen.vocabulary - 1
    marked = chosen.length - chosen.tokens - 1

    def draw(key: Array, split: Split) -> Example:
        for_tokens, for_places = jax.random.split(key)
        copied = jax.random.randint(for_tokens, (chosen.tokens,), 0, blank)
        places = jnp.sort(distinct(for_places, chosen.tokens, marked))
        x = jnp.full(chosen.length, blank).at[places].set(copied).at[marked].set(marker)
        return Example(x, jnp.append(jnp.full(marked + 1, UNSCORED), copied))

    return synthetic_track(
        "selective_copy",
        draw,
        chosen,
        answers=range(blank),
        references={"commonest": references.commonest(chosen.vocabulary, range(blank))},
        caveat="The number of tokens and the place of the marker never vary, so a model need not find them.",
    )
