"""Parses dates and times of day with dateutil. An ambiguous date is refused."""

import contextlib
import datetime
import functools
import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.data.series.local_time import zone_offsets
from bench.data.tables.numbers import Texts

Floats = NDArray[np.float64]

DATE_ORDERS = ("dmy", "mdy", "ymd")
DAY = 86_400.0  # seconds

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_LOCAL_EPOCH = _EPOCH.replace(tzinfo=None)
_NO_YEAR = datetime.datetime(4, 1, 1)  # dateutil takes what a text lacks from here
_FIRST_SHORT_YEAR = 1950  # dateutil's own moves with today's date
_AFTER_SHORT_YEARS = 29_220  # 2050-01-01, in days since 1970
_CENTURY = 36_525  # days
_STATED = "UTC"  # the zone's name for a time that gives its offset
_CLOCK = re.compile(r"(?i)(?:^|[\s_]|(?<=\d)t)(\d\d?(?:[:h]\d\d.*| ?[ap]\.?m.*|(?:\.\d\d){1,2}))$")
# Spellings that dateutil lacks. A period is read as its first day.
_PERIODS: Sequence[tuple[str, Callable[[re.Match[str]], str]]] = (
    (r"(\d{4})-?m(\d\d?)", lambda at: f"{at[1]}-{at[2]}"),
    (r"(\d{4})[- ]?q0?([1-4])", lambda at: f"{at[1]}-{3 * int(at[2]) - 2}"),
    (r"q([1-4])[-/ ](\d{4})", lambda at: f"{at[2]}-{3 * int(at[1]) - 2}"),
    (r"\d{4}-?w\d\d(-?\d)?", lambda at: str(datetime.date.fromisoformat(at[0]))),
    (r"(\d{4})年(\d\d?)月(?:(\d\d?)日)?", lambda at: f"{at[1]}-{at[2]}-{at[3] or 1}"),
    (r"([a-z]{3,9})[-/ ']+(\d\d)", lambda at: f"{at[1]} 20{at[2]}"),  # a spreadsheet's Jan-24
)
# dateutil also makes dates of 2020, or of an age group such as 30-39.
_NUMERIC = re.compile(r"\d{1,4}([-/. ]) ?\d\d?\1 ?(\d\d?|\d{4})\.?|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d{8}")
_MONTH_NAME = re.compile("(?i)(?=.{,60}$)[^:]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[^:]*")


def is_date(text: str) -> bool:
    return any(_day(_parts(text)[0], order) is not None for order in DATE_ORDERS)


def is_time_of_day(text: str) -> bool:
    return (":" in text or text.count(".") == 2) and _time_of_day(text) is not None


def states_zone(text: str) -> bool:
    return bool(re.search(r"(?i)\d:\d\d[\d:.,]*( ?[ap]m)? ?([-+z(]|[a-z]{3})", _start(text)))


def parse_dates(cells: Texts, place: Callable[[int], str], order: str | None) -> tuple[Floats, Floats]:
    """Seconds since 1970, in UTC where cells state their zones; and days since 1970, as written."""
    if ":" in cells[0] or len(cells[0]) <= 10:  # Python would read 18.15 as 0.15 seconds past 18:00
        with contextlib.suppress(ValueError):  # ISO 8601 needs no dateutil, which is far slower
            moments = map(datetime.datetime.fromisoformat, cells)
            seconds, days = np.fromiter(map(_since_1970, moments), (float, 2), len(cells)).T
            return seconds, days
    # Days and times of day repeat, so each spelling is parsed once.
    dates, clocks = zip(*map(_parts, cells.tolist()), strict=True)
    days = _days(dates, place, order)
    return days * DAY + parse_times_of_day(clocks, place, days), days


def parse_times_of_day(
    texts: Sequence[str], place: Callable[[int], str], days: Floats | None = None
) -> Floats:
    """Seconds since midnight. A time zone that all rows share shifts them alike, so it is ignored."""
    seconds, zones = {}, {}
    for text in dict.fromkeys(texts):
        if (moment := _time_of_day(text)) is None:
            raise InputError(f"{place(texts.index(text))}: {text!r:.60} is not a time of day, such as 18:30.")
        seconds[text], zones[text] = moment.timestamp(), moment.tzname() or ""
    examples = {zone: text for text, zone in reversed(zones.items())}
    if len(examples) > 1 and examples.keys() != {"", _STATED}:
        rows = {zone: texts.index(text) for zone, text in examples.items() if zone != _STATED}
        if days is None or not (
            offsets := zone_offsets({zone: days[at] * DAY + seconds[texts[at]] for zone, at in rows.items()})
        ):
            at = max(rows.values())
            raise InputError(
                f"{place(at)}: {texts[at]!r:.60} has another time zone than other rows, and no place is "
                "known to use both at these dates. Write offsets, as in 2024-01-31 18:30+01:00."
            )
        seconds = {text: own - offsets.get(zones[text], 0) for text, own in seconds.items()}
    return np.array([seconds[text] for text in texts])


def _since_1970(moment: datetime.datetime) -> tuple[float, int]:
    since = moment - (_EPOCH if moment.tzinfo else _LOCAL_EPOCH)
    return since.total_seconds(), moment.toordinal() - _EPOCH.toordinal()


