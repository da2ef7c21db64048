"""From a user's examples to the encoder, head, loss, metric and references.

Scaling happens inside the encoder and the head, so that a predictor takes and gives the user's own units.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from bench.core.errors import InputError, require_switch
from bench.core.model import Model
from bench.core.track import Reference
from bench.parts import references
from bench.parts.heads import linear_head
from bench.parts.metrics import ACCURACY, MSE, cross_entropy, squared_error

Shape = tuple[int, ...]  # of one example

MOST_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Scale:
    """The mean and standard deviation of each column of the training data."""

    mean: NDArray[np.float32]
    std: NDArray[np.float32]

    @staticmethod
    def of(values: NDArray[Any]) -> "Scale":
        """Columns lie along the last axis, and NaN is passed over."""
        rows = values.reshape(-1, values.shape[-1]).astype(np.float64)
        varies = np.nanmax(rows, axis=0) > np.nanmin(rows, axis=0)  # a constant's deviation is not quite 0
        std = np.where(varies, np.nanstd(rows, axis=0), 1)
        return Scale(np.nanmean(rows, axis=0).astype(np.float32), std.astype(np.float32))

    def standardise(self, values: Array) -> Array:
        return (values - self.mean) / self.std

    def loss(self, predictions: Array, y: Array) -> Array:
        return squared_error(predictions / self.std, y / self.std)

    def head(self, *, every_position: bool = False) -> Model:
        linear = linear_head(len(self.mean), every_position=every_position)
        return Model(linear.init, lambda params, hidden: linear.apply(params, hidden) * self.std + self.mean)


def fixed_encoder(encode: Callable[[Array], Array]) -> Callable[[int], Model]:
    """An encoder without parameters, the same at every width."""
    return lambda width: Model(lambda key, x: {}, lambda params, x: encode(x))


def layout(x: Shape, y: Shape, labels: bool, every_position: bool | None) -> tuple[Shape, Shape, bool]:
    """The shapes in which a batch holds one example, and whether every position is scored."""
    if len(x) not in (1, 2) or 0 in x:
        raise InputError(
            f"One example of x must have the shape (time, features) or (features,), not {x}. "
            "Give a single feature an axis of its own with x[..., None], and flatten any further axes."
        )
    time = x[0] if len(x) == 2 else 1
    follows_time = len(x) == 2 and y[:1] == (time,)
    if every_position is None:
        if follows_time and len(y) == 1 and time > 1 and not labels:
            raise InputError(
                f"y has {time} values per example and x has {time} positions. Pass every_position=True "
                "if each value belongs to one position, or False if they are one vector."
            )
        every_position = follows_time and (time > 1 or len(y) == 2)
    require_switch("every_position", every_position)
    positions = (time,) if every_position else ()
    target = y[len(positions) :]
    if (every_position and not follows_time) or len(target) > 1 or 0 in target:
        raise InputError(
            f"One example of y has the shape {y}, which does not fit x's {x}. Expected one value or vector "
            f"for each {'position' if every_position else 'example, or for each position'}."
        )
    if labels and target not in ((), (1,)):
        raise InputError(
            f"Expected one label per {'position' if every_position else 'example'}, but y has {target[0]}. "
            "Pass one-hot labels as y.argmax(-1), and numbers to predict as floats."
        )
    return (time, x[-1]), (*positions, *(() if labels else target or (1,))), every_position


def task_fields(
    x: NDArray[Any], y: NDArray[Any], classes: int | None, every_position: bool
) -> dict[str, Any]:
    """The fields of a `Track` that follow from its task, scaled by these training examples."""
    inputs = Scale.of(x)

    def encode(example: Array) -> Array:
        if example.shape[-1] != x.shape[-1]:
            raise InputError(
                f"Expected {x.shape[-1]} features, but an example has the shape {example.shape}."
            )
        return inputs.standardise(jnp.atleast_2d(example))  # flat features are a sequence of one

    loss: Callable[[Array, Array], Array]
    simple: dict[str, Reference]
    output_scale: ArrayLike = 1.0
    if classes is None:
        targets = Scale.of(y)
        head, loss, metric = targets.head(every_position=every_position), targets.loss, MSE
        output_scale = targets.std
        simple = {"mean": references.mean, "ridge": references.ridge}
    elif classes > MOST_CLASSES:
        raise InputError(
            f"y has {classes:,} classes, above the limit of {MOST_CLASSES:,}. Is it a regression?"
        )
    else:
        head, loss, metric = linear_head(classes, every_position=every_position), cross_entropy, ACCURACY
        simple = {"majority": references.majority(classes), "ridge": references.ridge_classifier(classes)}
    if every_position:
        simple = {name: references.at_each_position(reference) for name, reference in simple.items()}
    return {
        "encoder": fixed_encoder(encode),
        "head": head,
        "output_scale": output_scale,
        "loss": loss,
        "metric": metric,
        "references": simple,
        "every_position": every_position,
    }
