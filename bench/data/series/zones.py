"""Local time, by the tz database: the names of zones, and the hour that repeats when the clocks go back."""

import datetime
import functools
import zoneinfo
from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

HOUR = 3600.0  # seconds

_EPOCH = datetime.datetime(1970, 1, 1)
_MOST_CHANGES = 500  # a file whose time goes back at more moments than this has another cause
_INSTANT = 1e-3


def utc_offsets(moments: Mapping[str, float]) -> dict[str, float] | None:
    """The offset of each name, such as CET and CEST, in seconds. None unless one place uses them all.

    Places that share a name, such as CST, shift all the rows alike, so the commonest offset will do.

    Args:
        moments: for each name, a local time at which it is in use.
    """
    readings: Counter[tuple[float, ...]] = Counter()
    for zone in _zones():
        offsets = [_offsets(zone, moment).get(name) for name, moment in moments.items()]
        if None not in offsets:
            readings[tuple(offset or 0.0 for offset in offsets)] += 1
    return dict(zip(moments, readings.most_common(1)[0][0], strict=True)) if readings else None


def through_clock_changes(
    times: NDArray[np.float64], groups: NDArray[np.int64], values: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Times in which each repeated hour keeps the file's order, and the rows that begin its second pass."""
    order = np.argsort(groups, kind="stable")
    steps = np.where(np.diff(groups[order]) == 0, np.diff(times[order]), np.nan)
    if (steps < 0).sum() > (steps > 0).sum():
        order, steps = order[::-1], -steps[::-1]
    back = np.flatnonzero((steps <= 0) & (steps > -HOUR))
    if len(np.unique(times[order[back]])) > _MOST_CHANGES:
        return times, order[:0]
    own, group, moved, second_passes = times[order], groups[order], times.copy(), []
    for at in back:
        low, high = own[at + 1], own[at]
        if not (_repeats_somewhere(low) and _repeats_somewhere(high)):
            continue
        first, last = at, at + 1
        while first > 0 and group[first - 1] == group[at] and low <= own[first - 1] < own[first]:
            first -= 1
        while last + 1 < len(own) and group[last + 1] == group[at] and own[last] < own[last + 1] <= high:
            last += 1
        earlier, later = order[first : at + 1], order[at + 1 : last + 1]
        is_alone = not np.isin([first - 1, last], back).any()
        if is_alone and not np.array_equal(values[earlier], values[later], equal_nan=True):  # else a copy
            moved[order[first : last + 1]] = np.linspace(low, high + _INSTANT, last + 1 - first)
            second_passes.append(later[0])
    return moved, np.array(second_passes, dtype=np.intp)


@functools.lru_cache(_MOST_CHANGES)
def _repeats_somewhere(moment: float) -> bool:
    """Meters label an hour by its end, so the second before counts too."""
    for local in (moment, moment - 1):
        for zone in _zones():
            first, second = (each.utcoffset() or datetime.timedelta() for each in _both_folds(zone, local))
            if first > second:
                return True
    return False


def _offsets(zone: zoneinfo.ZoneInfo, moment: float) -> dict[str | None, float]:
    return {
        each.tzname(): (each.utcoffset() or datetime.timedelta()).total_seconds()
        for each in _both_folds(zone, moment)
    }


def _both_folds(zone: zoneinfo.ZoneInfo, moment: float) -> list[datetime.datetime]:
    local = _EPOCH + datetime.timedelta(seconds=min(max(moment, -6e10), 2.5e11))  # within datetime's years
    return [local.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]


@functools.cache
def _zones() -> list[zoneinfo.ZoneInfo]:
    return list(map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones())))
