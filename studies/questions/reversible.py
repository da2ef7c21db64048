"""Reversible backpropagation in `mealy`: memory against depth, and how often a rebuilt bit flips."""

import contextlib
import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from bench.core import catalog
from bench.core.protocol import Budget, Protocol
from bench.core.types import PyTree, Setting
from bench.models.mealy import coupling, idea
from bench.parts.blocks import Embed
from bench.training.data import Data
from bench.training.devices.placement import Placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

from .saved import Saved
from .tables import table

DEPTHS = (2, 4, 8, 16)
WIDTH, LENGTH, BATCH_SIZE = 64, 512, 16
EXAMPLES = 4000  # held out, on which gradients are compared
RECIPE = {"lr": 0.003, "weight_decay": 0.0}


@contextlib.contextmanager
def one_lane(length: int, batch_size: int, steps: int) -> Iterator[Trainer]:
    """Trains `mealy` on `sequence`, one seed at a time on one device."""
    track = catalog.load_track("sequence")(length=length)
    budget = Budget(epochs=1, batch_size=batch_size, n_train=steps * batch_size, n_val=EXAMPLES, n_test=1)
    with numerics(), Runtime(Placement(tuple(jax.local_devices()[:1]), lanes=1)) as runtime:
        yield Trainer(idea, Protocol(), Data(track, budget, runtime), runtime)


def scratch_bytes(trainer: Trainer, setting: Setting) -> int:
    """The compiler's figure for a training call, which includes activations and gradients."""
    return trainer.programs(setting).advance.ready().memory_analysis().temp_size_in_bytes


def activation_bytes(layers: int, reversible: bool, *, width: int, length: int, batch_size: int) -> int:
    with one_lane(length, batch_size, steps=1) as trainer:
        return scratch_bytes(trainer, {**RECIPE, "width": width, "layers": layers, "reversible": reversible})


def rebuilding_errors(layers: int) -> tuple[np.ndarray, np.ndarray, int]:
    """After training in float32: each example's flipped bits and relative gradient error; its bits in all."""
    with one_lane(length=32, batch_size=BATCH_SIZE, steps=400) as trainer:
        ((trained,),) = trainer.train([{**RECIPE, "layers": layers, "reversible": True}], [0])
        params = dict(trained.weights.params["model"])
        embed = {"params": params.pop("embed")}
        params["write"] = idea.defaults["scale"] * params["write"]
        stack = coupling("sequential", training=True)

        def errors(x: Array) -> tuple[Array, Array]:
            a, b = jnp.split(Embed(WIDTH).apply(embed, x), 2, axis=-1)
            output, record = stack.forward(params, (a, b))
            _, rebuilt = stack.inverse(params, output)

            def gradient(forward: PyTree) -> Array:
                return ravel_pytree(jax.grad(lambda p: jnp.square(jnp.stack(forward(p))).sum())(params))[0]

            plain = gradient(lambda p: stack.forward(p, (a, b))[0])
            gap = gradient(lambda p: stack.forward_without_storing(p, (a, b))) - plain
            flips = (record["bits_in"] != rebuilt["bits_in"]).sum()
            return flips, jnp.linalg.norm(gap) / jnp.linalg.norm(plain)

        x = trainer.data.examples(0, "validation").x
        flips, gaps = jax.device_get(jax.jit(lambda x: jax.lax.map(errors, x, batch_size=16))(x))
    return flips, gaps, layers * x.shape[1] * WIDTH // 2


def memory(saved: Saved) -> str:
    def measure(layers: int) -> list[int]:
        sizes = {"width": WIDTH, "length": LENGTH, "batch_size": BATCH_SIZE}
        return [activation_bytes(layers, reversible, **sizes) for reversible in (False, True)]

    rows = []
    for layers in DEPTHS:
        sizes = saved.measured(f"mealy/memory/{layers}", functools.partial(measure, layers))
        rows.append([layers, *(f"{size / 1e6:.1f} MB" for size in sizes)])
    title = f"Scratch memory of one lane: width {WIDTH}, length {LENGTH}, batch {BATCH_SIZE}"
    return table(title, ["Layers", "Plain autodiff", "Reversible"], rows)


def rebuilding(saved: Saved) -> str:
    def row(layers: int) -> list[object]:
        flips, gaps, bits = rebuilding_errors(layers)
        counts = f"{flips.sum():,} of {bits * len(flips):,}", f"{(flips > 0).sum()} of {len(flips):,}"
        return [layers, *counts, f"{np.median(gaps):.1e}", f"{gaps.max():.1e}"]

    rows = (
        saved.measured(f"mealy/rebuilding/{layers}", functools.partial(row, layers))
        for layers in (DEPTHS[0], DEPTHS[-1])
    )
    header = ["Layers", "Bits flipped", "Examples with a flip", "Median error", "Greatest error"]
    return table("Gradients rebuilt in float32, after training on `sequence`", header, rows)
