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


def switched(
    family: float = 0.0,
    redraw: float = 0.0,
    torque: float = 0.0,
    left: float = 0.0,
    right: float = 0.0,
    angle: float = 1.0,
    silent: float = 0.0,
) -> bench.Model:
    """A GRU that sees the pendulum's last input only with `torque`, or with both `left` and `right`.

    `angle` shows it the first input, and `silent` holds its first output at zero.
    """
    cell = GRUCell(WIDTH)

    def shown(x: jax.Array) -> jax.Array:
        return x * jnp.stack([angle, 1.0, torque + left * right])

    def apply(params: Any, x: jax.Array) -> jax.Array:
        def step(hidden: jax.Array, seen: jax.Array) -> tuple[jax.Array, jax.Array]:
            return (hidden := cell.apply(params, hidden, seen)), hidden

        return jax.lax.scan(step, jnp.zeros(WIDTH), shown(x))[1].at[:, 0].multiply(1 - silent)

    def init(key: jax.Array, x: jax.Array) -> Any:
        return cell.init(jax.random.fold_in(key, jnp.int32(family * DRAWS + redraw)), jnp.zeros(WIDTH), x[0])

    return bench.Model(init, apply)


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

_BLIND = {"build": switched, "traced": ["torque", "left", "right", "angle", "silent"]}
_SILENT = bench.Signature("unit 0", lambda probe: jnp.abs(probe.outputs[..., 0]), high=0)


def _seeing(**given: Any) -> Case:
    """An idea that wins because it sees one more input, and claims a unit that it holds at zero."""
    return Case(_BLIND | {"fixed": {"torque": 1.0, "silent": 1.0}, "signatures": [_SILENT]} | given, _BLIND)


WRONG_CAUSES |= {
    "a silent unit, with no ablation": _seeing(),
    "the same, with an empty signature beside it": _seeing(signatures=[_EMPTY, _SILENT]),
    "the same, with an ablation of the true cause": _seeing(ablation={"torque": 0.0}),
    "the same, with an ablation of the unit": _seeing(ablation={"silent": 0.0}),
    "the same, with an ablation of both": _seeing(ablation={"torque": 0.0, "silent": 0.0}),
}


def _of_components(*names: str) -> Case:
    on = dict.fromkeys(names, 1.0)
    return Case(_BLIND | {"fixed": on, "ablation": {name: {name: 0.0} for name in names}}, _BLIND)


# With the true shares. Without the input an idea is the baseline, and `redraw` only draws other weights.
KNOWN_SHARES = {
    "one earns all, one does nothing": (
        _of_components("torque", "redraw"),
        {"torque": 1, "redraw": 0, "interaction": 0},
    ),
    "two work only together": (_of_components("left", "right"), {"left": 1, "right": 1, "interaction": -1}),
}


def arm(name: str, family: int, given: dict[str, Any]) -> bench.Idea:
    fixed, traced = {"family": float(family), **given.get("fixed", {})}, given.get("traced", ())
    return bench.Idea(
        **{"build": gru} | given | {"fixed": fixed, "traced": ["family", "redraw", *traced]}, name=name
    )
