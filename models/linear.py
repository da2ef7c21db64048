"""One linear map of the input: Linear on a forecast, and logistic regression on classes.

    forecast[:, channel] = W past[:, channel] + b

All channels share W and b. Zeng et al. (2023), arXiv:2205.13504. On any other task the model has no weights,
and the track's readout is the map. It reads the whole example, or the last `lags` steps at each position.

Unlike the authors' model, its bias starts at 0. It ignores the further `inputs` of a series.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

import bench
from bench.parts import Linear as Dense
from bench.parts import by_lag, require_count


class Linear(nn.Module):
    horizon: int | None  # the track supplies these two
    every_position: bool
    lags: int = 16

    @nn.compact
    def __call__(self, x: Array, mask: Array | None = None) -> Array:
        require_count("lags", self.lags)
        if self.horizon:
            return Dense(self.horizon, name="map")(x.T).T
        if self.every_position:
            return by_lag(x, self.lags).swapaxes(0, 1).reshape(len(x), -1)
        if mask is not None:
            x = jnp.where(mask[:, None], x, 0)
        return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(x)], dtype=float)


idea = bench.Idea(Linear, name="linear")
