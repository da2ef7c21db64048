"""The initialiser of the built-in layers, embeddings and readouts."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def uniform(bound: float) -> Callable[..., Array]:
    """Draws from [-bound, bound]. This compiles far faster than a truncated normal or a QR step."""

    def initialise(key: Array, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return initialise
