"""Signatures for claims that a quantity is conserved, bounded or recoverable."""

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
    """A signature that bounds every element of a quantity.

    Args:
        quantity: The name of an intermediate that the model sows, or a function of the probe.
        low: The smallest value allowed.
        high: The largest value allowed.
        name: The signature's name in the report. The default is the quantity's name.
    """
    label = name or (quantity if isinstance(quantity, str) else getattr(quantity, "__name__", "recorded"))
    return Signature(label, lambda probe: _read(quantity, probe), low, high)


def conservation(
    before: Quantity, after: Quantity, *, high: float = 1e-9, name: str = "conservation error"
) -> Signature:
    """A signature that checks that two quantities are equal, element by element.

    Args:
        before: The name of an intermediate that the model sows, or a function of the probe.
        after: The quantity that must equal `before`, given in the same way.
        high: The largest absolute difference allowed.
        name: The signature's name in the report.
    """
    return Signature(name, lambda probe: jnp.abs(_read(after, probe) - _read(before, probe)), high=high)


def invertibility(
    inverse: Callable[..., Array],
    original: Quantity,
    *results: Quantity,
    high: float = 1e-9,
    name: str = "inversion error",
) -> Signature:
    """A signature that checks that `inverse(*results)` recovers `original`.

    Args:
        inverse: The inverse function. It is called on whole arrays, as the probe holds them.
        original: The name of an intermediate that the model sows, or a function of the probe.
        *results: The quantities to pass to `inverse`, given in the same way.
        high: The largest absolute error allowed.
        name: The signature's name in the report.
    """

    def restored(probe: Probe) -> Array:
        return inverse(*(_read(result, probe) for result in results))

    return conservation(original, restored, high=high, name=name)


def unit_norm(
    quantity: Quantity = lambda probe: probe.outputs, *, high: float = 1e-9, name: str = "unit-norm error"
) -> Signature:
    """A signature that checks that the vectors along a quantity's last axis have length 1.

    Args:
        quantity: The name of an intermediate that the model sows, or a function of the probe. The default is
            the model's outputs.
        high: The largest difference from 1 allowed.
        name: The signature's name in the report.
    """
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
    """A signature that checks that no step of a recurrent model gains more energy than it is supplied.

    Args:
        supplied: The energy supplied in each step, as the name of an intermediate or a function of the
            probe. By default none is supplied.
        energy: A function from states, `(..., size)`, to their energies. The default is |state|² / 2.
        high: The largest excess allowed in a step.
        name: The signature's name in the report.
    """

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
    """A signature that checks that a recurrent model gains no energy while its input is zero.

    The model starts from the last state of each example.

    Args:
        steps: The number of steps to run with zero input.
        energy: A function from states, `(..., size)`, to their energies. The default is |state|² / 2.
        high: The largest gain allowed in a step.
        name: The signature's name in the report.
    """

    def measure(probe: Probe) -> Array:
        silence = jnp.zeros((steps, probe.inputs.shape[-1]), probe.inputs.dtype)
        states = jax.vmap(lambda state: probe.rollout(state, silence))(probe.states[:, -1])
        return jnp.diff(energy(states), axis=1)

    return Signature(name, measure, high=high)


def causality(*, high: float = 1e-5, name: str = "effect of the future") -> Signature:
    """A signature that checks that no output depends on later inputs.

    It measures how far outputs move, relative to their size, when the later inputs are replaced by those of
    another example, read backwards. A derivative would miss a leak through a threshold or `stop_gradient`,
    and noise could leave the model's domain.
    """

    def measure(probe: Probe) -> Array:
        return effect_of_the_future(jax.vmap(probe.model), probe.inputs[:CAUSAL_EXAMPLES])

    return Signature(name, measure, high=high)


def effect_of_the_future(model: Callable[[Array], Array], x: Array) -> Array:
    """The quantity that `causality` measures, for a function of a whole batch."""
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
