"""Gated DeltaNet: `transformer_tiny` with a memory that erases a key's old value as it writes the new.

    q, k, v = silu(short_convolution(W x)), with q and k of unit length      β = σ(w · x)
    S ← α S (I - β k kᵀ) + β v kᵀ      y = W_o (norm(S q) ⊙ silu(W_g x))

α is Mamba-2's decay, and the norm is each head's own. With `negative`, β is doubled, so that the
eigenvalue along k, α (1 - β), reaches down to -1. Without `delta`, nothing is erased: S ← α S + β v kᵀ.
Yang, Kautz and Hatamizadeh (2025), arXiv:2412.06464.

It was checked against the authors' layer in flash-linear-attention, and differs in three ways. Keys and
values are as wide as the stream, not 0.75 and 1.5 times as wide. The decay's rate starts between 1 and 16,
not from 0. The norm's ε is 1e-6, not 1e-5. It works in chunks of 32 positions, by matrix products.
"""

import functools
import math

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import bench
from bench.models.transformer_tiny import TransformerTiny
from bench.parts import (
    Claim,
    Decay,
    Linear,
    RMSNorm,
    ShortConvolution,
    linear_attention,
    require_count,
    sigmoid,
    silu,
    unit,
)
from bench.signatures import NEGATIVE_EIGENVALUES, NEVER_EXPANDS


class GatedDeltaRule(nn.Module):
    heads: int = 2
    delta: bool = True
    negative: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        require_count("heads", self.heads)
        length, width = x.shape
        size = math.ceil(width / self.heads)

        def projected(name: str, features: int = self.heads * size) -> Array:
            return Linear(features, use_bias=False, name=name)(x)

        def by_head(name: str) -> Array:
            features = silu(ShortConvolution(name=f"{name}_convolution")(projected(name)))
            return features.reshape(length, self.heads, size).swapaxes(0, 1)

        q, k, v = unit(by_head("query")), unit(by_head("key")), by_head("value")
        _, alpha = Decay(name="decay")(projected("step", self.heads))
        beta = (2 if self.negative else 1) * sigmoid(projected("beta", self.heads))
        erased = beta if self.delta else jnp.zeros_like(beta)
        self.sow("intermediates", "erased", erased)
        self.sow("intermediates", "eigenvalues", jnp.hstack([alpha, alpha * (1 - erased)]))
        y = linear_attention(q, k, beta.T[..., None] * v, alpha.T, beta.T if self.delta else None)
        y = RMSNorm(name="norm")(y * size**-0.5).swapaxes(0, 1).reshape(length, -1)
        return Linear(width, use_bias=False, name="output")(y * silu(projected("gate")))


class GatedDeltaNet(nn.Module):
    width: int = 32
    layers: int = 2
    heads: int = 2
    delta: bool = True
    negative: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        mixer = functools.partial(GatedDeltaRule, delta=self.delta, negative=self.negative)
        stack = TransformerTiny(self.width, self.layers, self.heads, attention=mixer)
        nn.share_scope(self, stack)  # so that the other layers start from the transformer's weights
        return stack(x)


def most_erased(probe: bench.signatures.Probe) -> Array:
    return probe.intermediates("erased").max()


ERASES = Claim(
    "Writing to a key erases the value that the state held for it.",
    [bench.Signature("largest fraction of a value erased", most_erased, low=0.5), NEVER_EXPANDS],
)

idea = bench.Idea(
    GatedDeltaNet,
    name="gated_deltanet",
    claim=ERASES.text,
    signatures=ERASES.signatures,
    ablation={"delta": False},
    claims={"negative": NEGATIVE_EIGENVALUES, "delta": ERASES},
)
