"""Mamba-2: a state-space layer whose step, and so its decay, depends on the input.

    z, x, B, C, Δ = W u      x, B, C ← silu(short_convolution(x, B, C))      Δ ← softplus(Δ + bias)
    S ← exp(-Δ a) S + Δ x Bᵀ      y = W_o norm((S C + D x) ⊙ silu(z))

Each head has one a and one D, and all share B and C. With `negative`, the decay is 2 exp(-Δ a) - 1.
The blocks are pre-norm and residual, with no feed-forward layer. Dao and Gu (2024), arXiv:2405.21060.

It was checked against the authors' `Mamba2Simple` layer, and differs in the norm's ε: 1e-6, not 1e-5.
Negative eigenvalues were published for Mamba, and are carried over to the one decay of each head.
It works in chunks of 32 positions, by matrix products.
"""

import math

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import bench
from bench.parts import (
    Claim,
    Decay,
    Embed,
    Linear,
    RMSNorm,
    ShortConvolution,
    linear_attention,
    require_count,
    silu,
)
from bench.signatures import NEGATIVE_EIGENVALUES, NEVER_EXPANDS, SELECTIVE

EXPANSION = 2  # the size of x, as a multiple of the width


class Mamba2Mixer(nn.Module):
    heads: int = 4
    state: int = 16
    selective: bool = True
    negative: bool = False

    @nn.compact
    def __call__(self, u: Array) -> Array:
        length, width = u.shape
        inner = self.heads * math.ceil(EXPANSION * width / self.heads)

        def convolved(name: str, size: int) -> Array:
            projected = Linear(size, use_bias=False, name=name)(u)
            return silu(ShortConvolution(use_bias=True, name=f"{name}_convolution")(projected))

        x = convolved("x", inner).reshape(length, self.heads, -1).swapaxes(0, 1)
        write, read = convolved("write", self.state), convolved("read", self.state)
        choice = jnp.zeros((length, self.heads), u.dtype)
        if self.selective:
            choice = Linear(self.heads, use_bias=False, name="step")(u)
        step, decay = Decay(name="decay")(choice)
        decay = 2 * decay - 1 if self.negative else decay
        self.sow("intermediates", "eigenvalues", decay)
        y = linear_attention(read[None], write[None], step.T[..., None] * x, decay.T)
        y = y + self.param("skip", nn.initializers.ones, (self.heads,))[:, None, None] * x
        gated = y.swapaxes(0, 1).reshape(length, inner) * silu(Linear(inner, use_bias=False, name="gate")(u))
        return Linear(width, use_bias=False, name="output")(RMSNorm(name="norm")(gated))


class Mamba2(nn.Module):
    width: int = 32
    layers: int = 2
    heads: int = 4
    state: int = 16
    selective: bool = True
    negative: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for name in ("layers", "heads", "state"):
            require_count(name, getattr(self, name))
        stream = Embed(self.width, spread=0.25, name="embed")(x)
        for layer in range(self.layers):
            mixer = Mamba2Mixer(self.heads, self.state, self.selective, self.negative, name=f"block{layer}")
            stream = stream + mixer(RMSNorm(name=f"block{layer}_norm")(stream))
        return RMSNorm(name="final_norm")(stream)


SELECTS = Claim("The input chooses how fast the state decays.", [SELECTIVE, NEVER_EXPANDS])

idea = bench.Idea(
    Mamba2,
    name="mamba2",
    claim=SELECTS.text,
    signatures=SELECTS.signatures,
    ablation={"selective": False},
    claims={"negative": NEGATIVE_EIGENVALUES, "selective": SELECTS},
)
