"""When each row was measured, and which steps between rows are gaps."""

import functools
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.errors import InputError
from bench.series.dates import DAY, is_date, is_time_of_day, parse_dates, parse_times_of_day
from bench.tables.numbers import is_missing, is_number
from bench.tables.table import Table, folded

Floats = NDArray[np.float64]

_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_CALENDAR_RANGES = ((1, 9999), (1, 12), (1, 31), (0, 24), (0, 59), (0, 60))
_TIME_NAME = re.compile(
    r"(t|ds|time|date|date.?time|time.?stamp|time.?step|step|day)([ _](m?s|sec)| ?[(\[].*)?"
)
_PACKED = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])(\d\d){0,4}")  # 202401 to 20240131183000
_SPREADSHEET_EPOCH = 25_569  # the day number of 1970-01-01
_SAMPLE = 50  # cells that tell what a column holds
_ROWS_FOR_REPEATS = 10_000
_WEEKEND_DAYS = (4, 5, 6)  # Friday too, where the week starts on Sunday


@dataclass(frozen=True, eq=False)
class Timeline:
    times: Floats
    dated: bool  # whether they are seconds since 1970


def find_time(table: Table, taken: tuple[str, ...]) -> tuple[str, ...]:
    """The first column of dates with any time of day; else year, month and so on; else one named as time."""
    free = [name for name in table.names if folded(name) not in map(folded, taken)]
    free = [name for name in free if table.names.count(name) == 1 or _TIME_NAME.fullmatch(folded(name))]
    by_name = {folded(name): name for name in free}
    samples = {name: _sample(table, name) for name in free}
    clocks = [name for name in free if _mostly(samples[name], is_time_of_day)]
    for name in free:
        if _mostly(samples[name], lambda text: not is_number(text) and is_date(text)) or (
            folded(name) == "date" and samples[name]
        ):
            dates = table.texts(name)[:_ROWS_FOR_REPEATS].tolist()
            repeats = len(set(dates)) < len(dates) and not re.search(r"\d:\d", samples[name][0])
            hours = [by_name[unit] for unit in _CALENDAR[3:] if unit in by_name]
            return (name, *(clocks[:1] or hours)) if repeats else (name,)
    calendar = tuple(by_name[unit] for unit in itertools.takewhile(by_name.__contains__, _CALENDAR))
    if len(calendar) > 1:
        return calendar
    named = [name for name in free if _TIME_NAME.fullmatch(folded(name)) and samples[name]]
    # A capital T is a temperature more often than not.
    return tuple(([name for name in named if not re.match(r"T\b", name)] or clocks or list(calendar))[:1])


def read_time(table: Table, names: tuple[str, ...], date_order: str | None) -> Timeline:
    first, *rest = names
    sample, place = _sample(table, first), functools.partial(table.place, name=first)
    if not rest and _mostly(sample, is_time_of_day) and not _mostly(sample, is_date):
        return Timeline(parse_times_of_day(table.texts(first).tolist(), place), dated=False)
    if not _mostly(sample, is_number):
        timeline = Timeline(parse_dates(table.texts(first), place, date_order), dated=True)
    elif rest and len(sample[0]) <= 4:
        return Timeline(_from_calendar(table, names), dated=True)
    else:
        timeline = _from_numbers(table, first, sample)
    if rest and not timeline.dated:
        raise _cannot_combine(table, names)
    return Timeline(timeline.times + _since_midnight(table, names, tuple(rest)), timeline.dated)


def gaps(timeline: Timeline, same_group: NDArray[np.bool_], max_step: float) -> NDArray[np.bool_]:
    """For each step between sorted rows, whether it is too long. A month of 31 days never is."""
    steps = np.diff(timeline.times)
    if not same_group.any():
        return same_group
    usual = np.quantile(steps[same_group], 0.5, method="lower")
    if timeline.dated and usual >= 28 * DAY:
        usual += 3 * DAY
    elif timeline.dated and usual <= 1.1 * DAY:
        steps = steps - _weekends_within(timeline.times) * DAY
    return same_group & (steps > max_step * usual * (1 + 1e-6))


