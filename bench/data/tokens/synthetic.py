"""Builds a track from a function that draws one sequence of tokens. No two splits share a sequence."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.initialisers import uniform
from bench.core.model import Model
from bench.core.track import Batch, Metric, Reference, Track
from bench.core.types import PyTree, Split
from bench.data.heads import linear_head
from bench.data.metrics import CLASS_ACCURACY, cross_entropy
from bench.data.tokens.references import chance
from bench.data.tokens.sizes import Size

UNSCORED = -1
CANDIDATES = 256  # drawn at a time; fixed, so that a larger split begins with the smaller one
_QUARTERS: dict[Split, tuple[int, int]] = {"train": (0, 1), "validation": (2, 2), "test": (3, 3)}
_of_unit_variance = uniform(3**0.5)


class Example(NamedTuple):
    """One sequence of tokens with its targets.

    Attributes:
        x: The input tokens, with the shape `(time,)`.
        y: The target token at each position, or `UNSCORED`.
    """

    x: Array  # (time,) tokens
    y: Array  # (time,) tokens, or UNSCORED


Draw: TypeAlias = Callable[[Array, Split], Example]  # (key, split) -> one example


def synthetic_track(
    name: str,
    draw: Draw,
    size: Size,
    *,
    answers: range,
    caveat: str,
    references: Mapping[str, Reference] | None = None,
    metric: Metric = CLASS_ACCURACY,
    baseline: str = "transformer_tiny",
    version: int = 1,
) -> Track:
    """Builds a track on generated tokens, scored at every position whose target is not `UNSCORED`.

    Args:
        name: The track's name.
        draw: A function `(key, split)` that draws one `Example`.
        size: The vocabulary, length and budget.
        answers: The tokens that a scored position can ask for.
        caveat: What a reader of the report should know about the track's limits.
        references: Reference predictors besides chance, by name.
        metric: The metric that is scored.
        baseline: The name of the default baseline.
        version: The track's version.
    """
    return Track(
        name=name,
        generate=functools.partial(draw_disjoint, draw, size.length),
        batch=_as_batch,
        encoder=embedding(size.vocabulary),
        head=linear_head(size.vocabulary, every_position=True),
        loss=cross_entropy,
        metric=metric,
        references={"chance": chance(size.vocabulary, answers), **(references or {})},
        budget=size.budget,
        baseline=baseline,
        every_position=True,
        version=version,
        caveat=caveat,
    )


def _as_batch(source: PyTree, examples: Example) -> Batch:
    x, y = (jnp.asarray(tokens, jnp.int32) for tokens in examples)
    return Batch(x, jnp.maximum(y, 0), (y != UNSCORED).astype(jnp.float32))


def embedding(vocabulary: int) -> Callable[[int], Model]:
    """A learned vector of the model's width for each token. A token outside the vocabulary gets NaN."""

    def look_up(params: dict[str, Array], tokens: Array) -> Array:
        return params["table"].at[tokens].get(mode="fill", wrap_negative_indices=False)

    return lambda width: Model(lambda key, x: {"table": _of_unit_variance(key, (vocabulary, width))}, look_up)


def draw_disjoint(draw: Draw, prefix: int, key: Array, split: Split, count: int) -> Example:
    """Draws examples for one split. A hash of an input's first `prefix` tokens decides its only split.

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
    """Draws `count` different numbers below `among`, in random order. The cost is independent of `among`."""
    places = np.arange(count)

    def step_over(back: Array, ranks: Array) -> Array:
        at = count - 2 - back
        return ranks + ((places > at) & (ranks >= ranks[at]))

    # Each is drawn as its rank among the numbers that the earlier ones left.
    return jax.lax.fori_loop(0, count - 1, step_over, jax.random.randint(key, (count,), 0, among - places))


def first_places(values: Array) -> Array:
    """The index at which each value first occurs."""
    order = jnp.argsort(values, stable=True)
    return order[jnp.searchsorted(values[order], values)]


def interleaved(even: Array | int, odd: Array | int) -> Array:
    """One sequence with `even` at positions 0, 2, 4, ... and `odd` between them. A scalar is repeated."""
    return jnp.stack(jnp.broadcast_arrays(even, odd), axis=-1).ravel()


def next_token_example(tokens: Array, recalled: Array, split: Split) -> Example:
    """An example of next-token prediction.

    Args:
        tokens: The sequence.
        recalled: A mask of the tokens that can be recalled from earlier ones.
        split: Training predicts every next token. The other splits score only those in `recalled`.
    """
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
