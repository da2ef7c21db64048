"""Finds numbers that probably stand for a missing value, or are no measurement at all."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.warning import ResultWarning

_NINES = re.compile(r"-?9{3,}(\.9*)?|-9\.9+|-99(\.9+)?|-0\.99+|-?3276[78]|65535")


def likely_markers(values: NDArray[Any], place: Callable[[int], str], advice: str) -> list[ResultWarning]:
    """Looks at a column's least and greatest value. `advice` has a `{}` for it."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < 3:
        return []
    notices = []
    for end, others in ((0, levels[1:]), (-1, levels[:-1])):
        value, count = float(levels[end]), int(counts[end])
        text = f"{value:.7g}" if values.dtype == np.float32 else f"{value:.12g}"
        if _stands_out(value, count, bool(_NINES.fullmatch(text)), others):
            message = (
                f"{place(int((values == value).argmax()))}: {text} occurs {count:,} "
                f"time{'s' * (count > 1)} in this column, whose other values lie from {others[0]:g} to "
                f"{others[-1]:g}. It was read as a number. {advice.format(text)}"
            )
            notices.append(ResultWarning("likely_marker", message))
    return notices


def _stands_out(value: float, count: int, is_nines: bool, others: NDArray[Any]) -> bool:
    distance, span = np.abs(others - value).min(), np.ptp(others)
    if is_nines and (count > 1 or value < 0) and distance > 10 * np.median(np.diff(others)):
        return True
    if len(others) < 4:
        return False
    alone_below_zero = value < 0 <= others.min() and value.is_integer() and count > 1
    # Ten spans away, even a single value is more likely a total or a typing error than a measurement.
    return alone_below_zero or distance > span * (0.5 if count > 2 or is_nines else 10)
