"""What a token track puts before and after the model."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.model import Model
from bench.core.types import PyTree
from bench.parts.blocks import silu, unit
from bench.parts.heads import linear_head
from bench.parts.layers import uniform

DECODER_WIDTH = 64
_of_unit_variance = uniform(3**0.5)


def embedding(vocabulary: int) -> Callable[[int], Model]:
    """A learned vector of the model's width for each token. A token outside the vocabulary gets NaN."""

    def look_up(params: dict[str, Array], tokens: Array) -> Array:
        return params["table"].at[tokens].get(mode="fill", wrap_negative_indices=False)

    return lambda width: Model(lambda key, x: {"table": _of_unit_variance(key, (vocabulary, width))}, look_up)


def decoder(vocabulary: int) -> Model:
    """Names a token for each position from the last position's vector and a learned code of that position."""
    first, second, readout = (
        linear_head(outputs, every_position=True) for outputs in (DECODER_WIDTH, DECODER_WIDTH, vocabulary)
    )

    def init(key: Array, features: Array) -> PyTree:
        keys = jax.random.split(key, 4)
        codes = _of_unit_variance(keys[0], (len(features), DECODER_WIDTH))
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
