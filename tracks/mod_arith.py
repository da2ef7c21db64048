"""Keep the value of an expression modulo 5, on expressions longer than any in training.

    input   1 + 2 * 3 - 4
    target  1 1 3 3 2 2 3

Products bind first, and there are no brackets. At an operator the value stays what it was. The tokens are
the five numbers, and then +, - and *. After Delétang et al. (2023), arXiv:2207.02098, who ask for the last
value alone.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench import Budget, Track
from bench.parts import LongerTest, chosen_lengths, extrapolation_track

MODULUS = 5
PLUS, MINUS, TIMES, VOCABULARY = range(MODULUS, MODULUS + 4)
SIZES = {
    "small": LongerTest(
        vocabulary=VOCABULARY,
        length=12,
        test_length=48,
        budget=Budget(epochs=1, batch_size=32, n_train=48_000, n_val=128, n_test=512),
    ),
    "paper": LongerTest(
        vocabulary=VOCABULARY,
        length=40,
        test_length=500,
        budget=Budget(epochs=20, batch_size=128, n_train=128_000, n_val=512, n_test=512),
    ),
}


def track(size: str = "small", length: int | None = None, test_length: int | None = None) -> Track:
    """Builds the track. If only `length` is given, `test_length` grows in proportion."""
    chosen = chosen_lengths(SIZES, size, length, test_length)
    return extrapolation_track("mod_arith", chosen, expression, values, answers=range(MODULUS))


def expression(key: Array, length: int) -> Array:
    is_number = np.arange(length) % 2 == 0
    low, high = np.where(is_number, 0, PLUS), np.where(is_number, MODULUS, VOCABULARY)
    return jax.random.randint(key, (length,), low, high, jnp.int32)


def values(x: Array) -> Array:
    def step(sums: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        (closed, term), (operator, number) = sums, given
        closed = jnp.where(operator == TIMES, closed, closed + term) % MODULUS
        term = jnp.select([operator == TIMES, operator == MINUS], [term * number, -number], number) % MODULUS
        return (closed, term), (closed + term) % MODULUS

    numbers, zero = x[::2], jnp.zeros((), x.dtype)
    operators = jnp.append(zero + PLUS, x[1::2])[: len(numbers)]
    return jnp.repeat(jax.lax.scan(step, (zero, zero), (operators, numbers))[1], 2)[: len(x)]
