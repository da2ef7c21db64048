"""A transformer whose queries, keys and residual stream all lie on unit spheres.

RoPE keeps lengths, so a logit is β cos(q, k), and each of n attention weights is at least exp(-2β) / n.
The output f of each attention or feed-forward layer moves the stream along the sphere:

    h ← unit(h + η (f - (f · h) h))

With `clip_every` = K, every K-th optimiser step clips the blocks' singular values into a band.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import path_aware_map
from jax import Array

import bench
from bench.parts import (
    Attention,
    Embed,
    FeedForward,
    PyTree,
    Replay,
    require_count,
    require_number,
    require_size,
    unit,
)
from bench.signatures import NotMeasurable, Probe


class SphericalRoPE(nn.Module):
    width: int = 32
    layers: int = 2
    heads: int = 4
    beta: float = 4.0
    eta: float = 4.0
    sphere: bool = True  # False scales vectors by a constant where they would be normalised

    def __post_init__(self) -> None:
        require_count("width", self.width, least=2)
        require_count("layers", self.layers)
        require_size("beta", self.beta)
        require_size("eta", self.eta)
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Array) -> Array:
        def shrink(vectors: Array) -> Array:
            return unit(vectors) if self.sphere else vectors * vectors.shape[-1] ** -0.5

        def cosines(queries: Array, keys: Array) -> tuple[Array, Array]:
            return self.beta * shrink(queries), shrink(keys)

        radius = self.width**0.5  # layers read and write at this length, where a feature is about 1
        stream = shrink(Embed(self.width, name="embed")(x))
        for layer in range(self.layers):
            attention = Attention(self.heads, qk=cosines, scale=1.0, name=f"block{layer}_attention")
            for part in (attention, FeedForward(name=f"block{layer}_feed_forward")):
                move = self.eta * part(radius * stream) / radius
                stream = along_sphere(stream, move) if self.sphere else stream + move
                self.sow("intermediates", "stream", stream)
        return radius * stream


def along_sphere(point: Array, move: Array) -> Array:
    return unit(point + move - (move * point).sum(-1, keepdims=True) * point)


def control_spectrum(
    params: PyTree, step: Array, clip_every: int = 0, band_low: float = 0.25, band_high: float = 2.0
) -> PyTree:
    require_count("clip_every", clip_every, least=0)
    require_number("band_low", band_low, zero=True)
    require_number("band_high", band_high)
    if band_low > band_high:
        raise bench.InputError(f"band_low must not be above band_high, but {band_low} is above {band_high}.")
    if clip_every == 0:
        return params

    def clip(path: tuple, leaf: Array) -> Array:
        if not (path[0].startswith("block") and path[-1] == "kernel"):
            return leaf
        left, singular, right = jnp.linalg.svd(leaf, full_matrices=False)
        return left * singular.clip(band_low, band_high) @ right

    return jax.lax.cond((step + 1) % clip_every == 0, lambda: path_aware_map(clip, params), lambda: params)


def weight_over_floor(probe: Probe) -> Array:
    if "beta" not in probe.hyperparameters:
        raise NotMeasurable("the model has no beta, and so no floor")
    least = probe.intermediates("least_weight")
    visible = jnp.arange(1, least.shape[-1] + 1)
    return least * visible * jnp.exp(2 * probe.hyperparameters["beta"])


idea = bench.Idea(
    SphericalRoPE,
    name="spherical_rope",
    grid={"beta": [1.0, 4.0, 8.0], "eta": [0.5, 2.0, 4.0]},
    traced=["beta", "eta"],
    after_step=control_spectrum,
    claim="No attention weight falls below exp(-2β) / n, and the stream keeps unit length.",
    signatures=[
        bench.Signature("attention weight over its floor", weight_over_floor, low=1.0),
        bench.signatures.unit_norm("stream"),
        bench.Signature("least attention weight", lambda probe: probe.intermediates("least_weight").min()),
    ],
    ablation={"sphere": False},
    justification={"sequence": "A forecast needs attention over the window, which the bounded logits shape."},
    v1=Replay(learning_rates=(0.001, 0.003, 0.006), fixed={"beta": 1.0, "eta": 0.5}),
)
