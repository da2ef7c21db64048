"""Pack a whole sequence into the last position's vector, from which a small decoder rebuilds it.

    input   c a d d b |
    scored  c a d d b

The decoder sees that vector and a code of the position that it is asked for, and nothing else. So a
model need not be causal here. From MAD: Poli et al. (2024), arXiv:2403.17844.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from bench import Budget, Model, Track
from bench.parts import (
    LONGEST,
    MAD_BUDGET,
    MOST_TOKENS,
    UNSCORED,
    Example,
    PyTree,
    Size,
    Split,
    chosen_size,
    linear_head,
    references,
    require_between,
    silu,
    synthetic_track,
    uniform,
    unit,
)

DECODER_WIDTH = 64
SIZES = {
    "small": Size(
        vocabulary=16, length=8, budget=Budget(epochs=1, batch_size=32, n_train=12800, n_val=256, n_test=1024)
    ),
    "paper": Size(vocabulary=16, length=32, budget=MAD_BUDGET),
}


def track(size: str = "small", length: int | None = None, vocabulary: int | None = None) -> Track:
    chosen = chosen_size(SIZES, size, length=length, vocabulary=vocabulary)
    require_between("length", chosen.length, 8, LONGEST)
    require_between("vocabulary", chosen.vocabulary, 3, MOST_TOKENS)
    marker = chosen.vocabulary - 1

    def draw(key: Array, split: Split) -> Example:
        tokens = jax.random.randint(key, (chosen.length - 1,), 0, marker)
        return Example(jnp.append(tokens, marker), jnp.append(tokens, UNSCORED))

    with_linear_head = synthetic_track(
        "compression",
        draw,
        chosen,
        answers=range(marker),
        references={"commonest": references.commonest(chosen.vocabulary, range(marker), looks_ahead=True)},
        caveat="A wider output holds more, and the decoder learns too: the score is not the model's alone.",
    )
    return replace(with_linear_head, head=decoder(chosen.vocabulary), every_position=False)


def decoder(vocabulary: int) -> Model:
    """The head, which predicts each token from the last vector and a learned code of the token's position."""
    first, second, readout = (
        linear_head(outputs, every_position=True) for outputs in (DECODER_WIDTH, DECODER_WIDTH, vocabulary)
    )

    def init(key: Array, features: Array) -> PyTree:
        keys = jax.random.split(key, 4)
        codes = uniform(3**0.5)(keys[0], (len(features), DECODER_WIDTH))  # of unit variance
        return {
            "positions": codes,
            "first": first.init(keys[1], features),
            "second": second.init(keys[2], codes),
            "readout": readout.init(keys[3], codes),
        }

    def apply(params: PyTree, features: Array) -> Array:
        # Normalised, so that the decoder starts alike whatever the size of a model's outputs.
        summary = unit(features[-1]) * jnp.sqrt(features.shape[-1])
        hidden = silu(first.apply(params["first"], summary) + params["positions"])
        return readout.apply(params["readout"], silu(second.apply(params["second"], hidden)))

    return Model(init, apply)
