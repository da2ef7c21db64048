"""Scaling inside the encoder and the head, so that a predictor takes and gives the user's own units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.model import Model
from bench.core.warning import ResultWarning
from bench.parts.heads import linear_head
from bench.parts.metrics import squared_error

LARGEST = 1e15  # sums of squares of larger values overflow in float32
_COARSEST_ROUNDING = 1e-3  # of a column's spread


@dataclass(frozen=True, eq=False)
class Scale:
    """The mean and standard deviation of each column of the training data."""

    centre: NDArray[np.float32]
    spread: NDArray[np.float32]

    @staticmethod
    def of(values: NDArray[Any]) -> "Scale":
        """Columns lie along the last axis, and NaN is passed over."""
        rows = values.reshape(-1, values.shape[-1]).astype(np.float64)
        varies = np.nanmax(rows, axis=0) > np.nanmin(rows, axis=0)  # a constant's deviation is not quite 0
        spread = np.where(varies, np.nanstd(rows, axis=0), 1)
        return Scale(np.nanmean(rows, axis=0).astype(np.float32), spread.astype(np.float32))

    def standard(self, values: Array) -> Array:
        return (values - self.centre) / self.spread

    def loss(self, predictions: Array, y: Array) -> Array:
        return squared_error(predictions / self.spread, y / self.spread)

    def head(self, *, every_position: bool = False) -> Model:
        linear = linear_head(len(self.centre), every_position=every_position)
        return Model(
            linear.init, lambda params, hidden: linear.apply(params, hidden) * self.spread + self.centre
        )


def fixed_encoder(encode: Callable[[Array], Array]) -> Callable[[int], Model]:
    """An encoder without parameters, the same at every width."""
    return lambda width: Model(lambda key, x: {}, lambda params, x: encode(x))


def rounding_notices(name: str, values: NDArray[Any]) -> list[ResultWarning]:
    """Warns of a column whose variation is lost when it is stored in float32."""
    known = values[~np.isnan(values)].astype(np.float64)
    if not known.size or known.min() == known.max():
        return []
    rounding = np.abs(known.astype(np.float32) - known).max()
    if rounding <= _COARSEST_ROUNDING * known.std() and known.std() > 1 / LARGEST:
        return []
    message = (
        f"{name} varies by about {known.std():.2g} around {known.mean():.9g}, which float32 cannot "
        "resolve well. Subtract a constant from it, or change its unit."
    )
    return [ResultWarning("lost_precision", message)]
