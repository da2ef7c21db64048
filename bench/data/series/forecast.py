"""Forecasting: from a window of measured rows to the next values of the targets."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.track import Batch, Predict, Reference, Track
from bench.data import references
from bench.data.arrays.budget import describe_sizes, size_keys
from bench.data.arrays.scaling import Scale, fixed_encoder
from bench.data.arrays.splits import SPLITS, fixed_examples
from bench.data.series.scoring import Scoring
from bench.data.series.splits import SplitSeries

_MOST_FOR_SCALE = 20_000  # windows of one target
_MOST_FOR_RIDGE = 2**23  # values in the windows that it is fitted on


def forecast_track(
    series: SplitSeries, window: int, horizon: int, difference: bool, scoring: Scoring
) -> Track:
    """A forecasting track. It predicts `(horizon,)` for one target, and `(horizon, targets)` for several."""
    starts = {
        split: stretches.pieces(stretches.fitting(window + horizon))[0].astype(np.int32)
        for split, stretches in series.stretches.items()
    }
    count = series.targets
    shape = (horizon,) if count == 1 else (horizon, count)
    inputs = series.scale()
    if difference:
        targets = _scale_of_changes(series, starts["train"] + window - 1, horizon)
    else:
        targets = inputs.repeated(horizon, count)

    def batch(values: Array, first_rows: Array) -> Batch:
        if count == 1:
            rows = jnp.asarray(values)[first_rows[:, None] + jnp.arange(window + horizon)]
            x, y = rows[:, :window], rows[:, window:, 0]
            return Batch(x, y - x[:, -1, :1] if difference else y, jnp.ones(len(rows)))

        # Gathered apart, so that XLA copies only the windows that a reference goes on to use.
        def take(first: int, length: int) -> Array:
            return jnp.asarray(values)[first_rows[:, None] + first + jnp.arange(length)]

        y = take(window, horizon) - (take(window - 1, 1) if difference else 0)
        return Batch(take(0, window), y[..., :count], jnp.ones(len(y)))

    def encode(x: Array) -> Array:
        standard = inputs.standardise(x)
        if not difference:
            return standard
        own = 0 if count == 1 else slice(count)
        changes = jnp.diff(x[:, own], axis=0, prepend=x[:1, own]) / targets.std[own]
        return jnp.asarray(standard).at[:, own].set(changes)

    def mean_of_rows(train: Batch, validation: Batch) -> Predict:
        """Predicts the training mean. It comes from the scale, since averaging windows would copy them."""
        return lambda x: jnp.broadcast_to(targets.mean.reshape(shape), (len(x), *shape))

    def no_change(train: Batch, validation: Batch) -> Predict:
        return lambda x: jnp.zeros((len(x), *shape))

    counts = {split: len(starts[split]) for split in SPLITS}
    budgets = scoring.budgets(counts, dict.fromkeys(SPLITS, window))
    goal = "next value" if horizon == 1 else f"next {horizon} values"
    summary = [
        f"The model sees {window} rows and predicts {'the' if count == 1 else 'each'} target's {goal}"
        f"{', as the change from its last' if difference else ''}.",
        describe_sizes(counts, "windows"),
    ]
    blocks = series.blocks(starts["test"] + window, horizon)
    levels = Scale(inputs.mean[:count], inputs.std[:count])
    head, loss = (targets.head(), targets.loss) if count == 1 else targets.in_shape(shape)
    last_value = references.last_value(0) if count == 1 else _last_row
    return Track(
        name="series",
        generate=fixed_examples(starts),
        source=series.values.astype(np.float32),
        batch=batch,
        encoder=fixed_encoder(encode),
        head=head,
        forecast=None if difference else targets.forecast(shape),  # a change is not in the input's units
        loss=loss,
        output_scale=targets.std.reshape(shape),
        metric=scoring.metric(levels.std),
        references={
            "mean": references.mean if count == 1 else mean_of_rows,
            "last_value": no_change if difference else last_value,
            "ridge": references.ridge if count == 1 else _shared_ridge(levels, difference),
        },
        **budgets,
        blocks=lambda first_rows: blocks[first_rows + window],
        data={
            "window": window,
            "horizon": horizon,
            **size_keys(counts, budgets["budget"]),
            "summary": summary,
        },
    )


def _scale_of_changes(series: SplitSeries, last_rows: NDArray[np.int32], horizon: int) -> Scale:
    """The scale of the change from a window's last row, for each step ahead and each target."""
    last = last_rows[:: 1 + len(last_rows) * series.targets // _MOST_FOR_SCALE, None]
    values = series.values[:, : series.targets]
    return Scale.of((values[last + 1 + np.arange(horizon)] - values[last]).reshape(len(last), -1))


def _last_row(train: Batch, validation: Batch) -> Predict:
    return lambda x: jnp.broadcast_to(x[:, -1:, : train.y.shape[-1]], (len(x), *train.y.shape[1:]))


def _shared_ridge(levels: Scale, difference: bool) -> Reference:
    """One linear map from a target's own past to its future, shared by the standardised targets."""
    count, offset = len(levels.std), 0 if difference else levels.mean

    def apart(values: Array) -> Array:
        return values.swapaxes(1, 2).reshape(-1, values.shape[1])

    def pasts(x: Array) -> Array:
        return apart(levels.standardise(x[..., :count]))

    def by_target(batch: Batch) -> Batch:
        most = max(1, _MOST_FOR_RIDGE // (batch.x[0].size + batch.y[0].size))
        chosen = np.sort(np.random.RandomState(0).permutation(len(batch.y))[:most])  # a stride may alias
        x, y, weights = (part[chosen] for part in batch)
        return Batch(pasts(x), apart((y - offset) / levels.std), jnp.repeat(weights, count))

    def fit(train: Batch, validation: Batch) -> Predict:
        predict = references.ridge(by_target(train), by_target(validation))
        return lambda x: predict(pasts(x)).reshape(len(x), count, -1).swapaxes(1, 2) * levels.std + offset

    return fit
