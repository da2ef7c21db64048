"""The training recipe that both arms share: clipping, AdamW, warm-up and cosine decay."""

from collections.abc import Callable

import jax.numpy as jnp
import optax
from jax import Array

from bench.core.idea import Idea
from bench.core.protocol import Protocol
from bench.core.types import Setting


def unit_schedule(protocol: Protocol, steps: int) -> Callable[[Array], Array]:
    """The factor on the learning rate. No step is taken at a factor of 0."""
    warmup = round(protocol.warmup * steps)

    def factor(step: Array) -> Array:
        rising = (step + 1) / max(warmup, 1)
        progress = (step - warmup) / max(steps - warmup, 1)
        falling = 0.5 + 0.5 * jnp.cos(jnp.pi * progress) if protocol.decay else 1.0
        return jnp.where(step < warmup, rising, falling)

    return factor


def uses_weight_decay(idea: Idea) -> bool:
    return idea.optimizer is None or "weight_decay" in idea.defaults


def optimizer_for(
    idea: Idea, setting: Setting, protocol: Protocol, steps: int
) -> optax.GradientTransformation:
    factor = idea.call("schedule", setting, steps) if idea.schedule else unit_schedule(protocol, steps)

    # Optax's schedules cannot take a traced peak, so the rate multiplies a schedule of height 1.
    def rate(step: Array) -> Array:
        return setting["lr"] * factor(step)

    if idea.optimizer:
        update = idea.call("optimizer", setting, rate)
    else:
        update = optax.adamw(rate, weight_decay=setting["weight_decay"])
    return optax.chain(optax.clip_by_global_norm(protocol.clip), update) if protocol.clip else update
