"""From a way to draw one sequence of tokens to a whole track."""

import functools
from collections.abc import Mapping

import jax.numpy as jnp

from bench.core.track import Batch, Metric, Reference, Track
from bench.core.types import PyTree
from bench.data.tokens.drawing import UNSCORED, Draw, Example, draw_apart
from bench.data.tokens.layers import embedding
from bench.data.tokens.references import chance
from bench.data.tokens.sizes import Size
from bench.parts.heads import linear_head
from bench.parts.metrics import CLASS_ACCURACY, cross_entropy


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
    """
    Args:
        answers: The tokens that a scored position can ask for.
        references: Those besides chance.
    """
    return Track(
        name=name,
        generate=functools.partial(draw_apart, draw, size.length),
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
