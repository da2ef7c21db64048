"""Signatures for a linear recurrence that sows its transitions' `eigenvalues`, as `(time, any number)`."""

import jax.numpy as jnp
from jax import Array

from bench.core.idea import Claim
from bench.core.signature import Signature
from bench.signatures.probe import Probe


def _largest_magnitude(probe: Probe) -> Array:
    return jnp.abs(probe.intermediates("eigenvalues")).max()


def _widest_range(probe: Probe) -> Array:
    return jnp.ptp(probe.intermediates("eigenvalues"), axis=(0, 2)).max()


def _least(probe: Probe) -> Array:
    return probe.intermediates("eigenvalues").min()


NEVER_EXPANDS = Signature("largest |eigenvalue|", _largest_magnitude, high=1 + 1e-9)
"""A signature that checks that the intermediate `eigenvalues`, `(time, any number)`, stays within ±1."""
SELECTIVE = Signature("range of an eigenvalue over inputs", _widest_range, low=0.01)
"""A signature that checks that one of the sown `eigenvalues` varies with the input, by at least 0.01."""
NEGATIVE_EIGENVALUES = Claim(
    "The transition's eigenvalues reach below zero, so an input can flip the state.",
    [Signature("least eigenvalue", _least, high=-0.1), NEVER_EXPANDS],
)
"""The claim that the sown `eigenvalues` reach -0.1 or below. Grazzi et al. (2025), arXiv:2411.12537."""
