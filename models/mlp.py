"""A residual network that sees each position alone, and so shows the score of a model without memory.

    h ← h + feed_forward(norm(h))

It is the baseline for tables. An image or a dict of arrays is flattened into one position.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

import bench
from bench.parts import Embed, FeedForward, RMSNorm, require_count


class MLP(nn.Module):
    width: int = 48
    layers: int = 2

    @nn.compact
    def __call__(self, x: Array | dict[str, Array]) -> Array:
        require_count("width", self.width)
        require_count("layers", self.layers)
        if isinstance(x, dict) or x.ndim > 2:
            x = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(x)])
        stream = Embed(self.width, name="embed")(x)
        for layer in range(self.layers):
            stream = stream + FeedForward(name=f"block{layer}")(RMSNorm(name=f"block{layer}_norm")(stream))
        return stream


idea = bench.Idea(MLP, name="mlp")
