"""The training recipe that both arms share: clipping, a named optimiser, warm-up and cosine decay."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bench.core.idea import Idea
from bench.core.protocol import Protocol
from bench.core.types import PyTree, Setting
from bench.training.hooks import paths_of
from bench.training.matrices import Matrix

ADAM_UPDATE_RMS = 0.2


def unit_schedule(protocol: Protocol, steps: int) -> Callable[[Array], Array]:
    """The factor on the learning rate. No step is taken at a factor of 0."""
    warmup = round(protocol.warmup * steps)

    def factor(step: Array) -> Array:
        rising = (step + 1) / max(warmup, 1)
        progress = (step - warmup) / max(steps - warmup, 1)
        falling = 0.5 + 0.5 * jnp.cos(jnp.pi * progress) if protocol.decay else 1.0
        return jnp.where(step < warmup, rising, falling)

    return factor


def rate_for(idea: Idea, setting: Setting, protocol: Protocol, steps: int) -> Callable[[Array], Array]:
    """Optax's schedules cannot take a traced peak, so the rate multiplies a schedule of height 1."""
    factor = idea.call("schedule", setting, steps) if idea.schedule else unit_schedule(protocol, steps)
    if not callable(factor):
        raise idea.fault("schedule", f"must return a function of the step, not {factor!r:.60}")
    return lambda step: setting["lr"] * factor(step)


def uses_weight_decay(idea: Idea) -> bool:
    return idea.optimizer is None or "weight_decay" in idea.defaults


def named_optimizer(
    name: str, rate: optax.Schedule, weight_decay: Array, matrices: Mapping[str, Matrix]
) -> optax.GradientTransformation:
    """The optimiser that `protocol.optimizer` names. Only Muon reads `matrices`."""
    return NAMED[name](rate, weight_decay=weight_decay, **({"matrices": matrices} if name == "muon" else {}))


def _muon(
    rate: optax.Schedule, weight_decay: Array, matrices: Mapping[str, Matrix]
) -> optax.GradientTransformation:
    """Muon for the hidden matrices, scaled to the size of AdamW's updates so that one rate serves both."""

    def axes(path: str) -> optax.contrib.MuonDimensionNumbers | None:
        is_hidden = path.partition("/")[0] == "model" and "embed" not in path.lower()
        return optax.contrib.MuonDimensionNumbers(*matrices[path]) if is_hidden and path in matrices else None

    def all_axes(params: PyTree) -> PyTree:
        return jax.tree.unflatten(jax.tree.structure(params), map(axes, paths_of(params)))

    return optax.contrib.muon(
        rate,
        weight_decay=weight_decay,
        adam_weight_decay=weight_decay,
        muon_weight_dimension_numbers=all_axes,
        consistent_rms=ADAM_UPDATE_RMS,
    )


def _sgd(rate: optax.Schedule, weight_decay: Array) -> optax.GradientTransformation:
    momentum = optax.trace(0.9, nesterov=True)
    return optax.chain(momentum, optax.add_decayed_weights(weight_decay), optax.scale_by_learning_rate(rate))


# By the values of `protocol.optimizer`. Each takes the rate, and `weight_decay`.
NAMED: Mapping[str, Callable[..., optax.GradientTransformation]] = {
    "adamw": optax.adamw,
    "muon": _muon,
    "lion": optax.lion,
    "sgd": _sgd,
}
