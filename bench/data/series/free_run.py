"""Simulation: the measured target sets the state, and from then on the model sees only the inputs.

It predicts at every position, so it trains on the error that it is scored by, over shorter simulations.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.track import Batch, Predict, Reference, Track
from bench.core.types import PyTree
from bench.data import references
from bench.data.arrays.budget import describe_sizes, size_keys
from bench.data.arrays.scaling import Scale, fixed_encoder
from bench.data.arrays.splits import SPLITS, fixed_examples
from bench.data.series.scoring import Scoring
from bench.data.series.splits import SplitSeries, Stretches

USUAL_HORIZON = 1024
TRAINING_HORIZON = 64  # or two windows, if that is more
ARX_LAGS = 10
_ARX_EXAMPLES = 50_000


class Runs(NamedTuple):
    first: PyTree
    last: PyTree  # a run that ends early repeats this row, unscored
    length: PyTree  # (runs, rows, 0): no values, only the static length of this split's runs


def free_run_track(series: SplitSeries, window: int, horizon: int | None, scoring: Scoring) -> Track:
    horizon = horizon or USUAL_HORIZON
    runs = {split: _consecutive(series.stretches[split], window, horizon) for split in SPLITS[1:]}
    runs["train"] = _sliding(
        series.stretches["train"], window, min(horizon, max(TRAINING_HORIZON, 2 * window))
    )
    inputs = series.scale()
    target = Scale(inputs.mean[:1], inputs.std[:1])

    def batch(values: Array, runs: Runs) -> Batch:
        positions = jnp.arange(runs.length.shape[1])
        rows = runs.first[:, None] + positions
        measured = jnp.asarray(values)[jnp.minimum(rows, runs.last[:, None])]
        scored = (positions >= window) & (rows <= runs.last[:, None])
        return Batch(measured.at[:, window:, 0].set(0), measured[..., :1], scored.astype(jnp.float32))

    def encode(x: Array) -> Array:
        """Standardises the inputs, and adds a feature that says whether the target is measured."""
        is_measured = (jnp.arange(len(x)) < window).astype(x.dtype)
        return jnp.column_stack([jnp.asarray(inputs.standardise(x)).at[window:, 0].set(0), is_measured])

    def last_value(train: Batch, validation: Batch) -> Predict:
        return lambda x: jnp.broadcast_to(x[:, window - 1, None, :1], (*x.shape[:2], 1))

    def scored_rows(runs: Runs) -> np.ndarray:
        """The row at each position, or -1 where none is scored."""
        rows = runs.first[:, None] + np.arange(runs.length.shape[1])
        return np.where((rows >= runs.first[:, None] + window) & (rows <= runs.last[:, None]), rows, -1)

    tested = scored_rows(runs["test"])
    # An error lasts about as long as the state, for which the window is the user's estimate.
    blocks = np.append(series.blocks(tested[tested >= 0], -(-window // 2)), -1)
    counts = {split: len(runs[split].first) for split in SPLITS}
    lengths = {split: runs[split].length.shape[1] for split in SPLITS}
    budgets = scoring.budgets(counts, lengths)
    summary = [
        f"Free run: {window} measured rows set the state and are not scored. The model then simulates up to "
        f"{lengths['test'] - window:,} rows without the target ({lengths['train'] - window:,} in training).",
        describe_sizes(counts, "runs"),
    ]
    return Track(
        name="series",
        generate=fixed_examples(runs),
        source=series.values.astype(np.float32),
        batch=batch,
        encoder=fixed_encoder(encode),
        head=target.head(every_position=True),
        loss=target.loss,
        output_scale=target.std,
        metric=scoring.metric(target.std),
        references={
            "mean": references.at_each_position(references.mean),
            "last_value": last_value,
            "arx": _arx(window),
        },
        **budgets,
        blocks=lambda runs: blocks[scored_rows(runs)],
        every_position=True,
        data={
            "window": window,
            "horizon": lengths["test"] - window,
            **size_keys(counts, budgets["budget"]),
            "summary": summary,
        },
    )


def _runs(first: np.ndarray, left: np.ndarray, length: int) -> Runs:
    rows = np.minimum(left, length)
    return Runs(
        first.astype(np.int32),
        (first + rows - 1).astype(np.int32),
        np.zeros((len(first), rows.max(), 0), bool),
    )


def _consecutive(stretches: Stretches, window: int, horizon: int) -> Runs:
    """Simulations that together score each row after a stretch's first window once."""
    counts = -(-stretches.fitting(window + 1) // horizon)
    return _runs(*stretches.pieces(counts, stride=horizon), window + horizon)


def _sliding(stretches: Stretches, window: int, horizon: int) -> Runs:
    """A simulation from every row, and a shorter one from a stretch that is too short for a whole one."""
    counts = np.maximum(stretches.fitting(window + horizon), stretches.lengths > window)
    return _runs(*stretches.pieces(counts), window + horizon)


def _arx(window: int) -> Reference:
    """Ridge regression on past targets and on inputs, fitted one step ahead and fed its own output."""
    lags = min(ARX_LAGS, window)

    def one_step(runs: Batch) -> Batch:
        rows = jnp.concatenate([jnp.roll(runs.y, 1, axis=1), runs.x[..., 1:]], axis=-1)
        ends = np.arange(window, rows.shape[1], 1 + runs.weights.size // _ARX_EXAMPLES)
        x = rows[:, ends[:, None] + np.arange(1 - lags, 1)]
        return Batch(
            x.reshape(-1, *x.shape[2:]), runs.y[:, ends].reshape(-1, 1), runs.weights[:, ends].ravel()
        )

    def fit(train: Batch, validation: Batch) -> Predict:
        predict = references.ridge(one_step(train), one_step(validation))

        def simulate(x: Array) -> Array:
            def step(past: Array, at: Array) -> tuple[Array, Array]:
                recent = jax.lax.dynamic_slice_in_dim(x, at + 1 - lags, lags, axis=1)
                value = predict(recent.at[..., 0].set(past))
                return jnp.concatenate([past[:, 1:], value], axis=1), value

            _, values = jax.lax.scan(step, x[:, window - lags : window, 0], jnp.arange(window, x.shape[1]))
            return jnp.concatenate([x[:, :window, :1], values.swapaxes(0, 1)], axis=1)

        return simulate

    return fit
