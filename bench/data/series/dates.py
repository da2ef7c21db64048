"""Dates and times of day as people write them. A date that reads two ways is refused."""

import contextlib
import datetime
import functools
import itertools
import re
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.data.series.zones import utc_offsets
from bench.data.tables.numbers import Texts

DATE_ORDERS = ("dmy", "mdy", "ymd")
DAY = 86_400.0  # seconds

_EPOCH = datetime.date(1970, 1, 1)
_CLOCK = (
    r"(\d{1,2})(?:[:.h](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?|(?=\s*[ap]\.?m))\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:([+-])(\d\d):?(\d\d)?)?"
)
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE)
_TIME_AT_END = re.compile(rf"(?:[\s_]|(?<=\d)t)({_CLOCK})$", re.IGNORECASE)
_ZONE_NAME = re.compile(r"(.*\d:\d\d(?:\S*| [AP]M)) \(?(?!UTC|GMT)([A-Z]{3,5})\)?")
# Periods and other spellings that dateutil lacks, each with one that it reads.
_RESPELT: Sequence[tuple[re.Pattern[str], Callable[[re.Match[str]], str]]] = (
    (re.compile(r"(?i)(\d{4})[m年](\d\d?)月?(?:(\d\d?)日)?"), lambda at: f"{at[1]}-{at[2]}-{at[3] or 1}"),
    (re.compile(r"(?i)(\d{4})[- ]?q0?([1-4])"), lambda at: f"{at[1]}-{3 * int(at[2]) - 2}"),
    (re.compile(r"(?i)q([1-4])[-/ ](\d{4})"), lambda at: f"{at[2]}-{3 * int(at[1]) - 2}"),
    (re.compile(r"\d{4}-?W\d\d(-?\d)?"), lambda at: str(datetime.date.fromisoformat(at[0]))),
    (re.compile(r"(?i)([a-z]{3,9})[-/ ']+(\d\d)"), lambda at: f"{at[1]} 20{at[2]}"),  # a spreadsheet's Jan-24
)
_NUMERIC = re.compile(r"\d{1,4}([-/. ]) ?\d\d?\1 ?(\d\d?|\d{4})\.?|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d{8}")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_FULL_YEAR = re.compile(r"\d{4}")
_LATEST_SHORT_YEAR = 2049
_HALF_A_CENTURY = 50 * 365.25  # days
_NO_YEAR = datetime.datetime(4, 1, 1)  # dateutil takes what a text lacks from here


def is_date(text: str) -> bool:
    return any(_day(_parts(_zone_apart(text)[0])[0], order) is not None for order in DATE_ORDERS)


def states_zone(text: str) -> bool:
    """Whether a date's time of day ends in an offset or a zone's name."""
    return bool(_zone_apart(text)[1] or re.search("[-+zut]", _parts(text)[1], re.IGNORECASE))


def is_time_of_day(text: str) -> bool:
    return (":" in text or text.count(".") == 2) and _seconds(text) is not None


