"""Dates and times of day as people write them. A date that reads two ways is refused."""

import contextlib
import datetime
import re
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from bench.errors import InputError
from bench.tables.numbers import Texts

DATE_ORDERS = ("dmy", "mdy", "ymd")
DAY = 86_400.0  # seconds

_EPOCH = datetime.date(1970, 1, 1)
_CLOCK = (
    r"(\d{1,2})(?:[:.h](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?|(?=\s*[ap]\.?m))\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:([+-])(\d\d):?(\d\d)?)?"
)
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE)
_TIME_AT_END = re.compile(rf"(?:[\s_]|(?<=\d)t)({_CLOCK})$", re.IGNORECASE)
_THREE_NUMBERS = re.compile(r"(\d{1,4})([-/. ]) ?(\d\d?)\2 ?(\d{1,4})\.?")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/m](\d\d?)|(\d\d)(\d\d)|年(\d\d?)月(?:(\d\d?)日)?)", re.IGNORECASE)
_MONTH_AND_YEAR = re.compile(r"(\d\d?)[-/](\d{4})")
_NAMED_MONTH_AND_YEAR = re.compile(r"([a-z]{3,9})[-/ ']+(\d\d)", re.IGNORECASE)
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])|q([1-4])[-/ ](\d{4})", re.IGNORECASE)
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_WEEK = re.compile(r"\d{4}-?W\d\d(-?\d)?")


def is_date(text: str) -> bool:
    return any(_day(_parts(text)[0], order) is not None for order in DATE_ORDERS)


def is_time_of_day(text: str) -> bool:
    return (":" in text or text.count(".") == 2) and _seconds(text) is not None


def parse_dates(cells: Texts, place: Callable[[int], str], order: str | None) -> NDArray[np.float64]:
    """Seconds since 1970; in UTC where a cell states its offset."""
    if (seconds := _parse_iso(cells)) is not None:
        return seconds
    # Days and times of day repeat, so each spelling is parsed once.
    days, clocks = zip(*map(_parts, cells.tolist()), strict=True)
    return _days(days, place, order) * DAY + parse_times_of_day(clocks, place)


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
    readings = {each: [_day(text, each) for text in spellings] for each in ((order,) if order else usual)}
    complete = [days for days in dict.fromkeys(map(tuple, readings.values())) if None not in days]
    if not complete:
        text = spellings[min(readings.values(), key=lambda days: days.count(None)).index(None)]
        raise InputError(
            f"{place(texts.index(text))}: {text!r:.60} is not a date, or not in the order "
            f"{order or 'of the others'}. Write it as 2024-01-31, or remove its row."
        )
    in_order = [days for days in complete if len(set(np.sign(np.diff(np.array(days))))) <= 1]
    first, *others = in_order or complete
    if others:
        at = next(at for at, day in enumerate(first) if day != others[0][at])
        one, other = (_EPOCH + datetime.timedelta(days[at] or 0) for days in (first, others[0]))
        raise InputError(
            f"{place(texts.index(spellings[at]))}: {spellings[at]!r} could mean {one} or {other}. "
            f"Set track.date_order to one of {', '.join(DATE_ORDERS)}."
        )
    day_of = dict(zip(spellings, first, strict=True))
    return np.array([day_of[text] for text in texts], dtype=float)


def _day(text: str, order: str) -> int | None:
    """Days since 1970, or None for what is no date."""
    try:
        return (_date(text.removeprefix("'"), order) - _EPOCH).days
    except (ValueError, OverflowError):
        return None


def _date(text: str, order: str) -> datetime.date:
    if found := _THREE_NUMBERS.fullmatch(text):
        part = dict(zip("ymd" if len(found[1]) == 4 else order, found.group(1, 3, 4), strict=True))
        return datetime.date(_year(part["y"]), int(part["m"]), int(part["d"]))
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, *_ = *map(int, filter(None, found.groups())), 1
        return datetime.date(year, month, day)
    if found := _MONTH_AND_YEAR.fullmatch(text):
        return datetime.date(int(found[2]), int(found[1]), 1)
    if found := _QUARTER.fullmatch(text):
        return datetime.date(int(found[1] or found[4]), 3 * int(found[2] or found[3]) - 2, 1)
    if _WEEK.fullmatch(text):
        return datetime.date.fromisoformat(text)
    if found := _NAMED_MONTH_AND_YEAR.fullmatch(text):  # a spreadsheet's Jan-24
        text = f"{found[1]} {_year(found[2])}"
    return _named_month(text, order)


def _year(digits: str) -> int:
    if len(digits) not in (2, 4):
        raise ValueError(digits)
    return int(digits) + (0 if len(digits) == 4 else 1900 if int(digits) >= 69 else 2000)


def _named_month(text: str, order: str) -> datetime.date:
    from dateutil import parser

    if not _MONTH_NAME.search(text) or ":" in text or len(text) > 60:
        raise ValueError(text)
    # dateutil fills in what a text lacks, which two different defaults bring to light.
    one, other = (
        parser.parse(text, default=datetime.datetime(year, month, 1), ignoretz=True, yearfirst=order == "ymd")
        for year, month in ((2000, 1), (2004, 3))
    )
    if one != other:
        raise ValueError(text)
    return one.date()
