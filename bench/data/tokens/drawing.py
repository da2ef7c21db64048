"""Draws token sequences so that no two splits share one, whatever the seeds."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.types import Split

UNSCORED = -1
CANDIDATES = 256  # drawn at a time; fixed, so that a larger split begins with the smaller one
_QUARTERS: dict[Split, tuple[int, int]] = {"train": (0, 1), "validation": (2, 2), "test": (3, 3)}


class Example(NamedTuple):
    x: Array  # (time,) tokens
    y: Array  # (time,) tokens, or UNSCORED


Draw: TypeAlias = Callable[[Array, Split], Example]  # (key, split) -> one example


def draw_apart(draw: Draw, prefix: int, key: Array, split: Split, count: int) -> Example:
    """A hash of an input's first `prefix` tokens names its one split. Draws for the others are dropped.

    A track must refuse options that leave so few possible inputs that a split could get none.
    """
    first, last = _QUARTERS[split]

    def candidates(attempt: Array) -> Example:
        keys = jax.random.split(jax.random.fold_in(key, attempt), CANDIDATES)
        drawn = jax.vmap(lambda one: draw(one, split))(keys)
        return jax.tree.map(lambda tokens: tokens.astype(jnp.int16), drawn)

    def fill(state: tuple[Array, Array, Example]) -> tuple[Array, Array, Example]:
        filled, attempt, kept = state
        drawn = candidates(attempt)
        quarter = _hashed(drawn.x[:, :prefix]) >> 30
        belongs = (first <= quarter) & (quarter <= last)
        rows = jnp.where(belongs, filled + jnp.cumsum(belongs) - 1, count)
        kept = jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), kept, drawn)
        return filled + belongs.sum(dtype=filled.dtype), attempt + 1, kept

    zero = jnp.int32(0)
    empty = jax.tree.map(
        lambda leaf: jnp.zeros((count, *leaf.shape[1:]), leaf.dtype), jax.eval_shape(candidates, zero)
    )
    return jax.lax.while_loop(lambda state: state[0] < count, fill, (zero, zero, empty))[2]


def distinct(key: Array, count: int, among: int) -> Array:
    """`count` different numbers below `among`, in random order, at a cost that is free of `among`."""
    places = np.arange(count)

    def step_over(back: Array, ranks: Array) -> Array:
        at = count - 2 - back
        return ranks + ((places > at) & (ranks >= ranks[at]))

    # Each is drawn as its rank among the numbers that the earlier ones left.
    return jax.lax.fori_loop(0, count - 1, step_over, jax.random.randint(key, (count,), 0, among - places))


def first_places(values: Array) -> Array:
    """For each value, where it first occurs."""
    order = jnp.argsort(values, stable=True)
    return order[jnp.searchsorted(values[order], values)]


def interleaved(even: Array | int, odd: Array | int) -> Array:
    return jnp.stack(jnp.broadcast_arrays(even, odd), axis=-1).ravel()


def next_token_example(tokens: Array, recalled: Array, split: Split) -> Example:
    """Training predicts every next token. A score counts only those that can be `recalled`."""
    targets = tokens if split == "train" else jnp.where(recalled, tokens, UNSCORED)
    return Example(tokens, jnp.append(targets[1:], UNSCORED))


def _hashed(tokens: Array) -> Array:
    places = np.arange(1, tokens.shape[-1] + 1, dtype=np.uint32) << 16
    return _mixed(_mixed(tokens.astype(jnp.uint32) + places).sum(-1, dtype=jnp.uint32))


def _mixed(words: Array) -> Array:
    """MurmurHash3's finaliser: each bit of a word moves every bit of the result."""
    words = (words ^ (words >> 16)) * np.uint32(0x85EBCA6B)
    words = (words ^ (words >> 13)) * np.uint32(0xC2B2AE35)
    return words ^ (words >> 16)
