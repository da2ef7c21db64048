"""A user's targets as numbers, in the shape in which a batch holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError, require_switch
from bench.core.track import Task
from bench.core.warning import ResultWarning
from bench.data.arrays.inputs import Inputs, Shape
from bench.data.arrays.sequences import real_steps
from bench.data.arrays.splits import Mask
from bench.data.arrays.validation import as_labels, as_numbers, column_warnings, holds_labels


@dataclass(frozen=True, eq=False)
class Targets:
    """Every example's target, those of a separate test set last."""

    values: NDArray[np.float32]  # amounts, or the numbers of classes; NaN where there is none
    missing: int
    classes: list[str] | None = None
    every_position: bool = False
    forecast: bool = False
    name: str = "y"
    warnings: Sequence[ResultWarning] = ()

    @property
    def scored(self) -> Mask:
        """A mask of the targets that are known, in the shape of a batch's weights."""
        rows = self.values.shape[: 1 + self.every_position]
        return np.asarray(~np.isnan(self.values).reshape(*rows, -1).any(-1))

    @property
    def goal(self) -> str:
        if self.forecast:
            return f"a forecast of the shape {self.values.shape[1:]}"
        goal = f"classification into {len(self.classes)} classes" if self.classes else "regression"
        return goal + " at every position" * self.every_position


def read_targets(y: NDArray[Any], inputs: Inputs, task: Task | None, every_position: bool | None) -> Targets:
    is_labels = holds_labels(y, task)
    shape, every_position = target_shape(inputs.time, y.shape[1:], is_labels, every_position)
    classes, values = as_labels(y) if is_labels else (None, as_numbers("y", y))
    values = values.reshape(-1, *shape)
    padding = np.zeros(len(values), bool)
    if every_position and inputs.lengths is not None:
        padding = ~real_steps(inputs.lengths, shape[0])
    values[padding] = np.nan
    return Targets(
        values.astype(np.float32),
        int(np.isnan(values[~padding]).sum()),
        classes,
        every_position,
        warnings=[] if is_labels else column_warnings("y", values),
    )


def read_forecasts(y: NDArray[Any], inputs: Inputs) -> Targets:
    if inputs.time is None or y.ndim not in (2, 3):
        raise InputError(
            "A forecast takes x as (examples, time, channels), and y as (examples, horizon, channels) or "
            f"(examples, horizon). Here are examples {inputs.about}, and y has the shape {y.shape}."
        )
    values = as_numbers("y", y)
    warnings = column_warnings("y", np.atleast_3d(values))
    return Targets(values.astype(np.float32), int(np.isnan(values).sum()), forecast=True, warnings=warnings)


def target_shape(time: int | None, y: Shape, labels: bool, every_position: bool | None) -> tuple[Shape, bool]:
    """The shape in which a batch holds one target, and whether every position is scored."""
    follows_time = time is not None and y[:1] == (time,)
    if every_position is None:
        if follows_time and len(y) == 1 and time != 1 and not labels:
            raise InputError(
                f"y has {time} values per example and x has {time} positions. Pass every_position=True "
                "if each value belongs to one position, or False if they are one vector."
            )
        every_position = follows_time and (time != 1 or len(y) == 2)
    require_switch("every_position", every_position)
    positions = y[:1] if every_position else ()
    target = y[len(positions) :]
    if (every_position and not follows_time) or len(target) > 1 or 0 in target:
        each = "position" if every_position else "example, or for each position"
        raise InputError(
            f"One example of y has the shape {y}, which does not fit x, with {time or 'no'} positions. "
            f"Expected one value or vector for each {each}."
            + " If y is what follows x, pass forecast=True."
            * (time is not None and len(y) == 2)
        )
    if labels and target not in ((), (1,)):
        raise InputError(
            f"Expected one label per {'position' if every_position else 'example'}, but y has {target[0]}. "
            "Pass one-hot labels as y.argmax(-1), and numbers to predict as floats."
        )
    return (*positions, *(() if labels else target or (1,))), every_position
