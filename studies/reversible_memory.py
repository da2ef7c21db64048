"""Memory of `mealy`'s compiled training call against depth, and how often a rebuilt bit flips.

python studies/reversible_memory.py
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from bench import catalog
from bench.core.protocol import Budget, Protocol
from bench.core.types import PyTree, Setting
from bench.models.mealy import coupling, idea
from bench.parts.blocks import Embed
from bench.training.data import Data
from bench.training.placement import Placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

DEPTHS = (2, 4, 8, 16)
WIDTH, LENGTH, BATCH_SIZE = 64, 512, 16
RECIPE = {"lr": 0.003, "weight_decay": 0.0}


def one_lane() -> Runtime:
    return Runtime(Placement(tuple(jax.local_devices()[:1]), lanes=1, block=1))


def activation_bytes(layers: int, reversible: bool, *, width: int, length: int, batch_size: int) -> int:
    """The scratch memory of one lane's training call, which includes its gradients."""
    track = catalog.load_track("sequence")(length=length)
    budget = Budget(epochs=1, batch_size=batch_size, n_train=batch_size, n_val=1, n_test=1)
    with numerics(), one_lane() as runtime:
        trainer = Trainer(idea, Protocol(), Data(track, budget, runtime), runtime)
        programs = trainer.programs({**RECIPE, "width": width, "layers": layers, "reversible": reversible})
        return programs.advance.ready().memory_analysis().temp_size_in_bytes


def rebuilding_errors(layers: int) -> tuple[np.ndarray, np.ndarray, int]:
    """After training in float32: each example's flipped bits and relative gradient error; its bits in all."""
    track = catalog.load_track("sequence")()
    budget = dataclasses.replace(track.budget, n_val=4000)
    setting: Setting = {**RECIPE, "layers": layers, "reversible": True}
    with numerics(), one_lane() as runtime:
        data = Data(track, budget, runtime)
        ((trained,),) = Trainer(idea, Protocol(), data, runtime).train([setting], [0])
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
            return (record["bits_in"] != rebuilt["bits_in"]).sum(), jnp.linalg.norm(gap) / jnp.linalg.norm(
                plain
            )

        x = data.examples(0, "validation").x
        flips, gaps = jax.device_get(jax.jit(lambda x: jax.lax.map(errors, x, batch_size=16))(x))
    return flips, gaps, layers * x.shape[1] * WIDTH // 2


def main() -> None:
    print(f"Scratch memory of one lane: width {WIDTH}, length {LENGTH}, batch {BATCH_SIZE}\n")
    print("| Layers | Plain autodiff | Reversible |\n|---|---|---|")
    for layers in DEPTHS:
        plain, rebuilt = (
            activation_bytes(layers, reversible, width=WIDTH, length=LENGTH, batch_size=BATCH_SIZE) / 1e6
            for reversible in (False, True)
        )
        print(f"| {layers} | {plain:.1f} MB | {rebuilt:.1f} MB |", flush=True)

    print("\nRebuilding in float32, after training on `sequence`\n")
    print("| Layers | Bits flipped | Examples with a flip | Gradient error: median | greatest |")
    print("|---|---|---|---|---|")
    for layers in (DEPTHS[0], DEPTHS[-1]):
        flips, gaps, bits = rebuilding_errors(layers)
        print(
            f"| {layers} | {flips.sum():,} of {bits * len(flips):,} | {(flips > 0).sum()} of {len(flips):,} "
            f"| {np.median(gaps):.1e} | {gaps.max():.1e} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