def _start(text: str) -> str:
    """The first moment of an interval, such as 31.01.2024 18:00 - 31.01.2024 18:15."""
    start, _, end = text.partition(" - ")
    return start if ":" in start and len(end) > len("+01:00") else text


def _parts(text: str) -> tuple[str, str]:
    clock = _CLOCK.search(text := _start(text), 1)
    return (text[: clock.start()].rstrip(", "), clock[1]) if clock else (text, "0:00")


def _time_of_day(text: str) -> datetime.datetime | None:
    """The time on the first day of 1970. Its zone keeps its name only where its offset is unknown."""

    def zone(name: str | None, offset: int | None) -> datetime.timezone:
        return datetime.timezone(
            datetime.timedelta(seconds=offset or 0), (name or "") if offset is None else _STATED
        )

    if not _CLOCK.fullmatch(text[:100]):
        return None
    text = re.sub(r"(?i)(utc|gmt)(?=[+-])", "", text)  # dateutil takes GMT+1 to be west of Greenwich
    text, is_late = re.subn(r"^24(?=\D)", "0", text if ":" in text else re.sub(r"\.(?=\d)", ":", text))
    with contextlib.suppress(ValueError, OverflowError):
        if (moment := parser.parse(text, default=_EPOCH, tzinfos=zone)).date() == _EPOCH.date():
            return moment + datetime.timedelta(days=is_late)
    return None


def _days(texts: Sequence[str], place: Callable[[int], str], order: str | None) -> Floats:
    """Days since 1970. If several date orders fit every date, the one that keeps the rows sorted is used."""
    spellings = list(dict.fromkeys(texts))
    # Nobody puts the month first between dots.
    usual = ("dmy", "ymd") if all("." in text for text in spellings) else DATE_ORDERS
    tries = (map(functools.partial(_day, order=each), spellings) for each in ((order,) if order else usual))
    readings = dict.fromkeys(tuple(itertools.takewhile(lambda day: day is not None, own)) for own in tries)
    if not (complete := [np.array(days, float) for days in readings if len(days) == len(spellings)]):
        text = spellings[max(map(len, readings))]
        raise InputError(
            f"{place(texts.index(text))}: {text!r:.60} is not a date, or not in the order "
            f"{order or 'of the others'}. Write it as 2024-01-31, or if its row is no data, name the row in "
            "track.summary_rows."
        )
    if not any(re.search(r"\d{4}", text) for text in spellings):
        complete = list(map(_across_centuries, complete))
    first, *others = list(filter(_is_in_order, complete)) or complete
    if others:
        at = int(np.argmax(first != others[0]))
        one, other = (np.datetime64(int(days[at]), "D") for days in (first, others[0]))
        raise InputError(
            f"{place(texts.index(spellings[at]))}: {spellings[at]!r} could mean {one} or {other}. "
            f"Set track.date_order to one of {', '.join(DATE_ORDERS)}."
        )
    for at in np.flatnonzero(np.abs(np.diff(first)) > _CENTURY / 2).tolist():
        if not all(re.search(r"\d{4}", text) for text in spellings[at : at + 2]):
            raise InputError(
                f"{place(texts.index(spellings[at + 1]))}: {spellings[at + 1]!r} is over 50 years from "
                f"{spellings[at]!r}, so its century is unclear. Write the years with four digits."
            )
    day_of = dict(zip(spellings, first.tolist(), strict=True))
    return np.array([day_of[text] for text in texts])


def _is_in_order(days: Floats) -> bool:
    return len(set(np.sign(np.diff(days)))) <= 1


def _across_centuries(days: Floats) -> Floats:
    """Dates with two-digit years, of which the earliest go back a century if that puts all in order."""
    unwrapped = np.unwrap(days, period=_CENTURY)
    unwrapped -= _CENTURY * ((unwrapped.max() - _AFTER_SHORT_YEARS) // _CENTURY + 1)
    return unwrapped if _is_in_order(unwrapped) else days


def _day(text: str, order: str) -> int | None:
    """Days since 1970, or None if the text is not a date in this order."""
    text, is_short = text.removeprefix("'").upper(), not re.search(r"\d{4}", text)
    with contextlib.suppress(ValueError, OverflowError):
        periods = (spelt(found) for form, spelt in _PERIODS if (found := re.fullmatch(form, text, re.I)))
        text = next(periods, text)
        if not (_NUMERIC.fullmatch(text) or _MONTH_NAME.fullmatch(text)):
            return None
        numbers = re.findall(r"\d+", text) or [""]
        order = "ymd" if len(numbers[0]) >= 4 else order
        day_first, year_first = order == "dmy", order == "ymd"
        date = parser.parse(
            text.rstrip("."), default=_NO_YEAR, dayfirst=day_first, yearfirst=year_first, ignoretz=True
        )
        # dateutil takes another order where the given one does not fit, and 1.2.3 for a date.
        parts = dict(zip(order, numbers, strict=False))
        is_forced = len(numbers) == 3 and (int(parts["d"]) != date.day or len(parts["y"]) not in (2, 4))
        if not is_forced and date.year >= 100:
            year = _FIRST_SHORT_YEAR + (date.year - _FIRST_SHORT_YEAR) % 100 if is_short else date.year
            return date.replace(year=year).toordinal() - _EPOCH.toordinal()
    return None