def _weekends_within(times: Floats) -> NDArray[np.int64]:
    """For each step, the days in it on which this record never has a row."""
    days = (times // DAY).astype(np.int64)
    seen = np.bincount((days + 3) % 7, minlength=7) > 0  # 1970 began on a Thursday
    closed = [day in _WEEKEND_DAYS and not seen[day] for day in range(7)]
    if not any(closed) or np.ptp(days) < 14:
        return np.zeros(len(times) - 1, np.int64)
    dates = days.astype("datetime64[D]")
    return np.busday_count(dates[:-1], dates[1:], weekmask=closed)


def _sample(table: Table, name: str) -> list[str]:
    return [text for text in table.texts(name)[:_SAMPLE].tolist() if not is_missing(text)]


def _mostly(sample: list[str], holds: Callable[[str], bool]) -> bool:
    return 2 * sum(map(holds, sample)) > len(sample)


def _finite(table: Table, name: str, low: float = -np.inf, high: float = np.inf) -> Floats:
    values = table.numbers(name)
    if not (fits := np.isfinite(values) & (values >= low) & (values <= high)).all():
        at = int(fits.argmin())
        within = f" from {low} to {high}" if np.isfinite(low) else ""
        raise InputError(
            f"{table.place(at, name)}: expected a number{within}, not {table.texts(name)[at]!r}."
        )
    return values


def _from_numbers(table: Table, name: str, sample: list[str]) -> Timeline:
    """Numbers that stand for dates are read as such, or 20240131 to 20240201 would be a gap."""
    values = _finite(table, name)
    digits = len(sample[0])
    if all(len(text) == digits and _PACKED.fullmatch(text) for text in sample):
        packed = values.astype(np.int64) * 10 ** (14 - digits) + (1_000_000 if digits == 6 else 0)
        parts = [packed // 10**10, *(packed // 10**shift % 100 for shift in (8, 6, 4, 2, 0))]
        if all(
            low <= part.min() and part.max() <= high
            for part, (low, high) in zip(parts, _CALENDAR_RANGES, strict=True)
        ):
            return Timeline(_seconds(*parts), dated=True)
    if re.search("date|stamp", folded(name)):
        if 1e4 < values.min() <= values.max() < 1e5:
            return Timeline(np.round((values - _SPREADSHEET_EPOCH) * DAY), dated=True)
        for per_second in (1, 1e3, 1e6, 1e9):
            if 1e8 < values.min() / per_second <= values.max() / per_second < 1e10:
                return Timeline(values / per_second, dated=True)
    return Timeline(values, dated=False)


def _from_calendar(table: Table, names: tuple[str, ...]) -> Floats:
    if len(names) > len(_CALENDAR) or not folded(names[1]).startswith("m"):
        raise _cannot_combine(table, names)
    if not _mostly(_sample(table, names[1]), is_number):  # months by name
        cells = functools.reduce(lambda left, right: left + " " + right, map(table.texts, names[2::-1]))
        days = parse_dates(cells, functools.partial(table.place, name=names[1]), None)
    else:
        parts = (
            _finite(table, name, *limits) for name, limits in zip(names, _CALENDAR_RANGES[:3], strict=False)
        )
        days = _seconds(*(part.astype(np.int64) for part in parts))
    return days + _since_midnight(table, names, names[3:])


def _since_midnight(table: Table, names: tuple[str, ...], parts: tuple[str, ...]) -> Floats | float:
    """From one column of times of day, or from columns of hours, minutes and seconds."""
    if len(parts) > 3:
        raise _cannot_combine(table, names)
    if len(parts) == 1 and not _mostly(_sample(table, parts[0]), is_number):
        return parse_times_of_day(
            table.texts(parts[0]).tolist(), functools.partial(table.place, name=parts[0])
        )
    units = zip(parts, _CALENDAR_RANGES[3:], (3600, 60, 1), strict=False)
    return sum((_finite(table, name, *limits) * seconds for name, limits, seconds in units), 0.0)


def _seconds(year: NDArray[np.int64], month: NDArray[np.int64], *later: NDArray[np.int64]) -> Floats:
    first = ((year - 1970) * 12 + month - 1).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    rest = sum(part * seconds for part, seconds in zip(later, (DAY, 3600, 60, 1), strict=False))
    return first * DAY + rest - (DAY if later else 0)


def _cannot_combine(table: Table, names: tuple[str, ...]) -> InputError:
    return InputError(
        f"{table.source}: the columns {list(names)} do not make one time. Give track.time one column, "
        "a date and a time of day, or year, month, day and so on in that order."
    )
