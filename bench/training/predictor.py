"""A model between its track's encoder and head."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from bench.core.adapters import as_network
from bench.core.errors import InputError
from bench.core.idea import Idea
from bench.core.model import BATCH_AXIS, Model, Network, Output, Weights
from bench.core.track import Track
from bench.core.types import PyTree, Setting

DEFAULT_WIDTH = 64  # of an encoder, for a model that has no `width`
_UNCHANGED = Model(init=lambda key, x: {}, apply=lambda params, x: x)


@dataclass(frozen=True)
class Predictor:
    """From a track's input to its prediction. Its parameters are a dict of `encoder`, `model` and `head`."""

    name: str
    encoder: Model
    network: Network
    head: Model
    output_scale: ArrayLike = 1.0

    def init(self, key: Array, x: Array) -> Weights:
        encoder_key, model_key, head_key = jax.random.split(key, 3)
        encoder = self.encoder.init(encoder_key, x)
        encoded = self.encoder.apply(encoder, x)
        model = self.network.init(model_key, encoded)
        features = self.network.apply(model, encoded, key=key, training=False).y
        self._check_output(features, encoded)
        params = {"encoder": encoder, "model": model.params, "head": self.head.init(head_key, features)}
        return Weights(params, model.state)

    def encode(self, weights: Weights, x: Array) -> Array:
        return self.encoder.apply(weights.params["encoder"], x)

    def apply(self, weights: Weights, x: Array, key: Array, training: bool) -> Output:
        """One example, from the track's input to its prediction."""
        output = self.network.apply(model_of(weights), self.encode(weights, x), key=key, training=training)
        return output._replace(y=self.head.apply(weights.params["head"], output.y))

    def apply_batch(self, weights: Weights, x: Array, key: Array, training: bool) -> Output:
        def one(example: Array, example_key: Array) -> Output:
            return self.apply(weights, example, example_key, training)

        output = jax.vmap(one, axis_name=BATCH_AXIS)(x, jax.random.split(key, len(x)))
        return output._replace(state=jax.tree.map(_pooled, output.state))

    def predict(self, weights: Weights, x: Array) -> Array:
        return self.apply_batch(weights, x, jax.random.key(0), training=False).y

    def _check_output(self, y: PyTree, x: Array) -> None:
        if not isinstance(y, Array) or y.ndim != 2 or len(y) != len(x):
            came = f"the shape {y.shape}" if isinstance(y, Array) else f"a {type(y).__name__}"
            raise InputError(
                f"{self.name} must map one sequence of shape {x.shape} to an array of shape "
                f"({len(x)}, any width), but it returned {came}. The track adds the batch and the readout."
            )


def assemble(idea: Idea, setting: Setting, track: Track) -> Predictor:
    width = setting.get("width", idea.defaults.get("width", DEFAULT_WIDTH))
    encoder = track.encoder(width) if track.encoder else _UNCHANGED
    return Predictor(
        idea.name, encoder, as_network(idea.call("build", setting)), track.head, track.output_scale
    )


def model_of(weights: Weights) -> Weights:
    params: Mapping[str, PyTree] = weights.params
    return Weights(params["model"], weights.state)


def _pooled(per_example: Array) -> Array:
    """One state from a batch's: statistics are averaged, and a counter is the same in all."""
    return per_example.mean(0) if jnp.issubdtype(per_example.dtype, jnp.inexact) else per_example[0]
