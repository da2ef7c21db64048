"""Pairs of positions, laid out by how far apart they are."""

import jax.numpy as jnp
from jax import Array


def by_lag(x: Array, lags: int) -> Array:
    """Stacks delayed copies of a sequence, with zeros before its start.

        result[lag, time] = x[time - lag]

    Args:
        x: The sequence, `(time, width)`.
        lags: The number of copies. The result is `(lags, time, width)`.
    """
    # Copies of the padded sequence are laid end to end and cut one short, which shifts each by one more
    # than the last. A gather would do the same, but its gradient is a slow scatter.
    length, width = x.shape
    period = length + lags
    copies = jnp.tile(jnp.pad(x, ((0, lags), (0, 0))), (lags, 1))
    return copies[: lags * (period - 1)].reshape(lags, period - 1, width)[:, :length]
