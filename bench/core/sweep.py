"""Search spaces: the values that tuning may try."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from bench.core.errors import InputError, require_number, unknown
from bench.core.text import label

RECIPE_KEYS = ("lr", "weight_decay")  # hyperparameters of every arm, whatever its model
# Hyperparameters that any arm may add, unless one of its functions has an argument of that name.
TRAINING_KEYS = ("batch_size", "ema", "tied")


@dataclass(frozen=True)
class Range:
    """A range of values that is sampled quasi-randomly. Integer ends give integers."""

    low: float
    high: float
    log: bool = False

    def at(self, fraction: float) -> float:
        if self.log:
            value = self.low * (self.high / self.low) ** fraction
        else:
            value = self.low + (self.high - self.low) * fraction
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        return round(value) if whole else float(f"{value:.4g}")

    def holds(self, value: object) -> bool:
        """Whether `at` could give this value. Rounding may carry it past an end."""
        return isinstance(value, int | float) and min(self.low, self.at(0)) <= value <= max(
            self.high, self.at(1)
        )


Axis: TypeAlias = tuple[Any, ...] | Range


def as_axis(name: str, values: object) -> Axis:
    """One hyperparameter's values, in an order that does not depend on how they were listed."""
    if isinstance(values, Range):
        return values
    if isinstance(values, Mapping):
        return _as_range(name, values)
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"The values of {name} must be a list, such as [{values!r}], not {values!r}.")
    distinct: list[Any] = []
    for value in values:
        value = value.item() if isinstance(value, np.generic) else value
        if value not in distinct:
            distinct.append(value)
    if not distinct:
        raise InputError(f"The list of values for {name} is empty. Give at least one.")
    numeric = all(isinstance(value, Real) for value in distinct)
    return tuple(sorted(distinct) if numeric else sorted(distinct, key=label))


def _as_range(name: str, ends: Mapping[str, Any]) -> Range:
    for key in ends:
        if key not in ("low", "high", "log"):
            raise unknown(f"key of the range {name}", key, ("low", "high", "log"))
    low, high, log = ends.get("low"), ends.get("high"), bool(ends.get("log", False))
    if not (isinstance(low, int | float) and isinstance(high, int | float) and math.isfinite(high - low)):
        raise InputError(f"The range of {name} needs two numbers, `low` and `high`, not {dict(ends)}.")
    if low >= high or (log and low <= 0):
        raise InputError(f"The range of {name} needs low < high, and low > 0 with log, not {dict(ends)}.")
    return Range(low, high, log)


def as_grid(owner: str, grid: object) -> dict[str, Axis]:
    if not isinstance(grid, Mapping):
        raise InputError(f"{owner} must map hyperparameters to lists of values, not {grid!r}.")
    axes = {name: as_axis(name, values) for name, values in dotted(grid, _is_grid).items()}
    for name in RECIPE_KEYS:
        for value in ends_or_values(axes.get(name, ())):
            require_number(name, value, zero=name != "lr")
    return axes


def dotted(values: Mapping[str, Any], is_part: Callable[[str, Mapping[str, Any]], bool]) -> dict[str, Any]:
    """Flattens `{"attention": {"state": 8}}`, as the command line gives it, to `{"attention.state": 8}`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping) and value and is_part(name, value):
            flat |= dotted({f"{name}.{inner}": each for inner, each in value.items()}, is_part)
        else:
            flat[name] = value
    return flat


def _is_grid(name: str, values: Mapping[str, Any]) -> bool:
    """Whether a mapping is a part's nested grid. The other kind is a range, whose values are numbers."""
    return all(isinstance(value, Mapping | list | tuple) for value in values.values())


def ends_or_values(axis: Axis) -> tuple[Any, ...]:
    return (axis.low, axis.high) if isinstance(axis, Range) else axis


@dataclass(frozen=True)
class Sweep:
    """The search space of tuning. The protocol sets the number of trials.

    Args:
        lr: The learning rates that the search starts from. It goes beyond them while the best is at an edge.
        weight_decay: The weight decays. The search for the learning rate uses the smallest.
        idea: Values for the idea's hyperparameters, which replace those of its own grid.
        model: Values for the baseline's hyperparameters, which replace those of its own grid.
    """

    name: str = "default"
    # Wide, because a narrow start settles in the first dip that noise makes on a plateau.
    lr: Axis = (0.001, 0.003, 0.008, 0.024, 0.068, 0.192)
    weight_decay: Axis = (0.0, 0.01, 0.1)
    idea: Mapping[str, Axis] = field(default_factory=dict)
    model: Mapping[str, Axis] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, axis in as_grid("sweep", {"lr": self.lr, "weight_decay": self.weight_decay}).items():
            object.__setattr__(self, name, axis)
        for arm in ("idea", "model"):
            object.__setattr__(self, arm, as_grid(f"sweep.{arm}", getattr(self, arm)))
