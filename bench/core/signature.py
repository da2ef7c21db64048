"""A signature: a measurement of a trained model, with bounds that are stated before training."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bench.core.errors import InputError


class NotMeasurable(Exception):
    """The error that a `measure` raises if the model lacks its quantity, as a baseline often does."""


class TooShort(NotMeasurable):
    """The error that a `measure` raises if the track's sequences are too short for it.

    The experiment continues, and its report says so.
    """


class ComplexValue(InputError):
    """A signature measured a complex number."""


@dataclass(frozen=True)
class Signature:
    """A measurement of a trained model that must lie within bounds on every seed, to confirm a claim.

    A signature with neither bound confirms nothing, and its mean is reported.

    Args:
        name: The signature's name in the report.
        measure: `(probe) -> number or array`, where `probe` is a `bench.signatures.Probe`. It runs in
            float64. Every element of its result must be within the bounds.
        low: The smallest value allowed.
        high: The largest value allowed.

    Examples:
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
        """Whether the signature has at least one bound."""
        return self.low is not None or self.high is not None

    def real(self, values: Any) -> Any:
        """Returns real values as they are, and refuses complex ones, which a cast would truncate."""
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
        """The element of a measurement that is least favourable to the claim.

        Without bounds it is the mean. It is NaN if the measurement is empty or any value is not finite.
        """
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
        """Whether a value is finite and within the bounds."""
        return math.isfinite(self.real(value)) and bool(self.excess(value) <= 0)
