"""Squared ReLU in the feed-forward layer, with as many weights as the baseline's SwiGLU."""

import bench
from bench.models.transformer_tiny import TransformerTiny
from bench.parts import Linear


def squared_relu(x, width, power=2):
    return Linear(width)(Linear(2 * width)(x).clip(0) ** power)


idea = bench.Idea(TransformerTiny, fixed={"feed_forward": squared_relu}, ablation={"feed_forward.power": 1})
