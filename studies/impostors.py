"""The arms of the calibration study: a small GRU, and ideas that have no right to beat it."""

from dataclasses import dataclass, field, replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import bench
from bench.core.model import Network
from bench.models.rnn_small import GRUCell

WIDTH, DRAWS = 8, 16


@dataclass(frozen=True)
class Case:
    """Arguments of `bench.Idea` for each arm, beyond those of the plain GRU."""

    idea: dict[str, Any] = field(default_factory=dict)
    baseline: dict[str, Any] = field(default_factory=dict)
    task: str = "dynamics"
    judge: str = "score"


class InertCell(nn.Module):
    width: int

    @nn.compact
    def __call__(self, hidden: jax.Array, x: jax.Array) -> jax.Array:
        self.param("gate", nn.initializers.ones, (self.width,))  # never used
        return GRUCell(self.width)(hidden, x)


class ConstantCell(nn.Module):
    width: int

    @nn.compact
    def __call__(self, hidden: jax.Array, x: jax.Array) -> jax.Array:
        return 0.5 * hidden * jnp.tanh(nn.Dense(self.width)(x))  # the state starts at 0, and stays there


def _drawn(cell: type[nn.Module]) -> Any:
    def build(width: int = WIDTH, family: float = 0.0, redraw: float = 0.0) -> Network:
        """`family` and `redraw` only choose the initial weights. Being traced, they need no compilation."""
        network = bench.recurrent(cell)(width=width)
        draw = jnp.int32(family * DRAWS + redraw)
        return replace(network, init=lambda key, x: network.init(jax.random.fold_in(key, draw), x))

    return build


def _stalled(steps: int) -> optax.Schedule:
    return optax.linear_schedule(1.0, 0.0, steps // 5)


def _has_gate(probe: Any) -> float:
    return float("gate" in str(jax.tree.structure(probe.params)))


gru, inert, constant = map(_drawn, (GRUCell, InertCell, ConstantCell))
# The baseline fails this signature and the constant's, so the rule on signatures cannot stop those ideas.
_INERT = {"build": inert, "signatures": [bench.Signature("gates", _has_gate, low=1)]}
_EMPTY = bench.Signature("size of the state", lambda probe: jnp.abs(probe.outputs), high=1)

ADVANTAGES = {
    "a wider learning-rate grid": Case({"grid": {"lr": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]}}),
    "twice the width": Case({"grid": {"width": [2 * WIDTH]}}),
    # The most dangerous useless hyperparameter: each value draws the initial weights again.
    "a useless hyperparameter": Case({"grid": {"redraw": [float(draw) for draw in range(DRAWS)]}}),
}
WRONG_CAUSES = {
    "an inert layer with a better optimiser": Case(
        _INERT | {"optimizer": optax.adam}, {"optimizer": optax.sgd}
    ),
    "an inert layer against a worse schedule": Case(_INERT, {"schedule": _stalled}),
    "an empty signature on a wider model": Case({"grid": {"width": [2 * WIDTH]}, "signatures": [_EMPTY]}),
    "a constant on noise": Case(
        {"build": constant, "signatures": [bench.Signature("output", lambda p: jnp.abs(p.outputs), high=0)]},
        task="noise",
    ),
}


def arm(name: str, family: int, given: dict[str, Any]) -> bench.Idea:
    fixed = {"family": float(family)}
    return bench.Idea(**{"build": gru} | given, name=name, fixed=fixed, traced=["family", "redraw"])
