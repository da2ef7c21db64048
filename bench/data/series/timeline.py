"""When each row was measured, and which steps between rows are gaps."""

import functools
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.data.series.dates import DAY, is_date, is_time_of_day, parse_dates, parse_times_of_day, states_zone
from bench.data.tables.numbers import is_missing, is_number
from bench.data.tables.table import DataTable, folded

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_CALENDAR_RANGES = ((1, 9999), (1, 12), (1, 31), (0, 24), (0, 59), (0, 60))
_TIME_NAME = re.compile(
    r"(t|ds|time|date|date.?time|time.?stamp|time.?step|step|day)([ _](m?s|sec)| ?[(\[].*)?"
)
_PACKED = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])(\d\d){0,4}")  # 202401 to 20240131183000
_SPREADSHEET_EPOCH = 25_569  # the day number of 1970-01-01
_SAMPLE = 50  # cells that tell what a column holds
_ROWS_FOR_REPEATS = 10_000
_STEPS_FOR_A_MEDIAN = 5
_DAYS_FOR_A_WEEKEND = 14
_WEEKEND_DAYS = (4, 5, 6)  # Friday too, where the week starts on Sunday


@dataclass(frozen=True, eq=False)
class Timeline:
    times: Floats
    dated: bool  # whether they are seconds since 1970
    days: Floats | None = None  # since 1970, as written; a UTC offset can move `times` to another day
    clock: bool = False  # whether they are times of day alone
    local: bool = False  # whether they are read off a clock that may be put back, with no zone stated

    def select(self, rows: NDArray[np.intp]) -> "Timeline":
        return replace(self, times=self.times[rows], days=None if self.days is None else self.days[rows])


def find_time(table: DataTable, taken: tuple[str, ...]) -> tuple[str, ...]:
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


def read_time(table: DataTable, names: tuple[str, ...], date_order: str | None) -> Timeline:
    first, *rest = names
    sample, place = _sample(table, first), functools.partial(table.place, name=first)
    if not rest and _mostly(sample, is_time_of_day) and not _mostly(sample, is_date):
        return Timeline(parse_times_of_day(table.texts(first).tolist(), place), dated=False, clock=True)
    if not _mostly(sample, is_number):
        seconds, days = parse_dates(table.texts(first), place, date_order)
        timeline = Timeline(seconds, dated=True, days=days, local=not _mostly(sample, states_zone))
    elif len(rest) == 1 and len(sample[0]) <= 4 and not folded(rest[0]).startswith("m"):
        return _from_periods(table, first, rest[0])
    elif rest and len(sample[0]) <= 4:
        return Timeline(_from_calendar(table, names), dated=True, local=True)
    else:
        timeline = _from_numbers(table, first, sample)
    if rest and not timeline.dated:
        raise _cannot_combine(table, names)
    return replace(timeline, times=timeline.times + _since_midnight(table, names, tuple(rest)))


def past_midnight(times: Floats, groups: Integers, place: Callable[[int], str]) -> Floats:
    """Times of day with a day added at each midnight, which only the order of a group's rows shows."""
    order = np.argsort(groups, kind="stable")
    steps = np.where(np.diff(groups[order]) == 0, np.diff(times[order]), 0)
    if (steps >= 0).all() or (steps <= 0).all():
        return times
    direction = 1 if (steps > 0).sum() >= (steps < 0).sum() else -1
    back = direction * steps < 0
    if (unclear := back & (np.abs(steps) < DAY / 2)).any():
        raise InputError(
            f"{place(order[1 + unclear.argmax()])}: the time goes back, and without a date its day is "
            "unclear. Give track.time a date too, such as [Date,Time], set track.group if another series "
            "starts here, or track.time=null for the file's order."
        )
    days = direction * np.append(0, np.cumsum(back))
    earliest = np.minimum.reduceat(days, _starts(groups[order]))
    unwrapped = times.copy()
    unwrapped[order] += DAY * (days - earliest[groups[order]])
    return unwrapped


