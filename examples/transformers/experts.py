"""A small mixture of experts: a router picks two of four for each position. All four are computed."""

import jax

import bench.parts
from bench.models.transformer_tiny import TransformerTiny


def experts(x, routed=True):
    scores = bench.parts.Linear(4)(x) * routed
    shares = jax.nn.softmax(scores, where=scores >= jax.lax.top_k(scores, 2)[0][:, 1:])
    return sum(shares[:, [at]] * bench.parts.FeedForward()(x) for at in range(4))


idea = bench.Idea(TransformerTiny, fixed={"feed_forward": experts}, ablation={"feed_forward.routed": False})
