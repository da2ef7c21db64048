"""Gated attention: the layer's input decides how much of each head's output passes."""

import bench
from bench.models.transformer_tiny import TransformerTiny
from bench.parts import Linear, sigmoid


def gated_attention(mixed, inputs, heads):
    return mixed * sigmoid(Linear(heads)(inputs)).T[..., None]


on, off = {"attention.mixed": gated_attention}, {"attention.mixed": None}
idea = bench.Idea(TransformerTiny, fixed=on, ablation=off)
