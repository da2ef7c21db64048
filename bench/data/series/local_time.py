"""Local time, checked against the tz database: zones' names, and the hour that repeats in autumn."""

import datetime
import functools
import zoneinfo
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_HOUR = 3600.0  # seconds
_INSTANT = 1e-3
_MOST_CHANGES = 500  # a file whose time goes back at more moments has another cause


def zone_offsets(moments: Mapping[str, float]) -> dict[str, float] | None:
    """The offsets of names such as CET and CEST, if one place uses each name at its local moment."""
    for zone in _zones():
        offsets = {name: _offsets(zone, moment).get(name) for name, moment in moments.items()}
        if None not in offsets.values():
            return {name: offset or 0.0 for name, offset in offsets.items()}
    return None


def with_repeated_hours(times: Floats, groups: NDArray[np.int64], values: Floats) -> tuple[Floats, list[int]]:
    """Times that keep the file's order where the clocks go back, and the rows at which they do."""
    order = np.argsort(groups, kind="stable")
    steps = np.where(np.diff(groups[order]) == 0, np.diff(times[order]), np.nan)
    if (steps < 0).sum() > (steps > 0).sum():  # the newest row is first
        order, steps = order[::-1], -steps[::-1]
    own, back = times[order], np.flatnonzero((steps > -_HOUR) & (steps <= 0))
    spans = np.unique(np.stack([own[back + 1], own[back]], axis=1), axis=0).tolist()
    inside = np.zeros(len(own), bool)
    for low, high in spans if len(spans) <= _MOST_CHANGES else ():
        if _occurs_twice(low) and _occurs_twice(high):
            inside |= (low <= own) & (own <= high)
    places, moved, breaks = np.flatnonzero(inside), times.copy(), []
    ends = (np.diff(places) > 1) | np.isnan(steps[places[:-1]])
    for rows in np.split(order[places], np.flatnonzero(ends) + 1):
        turns = np.flatnonzero(np.diff(times[rows]) <= 0) + 1
        passes = np.split(values[rows], turns)
        if len(turns) and not np.array_equal(passes[0], passes[1], equal_nan=True):  # else it is a copy
            moved[rows] = np.linspace(times[rows].min(), times[rows].max() + _INSTANT, len(rows))
            breaks += rows[turns].tolist()
    return moved, breaks


def _occurs_twice(moment: float) -> bool:
    """Whether this local time occurs twice in any zone. An hour's end counts too, as meters use that."""
    readings = (_readings(zone, local) for local in (moment, moment - 1) for zone in _zones())
    return any(first.timestamp() < second.timestamp() for first, second in readings)


def _offsets(zone: zoneinfo.ZoneInfo, moment: float) -> dict[str | None, float]:
    return {each.tzname(): round(moment - each.timestamp()) for each in _readings(zone, moment)}


def _readings(zone: zoneinfo.ZoneInfo, moment: float) -> Iterator[datetime.datetime]:
    since = datetime.timedelta(seconds=min(max(moment, -6e10), 2.5e11))  # within the years of datetime
    local = datetime.datetime(1970, 1, 1, tzinfo=zone) + since
    return (local.replace(fold=fold) for fold in (0, 1))


@functools.cache
def _zones() -> list[zoneinfo.ZoneInfo]:
    return list(map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones())))
