"""Checks on hyperparameters that may be traced."""

import jax

from bench.core.errors import require_number


def require_size(name: str, value: object, *, zero: bool = False) -> None:
    """Checks a hyperparameter like `require_number`, but accepts any JAX array, so that it may be traced.

    The value is still checked, because the trainer first builds each model from plain numbers.
    """
    if not isinstance(value, jax.Array):
        require_number(name, value, zero=zero)
