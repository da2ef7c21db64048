"""When each row was measured, and which steps between rows are gaps."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.data.series.dates import DAY, is_date, is_time_of_day, parse_dates, parse_times_of_day, states_zone
from bench.data.tables.numbers import Texts, is_missing, is_number
from bench.data.tables.table import DataTable, folded

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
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
    utc: bool = False  # whether they are free of daylight saving

    def select(self, rows: NDArray[np.intp]) -> "Timeline":
        return replace(self, times=self.times[rows], days=None if self.days is None else self.days[rows])


def find_time(table: DataTable, taken: tuple[str, ...]) -> tuple[str, ...]:
    """Finds the time columns: dates with any time of day; else year, month and so on; else by name."""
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
        timeline = _from_dates(table.texts(first), place, date_order)
    elif rest and len(sample[0].removesuffix(".0")) <= 4:  # a year
        is_month = folded(rest[0]).startswith("m")
        if len(rest) > 1 and not is_month:
            raise _cannot_combine(table, names)
        if (
            len(rest) == 1
            and _mostly(_sample(table, rest[0]), is_number)
            and (not is_month or len(sample[0]) < 4)
        ):
            return _from_counts(table, first, rest[0])
        parts = zip(*map(table.texts, names[:3]), strict=True)
        dates = np.array(["-".join(part.removesuffix(".0") for part in row) for row in parts])
        timeline, rest = _from_dates(dates, functools.partial(table.place, name=rest[0]), "ymd"), rest[2:]
    else:
        timeline = _from_numbers(table, first, sample)
    if len(rest) > 3 or (rest and not timeline.dated):
        raise _cannot_combine(table, names)
    utc = timeline.utc or any(states_zone(table.texts(name)[0]) for name in names)
    return replace(timeline, times=timeline.times + _since_midnight(table, rest), utc=utc)


def past_midnight(times: Floats, groups: Integers) -> Floats:
    """Times of day, with a day added at each midnight if that puts every group's rows in order."""
    order = np.argsort(groups, kind="stable")
    same_group, unwrapped = np.diff(groups[order]) == 0, np.unwrap(times[order], period=DAY)
    unwrapped -= np.minimum.reduceat(unwrapped // DAY * DAY, _starts(groups[order]))[groups[order]]
    signs = [set(np.sign(np.diff(own)[same_group])) - {0} for own in (times[order], unwrapped)]
    return unwrapped[np.argsort(order)] if len(signs[0]) > len(signs[1]) else times


def gaps(timeline: Timeline, groups: Integers, max_step: float) -> NDArray[np.bool_]:
    """A mask of the steps between sorted rows that are too long. A month of 31 days never is."""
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
    """Each group's median step, since sampling rates may differ. A short group gets the overall median."""
    sizes = np.bincount(groups, minlength=count)
    middles, enough = np.cumsum(sizes) - sizes + (sizes - 1) // 2, sizes >= _STEPS_FOR_A_MEDIAN
    medians = np.full(count, np.quantile(steps, 0.5, method="lower"))
    medians[enough] = steps[np.lexsort((steps, groups))[middles[enough]]]
    return medians


def _weekends_within(days: Integers, groups: Integers) -> Integers:
    """The number of weekend days in each step on which its group never has a row.

    A group that spans less than two weeks is judged by the whole file.
    """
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


def _finite(table: DataTable, name: str, most: int | None = None) -> Floats:
    """A numeric column without gaps. With `most`, its values must be multiples of 0.25 from 0 to `most`."""
    values = table.numbers(name)
    if not (fits := np.isfinite(values) if most is None else np.isin(4 * values, range(4 * most + 1))).all():
        at = int(fits.argmin())
        kind = "a number" if most is None else f"a count up to {most}, or a time such as 18:15"
        raise InputError(f"{table.place(at, name)}: expected {kind}, not {table.texts(name)[at]!r}.")
    return values


def _from_dates(cells: Texts, place: Callable[[int], str], order: str | None) -> Timeline:
    seconds, days = parse_dates(cells, place, order)
    return Timeline(seconds, dated=True, days=days)


def _from_numbers(table: DataTable, name: str, sample: list[str]) -> Timeline:
    """The timeline of a numeric column. Dates are recognised, or 20240131 to 20240201 would be a gap."""
    values = _finite(table, name)
    if all(len(text) == len(sample[0]) and _PACKED.fullmatch(text) for text in sample):
        padded = (text + "00000001000000"[len(text) :] for text in table.texts(name).tolist())
        dates = np.array([f"{text[:8]}T{text[8:10]}:{text[10:12]}:{text[12:]}" for text in padded])
        with contextlib.suppress(InputError):  # they only looked like dates
            return _from_dates(dates, str, "ymd")
    if re.search("date|stamp", folded(name)):
        if 1e4 < values.min() <= values.max() < 1e5:
            return Timeline(np.round((values - _SPREADSHEET_EPOCH) * DAY), dated=True)
        for per_second in (1, 1e3, 1e6, 1e9):
            if 1e8 < values.min() / per_second <= values.max() / per_second < 1e10:
                return Timeline(values / per_second, dated=True, utc=True)
    return Timeline(values, dated=False)


def _from_counts(table: DataTable, year: str, period: str) -> Timeline:
    """The timeline of a year and a count that restarts each year, such as a week."""
    years, counts = _finite(table, year), _finite(table, period)
    if (years % 1).any() or (counts % 1).any():
        raise _cannot_combine(table, (year, period))
    return Timeline(years * (np.ptp(counts) + 1) + counts, dated=False)


def _since_midnight(table: DataTable, names: list[str]) -> Floats | float:
    """Seconds, from one column of times of day, or from columns of hours, minutes and seconds."""
    if len(names) == 1 and not _mostly(_sample(table, names[0]), is_number):
        place = functools.partial(table.place, name=names[0])
        return parse_times_of_day(table.texts(names[0]).tolist(), place)
    # 18.5 is half past six, but 18.15 may be a quarter past or decimal hours.
    units = zip(names, (24, 59, None), (3600, 60, 1), strict=False)
    return sum((_finite(table, name, most) * seconds for name, most, seconds in units), 0.0)


def _cannot_combine(table: DataTable, names: tuple[str, ...]) -> InputError:
    return InputError(
        f"{table.source}: the columns {list(names)} do not make one time. Give track.time one column, "
        "a date and a time of day, a year and a period, or year, month, day and so on in that order."
    )
