"""Readouts from a model's output to a track's prediction."""

import jax.numpy as jnp
from jax import Array

from bench.core.initialisers import uniform
from bench.core.model import Model


def linear_head(outputs: int, *, every_position: bool = False) -> Model:
    """A linear readout, for use as a track's `head`.

    Args:
        outputs: The size of a prediction.
        every_position: Whether to predict at every position. By default only the last is read.
    """

    def init(key: Array, features: Array) -> dict[str, Array]:
        width = features.shape[-1]
        return {"kernel": uniform(width**-0.5)(key, (width, outputs)), "bias": jnp.zeros(outputs)}

    def apply(params: dict[str, Array], features: Array) -> Array:
        return (features if every_position else features[-1]) @ params["kernel"] + params["bias"]

    return Model(init, apply)
