"""Finds values such as -200 or 9999 that mark missing data, and would distort a verdict as numbers."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.warning import ResultWarning

_NINES = re.compile(r"-?9{3,}(\.9*)?|-9\.9+|-99(\.9+)?|-0\.99+|-?3276[78]|65535")
_MANY_LEVELS = 10


class _Extreme(NamedTuple):
    """A column's least or greatest value, beside its other values."""

    value: float
    text: str
    times: int
    others: NDArray[Any]  # distinct and sorted

    @property
    def distance(self) -> float:
        return float(np.abs(self.others[[0, -1]] - self.value).min())

    @property
    def spans(self) -> float:
        """The extreme's distance from the other values, in units of their range."""
        return self.distance / float(np.ptp(self.others))


def marker_warnings(
    values: NDArray[Any], place: Callable[[int], str], advice: Callable[[str], str]
) -> list[ResultWarning]:
    """Warns of a lone value far from the rest of its column. `advice` says how to declare a marker.

    Raises:
        InputError: The column seems to hold a marker, which only the user can tell from a measurement.
    """
    warnings = []
    for extreme in _extremes(values):
        # Ten spans away, even a single value is more likely a total or a typing error than a measurement.
        if (is_marker := _is_marker(extreme)) or (len(extreme.others) >= _MANY_LEVELS and extreme.spans > 10):
            found = (
                f"{place(int((values == extreme.value).argmax()))}: {extreme.text} occurs {extreme.times:,} "
                f"time{'s' * (extreme.times > 1)} in this column, whose other values lie from "
                f"{extreme.others[0]:g} to {extreme.others[-1]:g}."
            )
            if is_marker:
                raise InputError(f"{found} {advice(extreme.text)}")
            warnings.append(
                ResultWarning("likely_marker", f"{found} It was read as a number. {advice(extreme.text)}")
            )
    return warnings


def _extremes(values: NDArray[Any]) -> Iterator[_Extreme]:
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for end, others in ((0, levels[1:]), (-1, levels[:-1])) if len(levels) >= 3 else ():
        value = float(levels[end])
        yield _Extreme(
            value, f"{value:.7g}" if values.dtype == np.float32 else f"{value:.12g}", int(counts[end]), others
        )


def _is_marker(extreme: _Extreme) -> bool:
    value, others, is_repeated = extreme.value, extreme.others, extreme.times > 1
    is_alone_below_zero = value < 0 <= others[0]
    is_apart = extreme.distance > 3 * np.median(np.diff(others))
    if _NINES.fullmatch(extreme.text):
        is_far = is_alone_below_zero or value <= -999 or extreme.spans > (0.5 if is_repeated else 1)
        return bool(is_apart and is_far)
    if not (value.is_integer() and is_repeated and len(others) >= 4):
        return False
    if is_alone_below_zero:
        return bool(is_apart)
    return extreme.times > 2 and len(others) >= _MANY_LEVELS and extreme.spans > (0.5 if value == 0 else 3)
