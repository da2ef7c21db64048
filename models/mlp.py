"""A residual network that sees each position alone: the floor on any task that needs memory.

h ← h + feed_forward(norm(h))
"""

import flax.linen as nn
from jax import Array

import bench
from bench.errors import require_count
from bench.parts.blocks import Embed, FeedForward, RMSNorm


class MLP(nn.Module):
    width: int = 48
    layers: int = 2

    @nn.compact
    def __call__(self, x: Array) -> Array:
        require_count("width", self.width)
        require_count("layers", self.layers)
        stream = Embed(self.width, name="embed")(x)
        for layer in range(self.layers):
            stream = stream + FeedForward(name=f"block{layer}")(RMSNorm(name=f"block{layer}_norm")(stream))
        return stream


idea = bench.Idea(MLP, name="mlp")
