"""Jacobians that are known to belong to the map they were taken of."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# Forward mode costs a pass for each input. Beyond this many, reverse mode gives the same matrix sooner.
MOST_FORWARD_INPUTS = 512
# The long step suits a model that rounds to float32 inside, the short one a model with jumps.
DIFFERENCE_STEPS = (1e-4, 1e-7)
TOLERANCE = 0.02


def checked_jacobians(function: Callable[..., Array], points: Array, *context: Array) -> Array:
    """The Jacobian of `function(point, *context)` at each point, or NaN if finite differences disagree.

    They disagree where `stop_gradient` or a straight-through estimator makes autodiff describe
    another map than the one that is computed. Single points may lie on a kink, so the median decides.
    """
    direction = np.random.default_rng(0).normal(size=points.shape[1:])
    steps = jnp.array(DIFFERENCE_STEPS)
    differentiate = jax.jacfwd if direction.size <= MOST_FORWARD_INPUTS else jax.jacrev

    def at(point: Array, *rest: Array) -> tuple[Array, Array]:
        jacobian = differentiate(function)(point, *rest)
        along = jnp.tensordot(jacobian, direction, direction.ndim)
        moved = jax.vmap(lambda step: function(point + step * direction, *rest))(jnp.append(steps, -steps))
        ahead, behind = jnp.split(moved, 2)
        slopes = (ahead - behind) / (2 * steps[:, None])
        # The floor keeps rounding from counting as a mismatch where the derivative is 0.
        scale = jnp.linalg.norm(jacobian) + jnp.linalg.norm(slopes, axis=1) + 1e-6
        return jacobian, (jnp.linalg.norm(slopes - along, axis=1) / scale).min()

    jacobians, mismatches = jax.lax.map(lambda one: at(*one), (points, *context))
    return jnp.where((mismatches < TOLERANCE).mean() >= 0.5, jacobians, jnp.nan)
