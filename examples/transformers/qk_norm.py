"""QK-norm: queries and keys are normalised, so only a learned gain can make the logits grow."""

import bench
from bench.models.transformer_tiny import TransformerTiny
from bench.parts import RMSNorm, unit


def qk_norm(queries, keys):
    return RMSNorm()(queries) * keys.shape[-1] ** 0.5, unit(keys)


on, off = {"attention.qk": qk_norm}, {"attention.qk": None}
unit_keys = bench.signatures.unit_norm("attention_keys")
idea = bench.Idea(TransformerTiny, fixed=on, ablation=off, signatures=[unit_keys])
