"""A track and a model small enough that a whole experiment takes seconds."""

import contextlib
import functools
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp

import bench
from bench.core.protocol import Budget
from bench.core.track import Batch
from bench.data.heads import linear_head
from bench.data.metrics import MSE, squared_error
from bench.parts import references
from bench.training.data import Data
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
SETTING = {"lr": 0.03, "weight_decay": 0.0}
RATES = {"lr": [0.004, 0.02, 0.1, 0.5, 2.5]}
SHORT = {"name": "short", "trials": 10, "tuning_seeds": 2, "finalists": 2}


def curved(key, split, count):
    x = jax.random.uniform(key, (count, 3, 2), minval=-2, maxval=2)
    return Batch(x, jnp.sin(2 * x[:, -1, :1]) + x[:, -1, 1:] ** 2, jnp.ones(count))


TOY = bench.Track(
    name="toy",
    generate=curved,
    head=linear_head(1),
    loss=squared_error,
    metric=MSE,
    references={"mean": references.mean},
    budget=Budget(epochs=12, batch_size=16, n_train=128, n_val=128, n_test=128),
)


def layer(width=8, gain=1.0, squash=True):
    def init(key, x):
        return jax.random.uniform(key, (x.shape[-1] + 1, width), minval=-1)

    def apply(params, x):
        drive = gain * (x @ params[:-1] + params[-1])
        return squash * jnp.tanh(drive) + (1 - squash) * drive  # the same FLOPs either way

    return bench.Model(init, apply)


BOUNDED = bench.Signature("output size", lambda probe: jnp.abs(probe.outputs), high=1.0)
LINEAR = bench.Idea(functools.partial(layer, squash=False), name="linear")
CURVED = bench.Idea(
    layer, name="curved", claim="It saturates.", signatures=[BOUNDED], ablation={"squash": False}
)
# Its rate is nearly 0 for the first half of the steps.
SLOW_START = bench.Idea(
    layer, name="slow", schedule=lambda steps: lambda step: (1 - step / steps) * (2 * step > steps) + 1e-4
)


def run(idea=CURVED, track=TOY, **options):
    return bench.run(
        idea, track, **{"baseline": LINEAR, "protocol": SHORT, "sweep": RATES, "progress": False, **options}
    )


@functools.cache
def a_win():
    """One experiment that many tests read."""
    return run(ablate=True)


@functools.cache
def a_race():
    """The same for an experiment that is judged by its steps to a target."""
    return run(bench.Idea(layer, name="plain"), baseline=SLOW_START, judge="steps")


def codes(content, key="warnings"):
    return {entry["code"] for entry in content[key]}


@contextlib.contextmanager
def trainer_for(idea, track=TOY, placement=None, protocol=None, keep_results=False, **sizes):
    with numerics(), Runtime(placement or choose_placement(), keep_results=keep_results) as runtime:
        data = Data(track, replace(track.budget, **sizes), runtime)
        yield Trainer(idea, protocol or bench.Protocol(), data, runtime)
