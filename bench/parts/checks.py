"""Checks on hyperparameters that may be traced."""

import jax

from bench.core.errors import require_number


def require_size(name: str, value: object, *, zero: bool = False) -> None:
    """`require_number`, but a tracer passes: the trainer builds each model from plain values first."""
    if not isinstance(value, jax.Array):
        require_number(name, value, zero=zero)
