"""A value residual: each later layer's values are mixed with those of the first."""

import bench
from bench.models.transformer_tiny import TransformerTiny


def value_residual(values, shared, mix=0.5):
    return (1 - mix) * values + mix * shared.setdefault("first values", values)


on, off = {"attention.values": value_residual}, {"attention.values.mix": 0.0}
idea = bench.Idea(TransformerTiny, fixed=on, ablation=off)
