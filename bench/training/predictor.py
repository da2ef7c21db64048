"""A model between its track's encoder and head."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from bench.core.adapters import as_network
from bench.core.errors import InputError, blamed_on
from bench.core.idea import FROM_TRACK, Idea
from bench.core.model import BATCH_AXIS, Model, Network, Output, Weights
from bench.core.track import Track
from bench.core.types import PyTree, Setting
from bench.training.data import count_of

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
    every_position: bool = False
    length_of: Callable[[Array], Array] | None = None
    horizon: int | None = None  # where the model makes the forecast itself
    tied: bool = False  # whether the encoder's table is the head's kernel

    def init(self, key: Array, x: PyTree) -> Weights:
        encoder_key, model_key, head_key = jax.random.split(key, 3)
        encoder = self.encoder.init(encoder_key, x)
        encoded = self.encoder.apply(encoder, self.without_padding(x))
        with self._blamed(encoded):
            model = self.network.init(model_key, encoded)
            y = self.network.apply(model, encoded, key=key, training=False).y
        head = self.head.init(head_key, self.for_head(y, encoded))
        head = self._without_kernel(head, encoder) if self.tied else head
        return Weights({"encoder": encoder, "model": model.params, "head": head}, model.state)

    def head_of(self, weights: Weights) -> PyTree:
        """The head's parameters. A tied kernel is scaled, so that it starts as large as a free one."""
        if not self.tied:
            return weights.params["head"]
        table = weights.params["encoder"]["table"]
        return {**weights.params["head"], "kernel": table.T * (3 * table.shape[1]) ** -0.5}

    def without_padding(self, x: PyTree) -> PyTree:
        """A sequence's real steps, repeated until they fill it."""
        return x[jnp.arange(len(x)) % self.length_of(x)] if self.length_of else x

    def encode(self, weights: Weights, x: PyTree) -> PyTree:
        """Encodes an example that has no padding, as the model would see it."""
        return self.encoder.apply(weights.params["encoder"], self.without_padding(x))

    def apply(self, weights: Weights, x: PyTree, key: Array, training: bool) -> Output:
        """One example, from the track's input to its prediction."""
        encoded = self.encode(weights, x)
        if self.length_of is None:
            return self.apply_encoded(weights, encoded, key, training)
        mask = jnp.arange(len(x)) < self.length_of(x)
        return self.apply_encoded(weights, jnp.where(mask[:, None], encoded, 0), key, training, mask)

    def apply_encoded(
        self, weights: Weights, x: PyTree, key: Array, training: bool, mask: Array | None = None
    ) -> Output:
        offers = {} if mask is None else {"mask": mask}
        output = self.network.apply(model_of(weights), x, key=key, training=training, **offers)
        return output._replace(y=self.head.apply(self.head_of(weights), self.for_head(output.y, x, mask)))

    def apply_batch(self, weights: Weights, x: PyTree, key: Array, training: bool) -> Output:
        def one(example: PyTree, example_key: Array) -> Output:
            return self.apply(weights, example, example_key, training)

        output = jax.vmap(one, axis_name=BATCH_AXIS)(x, jax.random.split(key, count_of(x)))
        return output._replace(state=jax.tree.map(_pooled, output.state))

    def predict(self, weights: Weights, x: PyTree) -> Array:
        return self.apply_batch(weights, x, jax.random.key(0), training=False).y

    def for_head(self, y: PyTree, x: PyTree, mask: Array | None = None) -> Array:
        """The model's output as `(time, width)`. For a whole example, the last row is the one to read."""
        if self.horizon:
            return self._as_forecast(y, (self.horizon, x.shape[-1]))
        if follows_time(y, x):
            if mask is None:
                return y
            return jnp.where(mask[:, None], y, 0) if self.every_position else y[mask.sum() - 1][None]
        has_axes = isinstance(y, Array) and y.ndim > 0
        if has_axes and not self.every_position and (y.ndim == 1 or not is_sequence(x)):
            return y.reshape(-1, y.shape[-1]).mean(0, keepdims=True)  # over pixels, or nodes
        came = f"the shape {y.shape}" if isinstance(y, Array) else f"a {type(y).__name__}"
        if self.every_position or is_sequence(x):
            vector = "" if self.every_position else ", or to one vector"
            wanted = f"sequence of shape {x.shape} to an array of shape ({len(x)}, any width){vector}"
        else:
            wanted = f"example of shape {jax.tree.map(jnp.shape, x)} to one vector"
        raise InputError(
            f"{self.name} must map one {wanted}, but it returned {came}. "
            "The track adds the batch and the readout."
        )

    def _without_kernel(self, head: PyTree, encoder: PyTree) -> PyTree:
        if not all(
            isinstance(own, Mapping) and key in own for own, key in ((head, "kernel"), (encoder, "table"))
        ):
            raise InputError(f"{self.name} is tied, which needs a track of tokens with a linear readout.")
        (tokens, width), (features, classes) = encoder["table"].shape, head["kernel"].shape
        if (tokens, width) != (classes, features):
            raise InputError(
                f"{self.name} is tied, but it embeds {tokens} tokens at a width of {width}, and reads "
                f"{classes} classes from {features} features. Both pairs must be equal."
            )
        return {name: each for name, each in head.items() if name != "kernel"}

    def _as_forecast(self, y: PyTree, shape: tuple[int, int]) -> Array:
        if (came := getattr(y, "shape", f"a {type(y).__name__}")) != shape:
            raise InputError(
                f"{self.name} takes the track's horizon, so it must return the forecast of each of its "
                f"inputs, in the shape {shape}, and not {came}."
            )
        return y

    def _blamed(self, x: PyTree) -> contextlib.AbstractContextManager[None]:
        if is_sequence(x):
            return contextlib.nullcontext()
        shape = jax.tree.map(jnp.shape, x)
        return blamed_on(f"{self.name}, given one example of shape {shape} and not (time, features),")


