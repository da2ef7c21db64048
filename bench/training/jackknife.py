"""Scores a model again without each block of its test examples, in one pass and for any metric."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.model import Weights
from bench.core.track import Batch, Metric, Predict, Track
from bench.core.types import PyTree
from bench.stats.luck import BLOCKS
from bench.training.data import count_of, score_split
from bench.training.lane import Job, Lane

Blocks = NDArray[np.int32]  # of each example, or each position; -1 where nothing is scored


def blocks_of(track: Track, examples: PyTree) -> Blocks:
    assert track.blocks is not None
    blocks = np.asarray(track.blocks(examples))
    if blocks.dtype.kind not in "iu" or blocks.shape[:1] != (count_of(examples),) or blocks.max() >= BLOCKS:
        raise InputError(
            f"`blocks` of the track {track.name} must give a whole number below {BLOCKS} for each example, "
            f"not {blocks!r:.60}."
        )
    return blocks.astype(np.int32)


def without_each_block(
    job: Job, source: PyTree, lane: Lane, examples: PyTree, blocks: Array, weights: Weights
) -> PyTree:
    """What a program can compute of the scores. `scores_of` makes numbers of it."""
    track, metric, predictor = job.track, job.track.metric, job.predictor(lane)

    def labelled(source: PyTree, both: PyTree) -> Batch:
        batch = job.track.batch(source, both[0])
        return batch._replace(y=(batch.y, both[1]))  # type: ignore[arg-type]

    def tally(predict: Predict, batch: Batch) -> PyTree:
        y, own = batch.y
        own = jnp.expand_dims(own, range(own.ndim, batch.weights.ndim))
        # The predictions do not depend on the block, so vmap makes them once.
        return jax.vmap(
            lambda block: metric.tally(predict, Batch(batch.x, y, batch.weights * (own != block)))
        )(jnp.arange(BLOCKS))

    if not metric.in_numpy:  # whose rows are left out on the host
        by_block = replace(metric, tally=tally, finish=jax.vmap(metric.finish))
        track, examples = replace(track, batch=labelled, metric=by_block), (examples, blocks)
    return score_split(
        track, lambda x: predictor.predict(weights, x), source, examples, job.budget.batch_size
    )


def scores_of(metric: Metric, result: PyTree, blocks: Blocks) -> list[float]:
    """The score without each block: NaN for a block that is absent, and for all if one has no score."""
    present = np.unique(blocks[blocks >= 0])
    scores = np.full(BLOCKS, np.nan)
    if metric.in_numpy:
        of_examples = blocks.reshape(len(blocks), -1).max(1)
        scores[present] = [_without(metric, result, of_examples == block) for block in present]
    else:
        scores[present] = np.asarray(result)[present]
    return scores.tolist() if np.isfinite(scores[present]).all() else [math.nan] * BLOCKS


def _without(metric: Metric, rows: PyTree, left_out: NDArray[np.bool_]) -> float:
    try:
        return metric.value(jax.tree.map(lambda own: own[: len(left_out)][~left_out], rows))
    except (InputError, ValueError):  # such as an AUC, where the block holds all of a class
        return math.nan
