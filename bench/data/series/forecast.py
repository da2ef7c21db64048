"""Forecasting: from a window of measured rows to the next values of the target."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.track import Batch, Predict, Track
from bench.data.arrays.fixed import SPLITS, budget_for, chooser, sizes_in_words
from bench.data.arrays.scaling import Scale, fixed_encoder
from bench.data.series.stretches import Series
from bench.parts import references
from bench.parts.metrics import RMSE

_MOST_FOR_SCALE = 20_000  # windows


def forecast_track(series: Series, window: int, horizon: int, difference: bool) -> Track:
    starts = {
        split: stretches.pieces(stretches.fitting(window + horizon))[0].astype(np.int32)
        for split, stretches in series.stretches.items()
    }
    inputs = Scale.of(series.rows_of("train"))
    targets = Scale(np.repeat(inputs.centre[0], horizon), np.repeat(inputs.spread[0], horizon))
    if difference:
        last = starts["train"][:: 1 + len(starts["train"]) // _MOST_FOR_SCALE, None] + window - 1
        targets = Scale.of(series.values[last + 1 + np.arange(horizon), 0] - series.values[last, 0])

    def batch(values: Array, first_rows: Array) -> Batch:
        rows = jnp.asarray(values)[first_rows[:, None] + jnp.arange(window + horizon)]
        x, y = rows[:, :window], rows[:, window:, 0]
        return Batch(x, y - x[:, -1, :1] if difference else y, jnp.ones(len(rows)))

    def encode(x: Array) -> Array:
        standard = inputs.standard(x)
        if not difference:
            return standard
        return jnp.asarray(standard).at[:, 0].set(jnp.diff(x[:, 0], prepend=x[:1, 0]) / targets.spread[0])

    def no_change(train: Batch, validation: Batch) -> Predict:
        return lambda x: jnp.zeros((len(x), horizon))

    counts = {split: len(starts[split]) for split in SPLITS}
    budget = budget_for(counts, dict.fromkeys(SPLITS, window))
    goal = "next value" if horizon == 1 else f"next {horizon} values"
    summary = [
        f"The model sees {window} rows and predicts the target's {goal}"
        f"{', as the change from its last' if difference else ''}.",
        *sizes_in_words(counts, budget, "windows"),
    ]
    return Track(
        name="series",
        generate=chooser(starts),
        source=series.values.astype(np.float32),
        batch=batch,
        encoder=fixed_encoder(encode),
        head=targets.head(),
        loss=targets.loss,
        output_scale=targets.spread,
        metric=RMSE,
        references={
            "mean": references.mean,
            "last_value": no_change if difference else references.last_value(0),
            "ridge": references.ridge,
        },
        budget=budget,
        data={"window": window, "horizon": horizon, "examples": counts, "summary": summary},
    )
