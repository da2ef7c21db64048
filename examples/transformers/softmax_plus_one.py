"""Softmax plus one: a head may attend to nothing, so its weights can sum to less than 1."""

import jax

import bench
from bench.models.transformer_tiny import TransformerTiny


def softmax_plus_one(logits):
    return jax.nn.softmax(logits) * jax.nn.sigmoid(jax.nn.logsumexp(logits, -1, keepdims=True))


on, off = {"attention.weights": softmax_plus_one}, {"attention.weights": None}
spent = bench.Signature("spent", lambda own: own.intermediates("attention_weights").sum(-1).mean(), high=0.99)
idea = bench.Idea(TransformerTiny, fixed=on, ablation=off, signatures=[spent])
