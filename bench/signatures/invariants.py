"""Claims that a quantity is kept, bounded or can be recovered."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.signature import Signature
from bench.signatures.probe import Probe

Quantity: TypeAlias = str | Callable[[Probe], Array]  # an intermediate's name, or a function of the probe
MOST_CUTS = 8
CAUSAL_EXAMPLES = 4


def _read(quantity: Quantity, probe: Probe) -> Array:
    return probe.intermediates(quantity) if isinstance(quantity, str) else quantity(probe)


def recorded(
    quantity: Quantity, *, low: float | None = None, high: float | None = None, name: str | None = None
) -> Signature:
    """Bounds an intermediate as it is."""
    label = name or (quantity if isinstance(quantity, str) else getattr(quantity, "__name__", "recorded"))
    return Signature(label, lambda probe: _read(quantity, probe), low, high)


def conservation(
    before: Quantity, after: Quantity, *, high: float = 1e-9, name: str = "conservation error"
) -> Signature:
    """Two quantities are equal, element by element."""
    return Signature(name, lambda probe: jnp.abs(_read(after, probe) - _read(before, probe)), high=high)


def invertibility(
    inverse: Callable[..., Array],
    original: Quantity,
    *results: Quantity,
    high: float = 1e-9,
    name: str = "inversion error",
) -> Signature:
    """`inverse(*results)` gives back `original`. It is called on whole arrays, as the probe holds them."""

    def restored(probe: Probe) -> Array:
        return inverse(*(_read(result, probe) for result in results))

    return conservation(original, restored, high=high, name=name)


def unit_norm(
    quantity: Quantity = lambda probe: probe.outputs, *, high: float = 1e-9, name: str = "unit-norm error"
) -> Signature:
    """Vectors along the last axis have length 1. By default they are the model's outputs."""
    return Signature(
        name, lambda probe: jnp.abs(jnp.linalg.norm(_read(quantity, probe), axis=-1) - 1), high=high
    )


def half_squared_norm(states: Array) -> Array:
    return (states**2).sum(-1) / 2


def energy_balance(
    supplied: Quantity | None = None,
    *,
    energy: Callable[[Array], Array] = half_squared_norm,
    high: float = 1e-9,
    name: str = "energy gained beyond supply",
) -> Signature:
    """No step of a recurrent model gains more energy than is `supplied` in it (by default, none)."""

    def measure(probe: Probe) -> Array:
        gain = jnp.diff(energy(probe.states), axis=1)
        return gain if supplied is None else gain - _read(supplied, probe).reshape(gain.shape)

    return Signature(name, measure, high=high)


def unforced_energy(
    *,
    steps: int = 64,
    energy: Callable[[Array], Array] = half_squared_norm,
    high: float = 1e-9,
    name: str = "energy gained unforced",
) -> Signature:
    """Released from the last state of each example, with zero input, no step gains energy."""

    def measure(probe: Probe) -> Array:
        silence = jnp.zeros((steps, probe.inputs.shape[-1]), probe.inputs.dtype)
        states = jax.vmap(lambda state: probe.rollout(state, silence))(probe.states[:, -1])
        return jnp.diff(energy(states), axis=1)

    return Signature(name, measure, high=high)


def causality(*, high: float = 1e-5, name: str = "effect of the future") -> Signature:
    """How far outputs move, relative to their size, when only later inputs change.

    They become those of another example, read backwards. A derivative would miss a leak through a
    threshold or `stop_gradient`, and noise could leave the model's domain.
    """

    def measure(probe: Probe) -> Array:
        return effect_of_the_future(jax.vmap(probe.model), probe.inputs[:CAUSAL_EXAMPLES])

    return Signature(name, measure, high=high)


def effect_of_the_future(model: Callable[[Array], Array], x: Array) -> Array:
    """What `causality` measures, for a function of a whole batch."""
    length = x.shape[1]
    cuts = np.unique(np.linspace(1, max(length - 1, 1), MOST_CUTS).round())

    def outputs(cut: Array) -> Array:
        return model(jnp.where((jnp.arange(length) >= cut)[:, None], x[::-1, ::-1], x))

    runs = jax.lax.map(outputs, np.append(cuts, length))
    finite = jnp.isfinite(runs)
    sizes = jnp.where(finite, runs, 0)
    # An output that the future turns to NaN, or from it, has moved too.
    moved = jnp.abs(sizes[:-1] - sizes[-1]) / (jnp.abs(sizes[-1]).max() + 1e-30) + (finite[:-1] != finite[-1])
    effect = jnp.where(np.arange(length) < cuts[:, None], moved.max(axis=(1, 3)), 0).max()
    return jnp.where(finite[-1].any(), effect, jnp.nan)
