"""A claim about a trained model, with bounds stated before the run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bench.core.errors import InputError


class NotMeasurable(Exception):
    """The model lacks the quantity that a signature asks for, as a baseline often does."""


class TooShort(NotMeasurable):
    """The track's sequences are too short for a sound signature. The run goes on, and its report says so."""


class ComplexValue(InputError):
    """A measurement that is not real."""


@dataclass(frozen=True)
class Signature:
    """A quantity that must lie within bounds on every trained seed.

    Args:
        name: What the report calls it.
        measure: `(probe) -> number or array`, run in float64. Every element must be within bounds.
        low: The least value allowed.
        high: The greatest. With neither bound, the mean is reported and confirms nothing.

    Example:
        >>> size = bench.Signature("output size", lambda probe: abs(probe.outputs), high=1.0)
        >>> size.holds(0.5), size.holds(2.0)
        (True, False)
    """

    name: str
    measure: Callable[[Any], ArrayLike]
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.measure):
            raise InputError(
                "A signature takes a name, then a function of a probe: Signature(name, measure)."
            )
        for bound in (self.low, self.high):
            if bound is not None and not (isinstance(bound, Real) and math.isfinite(bound)):
                raise InputError(f"A bound of {self.name!r} must be a finite number or None, not {bound!r}.")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise InputError(f"Nothing can pass {self.name!r}: low={self.low} is above high={self.high}.")

    @property
    def bounded(self) -> bool:
        return self.low is not None or self.high is not None

    def real(self, values: Any) -> Any:
        """The values as they are. Complex ones are refused, since a cast would drop their imaginary part."""
        if np.iscomplexobj(values):
            raise ComplexValue(
                f"The signature {self.name!r} measures a complex number, which no bound can judge. "
                "Return its abs(), or its real or imaginary part."
            )
        return values

    def excess(self, values: ArrayLike) -> np.ndarray:
        """How far each value lies outside the bounds; negative inside them."""
        values = np.asarray(self.real(values), np.float64)
        below = -np.inf if self.low is None else self.low - values
        above = -np.inf if self.high is None else values - self.high
        return np.maximum(below, above)

    def worst(self, values: ArrayLike) -> float:
        """The one number that stands for a measurement: its element least in favour of the claim."""
        flat = np.asarray(self.real(values), np.float64).ravel()
        if flat.size == 0 or not np.isfinite(flat).all():
            return math.nan
        if not self.bounded:
            return float(flat.mean())
        # Compare only the extremes: beside a bound, the excess of tiny values rounds to one number.
        return float(max(flat.min(), flat.max(), key=self._severity))

    def _severity(self, value: float) -> tuple[float, float]:
        return float(self.excess(value)), value if self.low is None else -value

    def holds(self, value: float) -> bool:
        return math.isfinite(self.real(value)) and bool(self.excess(value) <= 0)
