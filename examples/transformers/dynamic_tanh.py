"""Dynamic Tanh: each norm becomes a tanh with a learned slope, which needs no statistics."""

import flax.linen as nn

import bench
from bench.models.transformer_tiny import TransformerTiny


class DynamicTanh(nn.Module):
    @nn.compact
    def __call__(self, x, ones=nn.initializers.ones):
        return self.param("gain", ones, x.shape[-1:]) * nn.tanh(0.5 * self.param("slope", ones, ()) * x)


idea = bench.Idea(TransformerTiny, fixed={"norm": DynamicTanh}, ablation={"norm": TransformerTiny.norm})
