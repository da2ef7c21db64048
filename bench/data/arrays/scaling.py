"""Standardisation. It is part of the encoder and the head, so a predictor works in the user's own units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.model import Model
from bench.core.track import Fold, Forecast
from bench.core.types import PyTree
from bench.data.arrays.splits import Ids, Mask
from bench.data.heads import linear_head
from bench.data.metrics import squared_error

_ROUNDING = 1e-12  # of a column's largest value; what float64 arithmetic leaves of a constant


@dataclass(frozen=True, eq=False)
class Scale:
    """The mean and standard deviation of each column of the training data."""

    mean: NDArray[np.float32]
    std: NDArray[np.float32]

    @staticmethod
    def of(values: NDArray[Any], train: Ids | Mask | slice = slice(None)) -> "Scale":
        """The scale of the rows `train`. Columns lie along the last axis, and NaN is ignored."""
        rows = values[train].reshape(-1, values.shape[-1]).astype(np.float64)
        rows[:, np.isnan(rows).all(0)] = 0
        std = np.where(varies(rows, values), np.nanstd(rows, axis=0), 1)
        return Scale(np.nanmean(rows, axis=0).astype(np.float32), std.astype(np.float32))

    @staticmethod
    def by_fold(values: NDArray[Any], trains: Sequence[Ids]) -> Callable[[Fold], "Scale"]:
        scales = [Scale.of(values, train) for train in trains]
        means, stds = np.stack([own.mean for own in scales]), np.stack([own.std for own in scales])
        return lambda fold: Scale(of_fold(means, fold), of_fold(stds, fold))

    def standardise(self, values: Array) -> Array:
        return (values - self.mean) / self.std

    def loss(self, predictions: Array, y: Array) -> Array:
        return squared_error(predictions / self.std, y / self.std)

    def head(self, *, every_position: bool = False) -> Model:
        linear = linear_head(len(self.mean), every_position=every_position)
        return Model(linear.init, lambda params, hidden: linear.apply(params, hidden) * self.std + self.mean)

    def forecast(self, shape: tuple[int, ...]) -> Forecast:
        """A flat scale's `Forecast` for targets of this shape, which are the input's first channels."""
        channels = math.prod(shape[1:])
        return Forecast(shape[0], lambda y: (y[:, :channels].ravel() * self.std + self.mean).reshape(shape))

    def repeated(self, horizon: int, channels: int | None = None) -> "Scale":
        """The scale of the first `channels`, repeated for `horizon` rows and flattened."""
        columns = np.tile(np.arange(len(self.mean))[:channels], horizon)
        return Scale(self.mean[columns], self.std[columns])

    def in_shape(self, shape: tuple[int, ...]) -> tuple[Model, Callable[[Array, Array], Array]]:
        """The head and the loss of a flat scale, for predictions of this shape."""
        flat = self.head()

        def loss(predictions: Array, y: Array) -> Array:
            return self.loss(predictions.reshape(len(y), -1), y.reshape(len(y), -1))

        return Model(flat.init, lambda params, hidden: flat.apply(params, hidden).reshape(shape)), loss


def varies(train: NDArray[Any], values: NDArray[Any]) -> Mask:
    """A mask of the columns whose training rows differ by more than the rounding error of `values`."""
    flat = values.reshape(-1, values.shape[-1])
    largest = np.fmax(np.fmax.reduce(flat), -1.0 * np.fmin.reduce(flat))
    return np.fmax.reduce(train) - np.fmin.reduce(train) > _ROUNDING * largest


def of_fold(stacked: NDArray[Any], fold: Fold) -> Any:
    """A fold's row of `stacked`. A plain index stays in NumPy, so that building a track starts no device."""
    return jnp.asarray(stacked)[fold] if isinstance(fold, Array) else stacked[fold]


def fixed_encoder(encode: Callable[[PyTree], PyTree]) -> Callable[[int], Model]:
    """An encoder without parameters, the same at every width."""
    return lambda width: Model(lambda key, x: {}, lambda params, x: encode(x))
