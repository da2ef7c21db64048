"""A reversible network whose only path along time is a three-state Mealy machine on hard bits.

The stream has two halves, and each layer couples them:

    a ← a + scale · (carry([b W > 0]) - ½) P      b ← b + MLP(a)

`carry` passes a carrier with a load of 0, 1 or 2 along each channel. As (load, bit) pairs, (0,1) and
(1,0) swap, (1,1) and (2,0) swap, and the other two stay: the map is its own inverse and keeps
load + bit. The threshold has a straight-through gradient.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import bench
from bench.parts import (
    Coupling,
    Embed,
    PyTree,
    Replay,
    carry,
    require_choice,
    require_count,
    require_size,
    sigmoid,
    silu,
    uniform,
)
from bench.signatures import Probe

SCANS = ("sequential", "associative")


class Mealy(nn.Module):
    width: int = 64  # a and b have half each
    layers: int = 2
    scale: float = 0.5
    scan: str = "sequential"
    reversible: bool = False  # True rebuilds activations in the backward pass, and stores none

    def __post_init__(self) -> None:
        require_count("width", self.width, least=2)
        require_count("layers", self.layers)
        require_size("scale", self.scale, zero=True)
        require_choice("scan", self.scan, SCANS)
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Array, training: bool = False) -> Array:
        half, hidden = self.width // 2, self.width

        def stacked(name: str, rows: int, columns: int) -> Array:
            return self.param(name, uniform(rows**-0.5), (self.layers, rows, columns))

        layers = {
            "read": stacked("read", half, half),
            # Initialised to zero, so that the bits' jumps enter the stream only as far as they help.
            "write": self.scale * self.param("write", nn.initializers.zeros, (self.layers, half, half)),
            "up": stacked("up", half, hidden),
            "bias": self.param("bias", nn.initializers.zeros, (self.layers, hidden)),
            "down": stacked("down", hidden, half),
        }
        a, b = jnp.split(Embed(2 * half, name="embed")(x), 2, axis=-1)
        stack = coupling(self.scan, training)
        if self.reversible and training:
            return jnp.concatenate(stack.forward_without_storing(layers, (a, b)), axis=-1)
        halves, record = stack.forward(layers, (a, b))
        for name, values in record.items():
            self.sow("intermediates", name, values)
        return jnp.concatenate(halves, axis=-1)


def coupling(scan: str, training: bool) -> Coupling:
    def mix(layer: PyTree, b: Array) -> tuple[Array, dict[str, Array]]:
        level = b @ layer["read"]
        bits = (level > 0).astype(b.dtype)
        if training:
            soft = sigmoid(4 * level)
            bits = bits + (soft - jax.lax.stop_gradient(soft))
        out, load = carry(bits, scan=scan)
        return (out - 0.5) @ layer["write"], {"bits_in": bits, "bits_out": out, "load": load}

    return Coupling(mix, lambda layer, a: silu(a @ layer["up"] + layer["bias"]) @ layer["down"])


def local_map() -> dict[str, object]:
    loads, bits = np.divmod(np.arange(6), 2)
    (outs,), new_loads = jax.device_get(jax.jit(carry)(bits[None], loads))
    errors = (new_loads + outs - loads - bits).tolist()
    return {
        "local_bijective": sorted(2 * new_loads + outs) == list(range(6)),
        "local_conservative": not any(errors),
        "local_conservation_errors": errors,
        "max_abs_conservation_error": max(map(abs, errors)),
    }


def run_backwards(bits_out: Array, load: Array) -> Array:
    restored, _ = carry(jnp.moveaxis(bits_out, -2, 0)[::-1], load)
    return jnp.moveaxis(restored[::-1], 0, -2)


def share_changed(probe: Probe) -> Array:
    return (probe.intermediates("bits_in") != probe.intermediates("bits_out")).mean()


idea = bench.Idea(
    Mealy,
    name="mealy",
    grid={"scale": [0.5, 1.0, 2.0]},
    traced=["scale"],
    claim="The mixer moves ones along time without making or losing any, and can be run backwards.",
    identities=local_map,
    signatures=[
        bench.signatures.conservation(
            lambda probe: probe.intermediates("bits_in").sum(-2),
            lambda probe: probe.intermediates("bits_out").sum(-2) + probe.intermediates("load"),
            high=0,
            name="ones made or lost",
        ),
        bench.signatures.invertibility(run_backwards, "bits_in", "bits_out", "load", high=0),
        # An idle mixer would pass both of those.
        bench.Signature("share of bits changed", share_changed, low=0.01),
        bench.signatures.recorded("bits_in", name="share of bits set"),
    ],
    ablation={"scale": 0.0},
    justification={"dynamics": "The pendulum nearly conserves a quantity and is reversible, like the mixer."},
    v1=Replay(learning_rates=(0.001, 0.003, 0.01), grid={"scale": [0.5, 1.0, 2.0]}),
)
