"""Which parameters `protocol.optimizer=muon` takes for matrices, and in which shape."""

import math

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import bench
from bench.models.transformer_tiny import TransformerTiny
from bench.training import lane
from bench.training.hooks import paths_of
from bench.training.trainer import job_for
from tests.support import SETTING, TOY

MUON = bench.Protocol(optimizer="muon", warmup=0, decay=False, clip=None)


def job_and_params(build):
    job, one_lane = job_for(bench.Idea(build), SETTING, TOY, MUON, TOY.budget)
    params = jax.eval_shape(job.predictor(one_lane).init, jax.random.key(0), jnp.ones((3, 2))).params
    return job, one_lane, params


def shapes_of_matrices(build):
    """The inputs and outputs of each of the model's matrices."""
    job, one_lane, params = job_and_params(build)
    shapes = dict(zip(paths_of(params), (leaf.shape for leaf in jax.tree.leaves(params)), strict=True))
    return {
        path.removeprefix("model/"): tuple(math.prod(shapes[path][at] for at in axes) for axes in matrix)
        for path, matrix in job.matrices(one_lane).items()
        if path.startswith("model/")
    }


class Linen(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(12, (5,), name="conv")(x) + self.param("positions", nn.initializers.normal(), (3, 12))
        x = nn.Dense(12, name="embed")(x)
        return nn.MultiHeadDotProductAttention(3, qkv_features=6, name="attend")(x)


class Nnx(nnx.Module):
    def __init__(self, rngs):
        self.conv = nnx.Conv(2, 12, (5,), rngs=rngs)
        self.attend = nnx.MultiHeadAttention(3, 12, 6, decode=False, rngs=rngs)

    def __call__(self, x):
        return self.attend(self.conv(x))


class Equinox(eqx.Module):
    conv: eqx.nn.Conv1d
    attend: eqx.nn.MultiheadAttention
    norm: eqx.nn.LayerNorm

    def __init__(self, key):
        self.conv = eqx.nn.Conv1d(2, 12, 5, padding=2, key=key)
        self.attend = eqx.nn.MultiheadAttention(3, 12, qk_size=2, vo_size=2, use_query_bias=True, key=key)
        self.norm = eqx.nn.LayerNorm((3, 12))

    def __call__(self, x):
        x = self.norm(self.conv(x.T).T)
        return self.attend(x, x, x)


@pytest.mark.parametrize("build", [Linen, Nnx, Equinox])
def test_attention_and_convolutions_are_the_same_matrices_in_each_framework(build):
    found = [shape for path, shape in shapes_of_matrices(build).items() if "embed" not in path]
    assert found == [(5 * 2, 12), (12, 6), (12, 6), (12, 6), (6, 12)]


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        return nn.Dense(6)(x) * self.param("gain", nn.initializers.ones, (3, 6)), None


class Indirect(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.RNN(nn.OptimizedLSTMCell(6), name="rnn")(nn.WeightNorm(nn.Dense(4, name="normed"))(x))
        stacked = nn.scan(nn.remat(Block), variable_axes={"params": 0}, split_rngs={"params": True}, length=7)
        x, _ = stacked(name="stack")(x, None)
        layers = self.param("layers", nn.initializers.normal(), (2, 2, 3, 5))
        return sum(jnp.tril(x @ each.reshape(6, 5).astype(jnp.bfloat16)) for each in layers)


def test_a_matrix_is_followed_through_loops_stacks_and_reshapes():
    found = shapes_of_matrices(Indirect)
    gates = [found.pop(path) for path in sorted(found) if "LSTM" in path or "rnn" in path]
    assert gates == [(6, 6)] * 4 + [(4, 6)] * 4
    assert found == {"normed/kernel": (2, 4), "stack/Dense_0/kernel": (6, 6), "layers": (6, 5)}


def test_the_built_in_transformer_has_a_matrix_for_each_kernel():
    *_, params = job_and_params(build := lambda: TransformerTiny(8, 1))
    kernels = {path for path in paths_of(params["model"]) if path.endswith("kernel")}
    assert set(shapes_of_matrices(build)) == kernels != set()


def test_the_updates_are_those_of_optax_on_the_flat_matrices():
    job, one_lane, shapes = job_and_params(Linen)
    draw = np.random.default_rng(0)
    gradients = jax.tree.map(lambda leaf: draw.normal(size=leaf.shape).astype("f4"), shapes)

    @jax.jit
    def first_step(gradients):
        optimizer = job.optimizer(one_lane, gradients)
        asked = lane.Objective(0.0, sum, abs)
        return optimizer.update(gradients, optimizer.init(gradients), gradients, 0, asked)[0]

    flat = {"conv": (10, 12), "query": (12, 6), "key": (12, 6), "value": (12, 6), "out": (6, 12)}
    plain = optax.contrib.muon(SETTING["lr"], consistent_rms=0.2)  # which leaves vectors to AdamW
    paths, leaves = paths_of(gradients), jax.tree.leaves(gradients)
    flattened = [
        leaf.reshape(flat.get(path.split("/")[-2], -1) if path.endswith("kernel") else -1)
        for path, leaf in zip(paths, leaves, strict=True)
    ]
    expected, _ = jax.jit(plain.update)(flattened, plain.init(flattened), flattened)
    for path, ours, theirs in zip(paths, jax.tree.leaves(first_step(gradients)), expected, strict=True):
        np.testing.assert_allclose(ours.ravel(), theirs.ravel(), atol=1e-6, err_msg=path)