def is_sequence(x: PyTree) -> bool:
    return isinstance(x, Array) and x.ndim == 2


def follows_time(y: PyTree, x: PyTree) -> bool:
    """Whether a model's output has a row for each position of its input."""
    return is_sequence(y) and isinstance(x, Array) and len(y) == len(x)


def assemble(idea: Idea, setting: Setting, track: Track) -> Predictor:
    width = setting.get("width", idea.defaults.get("width", DEFAULT_WIDTH))
    encoder = track.encoder(width) if track.encoder else _UNCHANGED
    facts = track_facts(idea, setting, track)
    network = as_network(idea.call("build", {**setting, **facts}))
    head, horizon = track.head, facts.get("horizon")
    if horizon and (forecast := track.forecast):
        head = replace(_UNCHANGED, apply=lambda params, y: forecast.to_prediction(y))
    if track.length_of:
        network = replace(network, init=_with_mask(network.init), apply=_with_mask(network.apply))
    tied = bool(idea.training_value("tied", setting))
    return Predictor(
        idea.name,
        encoder,
        network,
        head,
        track.output_scale,
        track.needs_causality,
        track.length_of,
        horizon,
        tied,
    )


def track_facts(idea: Idea, setting: Setting, track: Track) -> dict[str, Any]:
    """The entries of `FROM_TRACK` that the model needs, and that nobody has given a value."""
    facts = zip(FROM_TRACK, (track.forecast and track.forecast.horizon, track.needs_causality), strict=True)
    return {name: fact for name, fact in facts if name in idea.from_track and name not in setting}


def _with_mask(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Where the caller gives no mask, every step is real."""
    return lambda first, x, **offers: function(first, x, **{"mask": jnp.ones(len(x), bool), **offers})


def model_of(weights: Weights) -> Weights:
    params: Mapping[str, PyTree] = weights.params
    return Weights(params["model"], weights.state)


def _pooled(per_example: Array) -> Array:
    """One state from a batch's: statistics are averaged, and a counter is the same in all."""
    return per_example.mean(0) if jnp.issubdtype(per_example.dtype, jnp.inexact) else per_example[0]