def gaps(timeline: Timeline, groups: Integers, max_step: float) -> NDArray[np.bool_]:
    """For each step between sorted rows, whether it is too long. A month of 31 days never is."""
    steps, same_group = np.diff(timeline.times), np.diff(groups) == 0
    if not same_group.any():
        return same_group
    usual = _median_steps(steps[same_group], groups[1:][same_group], groups[-1] + 1)[groups[1:]]
    if timeline.dated:
        days = (timeline.times // DAY if timeline.days is None else timeline.days).astype(np.int64)
        steps = steps - np.where(usual <= 1.1 * DAY, _weekends_within(days, groups) * DAY, 0)
        usual = np.where(usual >= 28 * DAY, usual + 3 * DAY, usual)
    return same_group & (steps > max_step * usual * (1 + 1e-6))


def _starts(groups: Integers) -> NDArray[np.intp]:
    return np.flatnonzero(np.diff(groups, prepend=-1))


def _median_steps(steps: Floats, groups: Integers, count: int) -> Floats:
    """Each group's own, since rates may differ. A group with few steps takes that of all."""
    sizes = np.bincount(groups, minlength=count)
    middles, enough = np.cumsum(sizes) - sizes + (sizes - 1) // 2, sizes >= _STEPS_FOR_A_MEDIAN
    medians = np.full(count, np.quantile(steps, 0.5, method="lower"))
    medians[enough] = steps[np.lexsort((steps, groups))[middles[enough]]]
    return medians


def _weekends_within(days: Integers, groups: Integers) -> Integers:
    """For each step, the weekend days in it on which its group, or for a brief one the file, has no row."""
    within = np.zeros(len(days) - 1, np.int64)
    if np.ptp(days) < _DAYS_FOR_A_WEEKEND:
        return within
    starts = _starts(groups)
    seen = np.zeros((len(starts), 7), bool)
    seen[groups, (days + 3) % 7] = True  # 1970 began on a Thursday
    seen[np.maximum.reduceat(days, starts) - days[starts] < _DAYS_FOR_A_WEEKEND] = seen.any(axis=0)
    for weekday in _WEEKEND_DAYS:
        within += np.diff((days + 2 - weekday) // 7) * ~seen[groups[1:], weekday]
    return within


def _sample(table: DataTable, name: str) -> list[str]:
    return [text for text in table.texts(name)[:_SAMPLE].tolist() if not is_missing(text)]


def _mostly(sample: list[str], holds: Callable[[str], bool]) -> bool:
    return 2 * sum(map(holds, sample)) > len(sample)


def _finite(table: DataTable, name: str, low: float = -np.inf, high: float = np.inf) -> Floats:
    values = table.numbers(name)
    if not (fits := np.isfinite(values) & (values >= low) & (values <= high)).all():
        at = int(fits.argmin())
        within = f" from {low} to {high}" if np.isfinite(low) else ""
        raise InputError(
            f"{table.place(at, name)}: expected a number{within}, not {table.texts(name)[at]!r}."
        )
    return values


def _from_numbers(table: DataTable, name: str, sample: list[str]) -> Timeline:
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
            return Timeline(_seconds(*parts), dated=True, local=True)
    if re.search("date|stamp", folded(name)):
        if 1e4 < values.min() <= values.max() < 1e5:
            return Timeline(np.round((values - _SPREADSHEET_EPOCH) * DAY), dated=True, local=True)
        for per_second in (1, 1e3, 1e6, 1e9):
            if 1e8 < values.min() / per_second <= values.max() / per_second < 1e10:
                return Timeline(values / per_second, dated=True)
    return Timeline(values, dated=False)


def _from_periods(table: DataTable, year: str, period: str) -> Timeline:
    """A year and its part: M01, Q1, W01 or a month's name; or any count that starts again, such as a week."""
    if not _mostly(_sample(table, period), is_number):
        periods = table.texts(period)
        cells = table.texts(year) + np.where(np.strings.isalpha(periods), " ", "") + periods
        seconds, days = parse_dates(cells, functools.partial(table.place, name=period), None)
        return Timeline(seconds, dated=True, days=days)
    years, counts = _finite(table, year), _finite(table, period)
    if (years % 1).any() or (counts % 1).any():
        raise _cannot_combine(table, (year, period))
    return Timeline(years * (np.ptp(counts) + 1) + counts, dated=False)


def _from_calendar(table: DataTable, names: tuple[str, ...]) -> Floats:
    if len(names) > len(_CALENDAR) or not folded(names[1]).startswith("m"):
        raise _cannot_combine(table, names)
    if not _mostly(_sample(table, names[1]), is_number):  # months by name
        cells = functools.reduce(lambda left, right: left + " " + right, map(table.texts, names[2::-1]))
        days, _ = parse_dates(cells, functools.partial(table.place, name=names[1]), None)
    else:
        parts = (
            _finite(table, name, *limits) for name, limits in zip(names, _CALENDAR_RANGES[:3], strict=False)
        )
        days = _seconds(*(part.astype(np.int64) for part in parts))
    return days + _since_midnight(table, names, names[3:])


def _since_midnight(table: DataTable, names: tuple[str, ...], parts: tuple[str, ...]) -> Floats | float:
    """From one column of times of day, or from columns of hours, minutes and seconds."""
    if len(parts) > 3:
        raise _cannot_combine(table, names)
    if len(parts) == 1 and not _mostly(_sample(table, parts[0]), is_number):
        return parse_times_of_day(
            table.texts(parts[0]).tolist(), functools.partial(table.place, name=parts[0])
        )
    if len(parts) == 1:
        return _hours_in_seconds(_finite(table, parts[0], *_CALENDAR_RANGES[3]))
    units = zip(parts, _CALENDAR_RANGES[3:], (3600, 60, 1), strict=False)
    return sum((_finite(table, name, *limits) * seconds for name, limits, seconds in units), 0.0)


def _hours_in_seconds(hours: Floats) -> Floats:
    """18.15 is a quarter past six, unless the column has 18.75 or 18.125, or only halves and quarters."""
    hundredths = np.round(hours % 1 * 100, 3)
    if np.isin(hundredths, range(60)).all() and (hundredths % 25).any():
        return hours // 1 * 3600 + hundredths * 60
    return hours * 3600


def _seconds(year: NDArray[np.int64], month: NDArray[np.int64], *later: NDArray[np.int64]) -> Floats:
    first = ((year - 1970) * 12 + month - 1).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    rest = sum(part * seconds for part, seconds in zip(later, (DAY, 3600, 60, 1), strict=False))
    return first * DAY + rest - (DAY if later else 0)


def _cannot_combine(table: DataTable, names: tuple[str, ...]) -> InputError:
    return InputError(
        f"{table.source}: the columns {list(names)} do not make one time. Give track.time one column, "
        "a date and a time of day, a year and a period, or year, month, day and so on in that order."
    )