def parse_dates(
    cells: Texts, place: Callable[[int], str], order: str | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Seconds since 1970, in UTC where a cell states its offset or zone; and days since 1970, as written."""
    if (seconds := _parse_iso(cells)) is not None:
        return seconds, seconds // DAY
    # Days and times of day repeat, so each spelling is parsed once.
    texts: Sequence[str] = cells.tolist()
    zones: Sequence[str] = ()
    if _zone_apart(texts[0])[1]:
        texts, zones = zip(*map(_zone_apart, texts), strict=True)
    dates, clocks = zip(*map(_parts, texts), strict=True)
    days = _days(dates, place, order)
    seconds = days * DAY + parse_times_of_day(clocks, place)
    return seconds - _zone_offsets(zones, seconds, place) if zones else seconds, days


def parse_times_of_day(texts: Sequence[str], place: Callable[[int], str]) -> NDArray[np.float64]:
    seconds = {text: _seconds(text) for text in dict.fromkeys(texts)}
    for text, value in seconds.items():
        if value is None:
            raise InputError(f"{place(texts.index(text))}: {text!r:.60} is not a time of day, such as 18:30.")
    return np.array([seconds[text] for text in texts], dtype=float)


def _parse_iso(cells: Texts) -> NDArray[np.float64] | None:
    """The quick way. NumPy warns of offsets, and would read a bare number as a year."""
    if (np.strings.find(cells, "-") != 4).any():
        return None
    with warnings.catch_warnings(action="error"), contextlib.suppress(ValueError, Warning):
        return np.array(cells.tolist(), dtype="datetime64[us]").astype(np.int64) / 1e6
    return None


def _zone_apart(text: str) -> tuple[str, str]:
    found = _ZONE_NAME.fullmatch(text[:100])
    return (found[1], found[2]) if found else (text, "")


def _zone_offsets(
    zones: Sequence[str], local: NDArray[np.float64], place: Callable[[int], str]
) -> NDArray[np.float64]:
    """A row without a name has its own offset, or says UTC or GMT."""
    names = [name for name in dict.fromkeys(zones) if name]
    # One name alone shifts all rows alike, so it need not be known.
    offsets = utc_offsets({name: local[zones.index(name)] for name in names}) if len(names) < 20 else None
    if offsets is None and len(set(zones)) > 1:
        raise InputError(
            f"{place(zones.index(names[-1]))}: no place is known to use the time zones "
            f"{', '.join(names[:5])} at these dates. Write offsets, as in 2024-01-31 18:30+01:00."
        )
    return np.array([(offsets or {}).get(name, 0.0) for name in zones])


def _parts(text: str) -> tuple[str, str]:
    clock = _TIME_AT_END.search(text)
    return (text[: clock.start()].rstrip(", "), clock[1]) if clock else (text, "0:00")


def _seconds(text: str) -> float | None:
    if not (found := _TIME_OF_DAY.fullmatch(text)):
        return None
    hour, minute, second = (float((part or "0").replace(",", ".")) for part in found.group(1, 2, 3))
    if hour > (12 if found[4] else 24) or minute > 59 or second >= 61:
        return None
    if found[4]:
        hour = hour % 12 + 12 * (found[4].lower() == "p")
    offset = int(f"{found[5]}1") * (3600 * int(found[6]) + 60 * int(found[7] or 0)) if found[5] else 0
    return 3600 * hour + 60 * minute + second - offset


def _days(texts: Sequence[str], place: Callable[[int], str], order: str | None) -> NDArray[np.float64]:
    spellings = list(dict.fromkeys(texts))
    # Nobody puts the month first between dots.
    usual = ("dmy", "ymd") if all("." in text for text in spellings) else DATE_ORDERS
    readings = [
        tuple(
            itertools.takewhile(
                lambda day: day is not None, map(functools.partial(_day, order=each), spellings)
            )
        )
        for each in ((order,) if order else usual)
    ]
    if not (complete := [days for days in dict.fromkeys(readings) if len(days) == len(spellings)]):
        text = spellings[max(map(len, readings))]
        raise InputError(
            f"{place(texts.index(text))}: {text!r:.60} is not a date, or not in the order "
            f"{order or 'of the others'}. Write it as 2024-01-31, or if its row is no data, name the row in "
            "track.summary_rows."
        )
    short = np.array([not _FULL_YEAR.search(text) for text in spellings])
    dated = list(dict.fromkeys(tuple(_with_centuries(np.array(days), short).tolist()) for days in complete))
    in_order = [days for days in dated if _is_monotone(np.array(days))]
    first, *others = in_order or dated
    if others:
        at = next(at for at, day in enumerate(first) if day != others[0][at])
        one, other = (_EPOCH + datetime.timedelta(days[at]) for days in (first, others[0]))
        raise InputError(
            f"{place(texts.index(spellings[at]))}: {spellings[at]!r} could mean {one} or {other}. "
            f"Set track.date_order to one of {', '.join(DATE_ORDERS)}."
        )
    day_of = dict(zip(spellings, first, strict=True))
    by_row = np.array([day_of[text] for text in texts], dtype=float)
    if short.any() and (jumps := np.abs(np.diff(by_row)) > _HALF_A_CENTURY).any():
        at = int(jumps.argmax()) + 1
        raise InputError(
            f"{place(at)}: {texts[at]!r} is over 50 years from {texts[at - 1]!r} before it, so its century "
            "is unclear. Write the years with four digits."
        )
    return by_row


def _is_monotone(days: NDArray[np.int64]) -> bool:
    return len(set(np.sign(np.diff(days)))) <= 1


def _with_centuries(days: NDArray[np.int64], short: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Two-digit years go in the century that keeps the dates closest together."""
    if not short.any():
        return days
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    years = months.astype(np.int64) // 12 + 1970
    seen = np.unique(years[short] % 100)
    first = seen[np.diff(seen, prepend=seen[-1] - 100).argmax()]
    moved = first + (years - first) % 100
    moved += (_LATEST_SHORT_YEAR - moved[short].max()) // 100 * 100
    shifts = np.where(short, 12 * (moved - years), 0).astype("timedelta64[M]")
    return (months + shifts + (dates - months)).astype(np.int64)


def _day(text: str, order: str) -> int | None:
    """Days since 1970, or None for what is no date in this order."""
    text = text.removeprefix("'")
    try:
        text = next((spelt(found) for pattern, spelt in _RESPELT if (found := pattern.fullmatch(text))), text)
        if not (
            _NUMERIC.fullmatch(text) or (_MONTH_NAME.search(text) and ":" not in text and len(text) <= 60)
        ):
            return None
        numbers = re.findall(r"\d+", text) or [""]
        order = "ymd" if len(numbers[0]) >= 4 else order
        date = parser.parse(
            text.rstrip("."),
            default=_NO_YEAR,
            ignoretz=True,
            dayfirst=order == "dmy",
            yearfirst=order == "ymd",
        )
    except (ValueError, OverflowError):
        return None
    # dateutil takes another order where the given one does not fit, and 1.2.3 for a date.
    parts = dict(zip(order, numbers, strict=False))
    is_forced = len(numbers) == 3 and (int(parts["d"]) != date.day or len(parts["y"]) not in (2, 4))
    return None if is_forced or date.year < 100 else (date.date() - _EPOCH).days
