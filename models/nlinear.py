"""NLinear: `linear` on the past minus its last value, which is added back, so level shifts do no harm.

    forecast = linear(past - last) + last

Zeng et al. (2023), arXiv:2205.13504. On any task but forecasting there is nothing to add the value back to,
so the model is the same as `linear`.

Unlike the authors' model, its bias starts at 0. It ignores the further `inputs` of a series.
"""

import flax.linen as nn
from jax import Array

import bench
from bench.models.linear import Linear


class NLinear(nn.Module):
    horizon: int | None  # the track supplies these two
    every_position: bool
    lags: int = 16

    @nn.compact
    def __call__(self, x: Array, mask: Array | None = None) -> Array:
        linear = Linear(self.horizon, self.every_position, self.lags)
        nn.share_scope(self, linear)  # so that both start from the same weights
        return linear(x - x[-1]) + x[-1] if self.horizon else linear(x, mask)


idea = bench.Idea(NLinear, name="nlinear")
