"""Causal self-attention with rotary positions (RoPE). Su et al. (2021), arXiv:2104.09864."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import require_count
from bench.parts.layers import Linear
from bench.parts.slots import Part, Slot

ROPE_BASE = 10_000.0
QUERY_BLOCK = 512  # a longer sequence is attended in blocks, so that memory grows linearly with it


def rope(vectors: Array) -> Array:
    """Rotates feature pairs of `(..., time, size)` by angles that grow with time. An odd one out stays."""
    length, size = vectors.shape[-2:]
    half = size // 2
    # In float64, because float32 loses the phase at late positions.
    angles = np.outer(np.arange(length), ROPE_BASE ** -np.linspace(0, 1, half, endpoint=False))
    cos, sin = (wave(angles).astype(vectors.dtype) for wave in (np.cos, np.sin))
    first, second, rest = jnp.split(vectors, [half, 2 * half], axis=-1)
    return jnp.concatenate([first * cos - second * sin, first * sin + second * cos, rest], axis=-1)


def attend(
    queries: Array, keys: Array, values: Array, weights_of: Callable[[Array, Array], Array] | None = None
) -> tuple[Array, Array]:
    """Attends over `(heads, time, size)`: the mixed values, and each position's least unmasked weight.

    `weights_of(logits, visible)` replaces the masked softmax, and is given all queries at once.
    """
    heads, length, size = values.shape

    def rows(queries: Array, times: Array) -> tuple[Array, Array]:
        visible = jnp.arange(length) <= times[:, None]
        weights = (weights_of or _masked_softmax)(queries @ keys.mT, visible)
        return weights @ values, jnp.where(visible, weights, 1).min(axis=(0, 2))

    if weights_of or length <= QUERY_BLOCK:
        return rows(queries, jnp.arange(length))
    padded = jnp.pad(queries, ((0, 0), (0, -length % QUERY_BLOCK), (0, 0)))
    blocks = padded.reshape(heads, -1, QUERY_BLOCK, queries.shape[-1]).swapaxes(0, 1)
    times = jnp.arange(padded.shape[1]).reshape(-1, QUERY_BLOCK)
    mixed, least = jax.lax.map(lambda block: jax.checkpoint(rows)(*block), (blocks, times))
    return mixed.swapaxes(0, 1).reshape(heads, -1, size)[:, :length], least.ravel()[:length]


def _masked_softmax(logits: Array, visible: Array) -> Array:
    return jax.nn.softmax(jnp.where(visible, logits, -jnp.inf))


class Attention(nn.Module):
    """Causal attention with hooks. It takes any width: each head has width / heads features, rounded up.

    A hook is a function or a linen class that keeps the shapes of its inputs. It is given those of `layer`,
    `layers`, `shared`, `training`, `heads` and the layer's own `inputs` that it names. With `logits` or
    `weights`, memory grows with the square of the length. It sows `least_weight`, and after their hooks
    `attention_queries`, `attention_keys`, `attention_values`, `attention_weights` and `attention_mixed`.

    Attributes:
        heads: The number of heads.
        scale: The factor on the logits. By default it is 1 / √size.
        qk: Changes the queries and the keys, each `(heads, time, size)`, before the scale and RoPE.
        logits: Changes the logits, `(heads, time, time)` with a row for each query, before the mask.
        weights: Replaces the softmax. It is given the masked logits, in which the future is -inf.
        values: Changes the values, `(heads, time, size)`.
        mixed: Changes the weighted values, `(heads, time, size)`, before the output projection.
    """

    heads: int = 4
    scale: float | None = None
    qk: Part | None = None
    logits: Part | None = None
    weights: Part | None = None
    values: Part | None = None
    mixed: Part | None = None

    @nn.compact
    def __call__(
        self,
        x: Array,
        layer: int | None = None,
        layers: int | None = None,
        shared: dict[str, Any] | None = None,
        training: bool = False,
    ) -> Array:
        require_count("heads", self.heads)
        place = {"layer": layer, "layers": layers, "shared": shared}  # which only a caller can know
        offers = {name: value for name, value in place.items() if value is not None} | {"inputs": x}

        def hooked(name: str, *arrays: Array) -> Any:
            if (hook := getattr(self, name)) is None:
                return arrays if len(arrays) > 1 else arrays[0]
            slot = Slot(hook, len(arrays), name=f"{name}_hook")
            return slot(*arrays, **offers, heads=self.heads, training=training)

        def weights_of(logits: Array, visible: Array) -> Array:
            masked = jnp.where(visible, hooked("logits", logits), -jnp.inf)
            weights = jax.nn.softmax(masked) if self.weights is None else hooked("weights", masked)
            self.sow("intermediates", "attention_weights", weights)
            return weights

        length, width = x.shape
        size = max(math.ceil(width / self.heads), 2)
        projected = Linear(3 * self.heads * size, name="inputs")(x)
        queries, keys, values = (
            part.reshape(length, self.heads, size).swapaxes(0, 1) for part in jnp.split(projected, 3, axis=-1)
        )
        (queries, keys), values = hooked("qk", queries, keys), hooked("values", values)
        scaled = queries * (size**-0.5 if self.scale is None else self.scale)
        # A hook's weights cannot be made inside a loop over blocks.
        is_whole = length <= QUERY_BLOCK or self.logits is not None or self.weights is not None
        mixed, least = attend(rope(scaled), rope(keys), values, weights_of if is_whole else None)
        mixed = hooked("mixed", mixed)
        self.sow("intermediates", "least_weight", least)
        for name, array in {"queries": queries, "keys": keys, "values": values, "mixed": mixed}.items():
            self.sow("intermediates", f"attention_{name}", array)
        return Linear(width, name="output")(mixed.swapaxes(0, 1).reshape(length, -1))
