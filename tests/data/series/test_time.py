"""Dates in their many spellings, the order of rows, and what counts as a gap."""

import datetime

import numpy as np
import pytest

from bench.core.errors import InputError
from bench.data.series.timeline import find_time, read_time
from bench.data.tables.reading import read_table
from bench.tracks.series import track
from tests.data.series.support import counting, write

START = datetime.datetime(2024, 1, 1)
HOURS = [START + datetime.timedelta(days=27, hours=7 * at) for at in range(60)]
DAYS = [START + datetime.timedelta(days=at) for at in range(70)]
MONTHS = [datetime.datetime(1998 + at // 12, 1 + at % 12, 1) for at in range(48)]


@pytest.mark.parametrize(
    ("moments", "header", "spelling"),
    [
        (HOURS, "when", "%Y-%m-%d %H:%M:%S"),
        (HOURS, "when", "%Y-%m-%dT%H:%M:%S.%fZ"),
        (HOURS, "when", "%d/%m/%Y %H:%M"),
        (HOURS, "when", "%m/%d/%y %I:%M %p"),
        (HOURS, "when", '"%a, %d %b %Y %H:%M:%S GMT"'),
        (HOURS, "when", "%d.%m.%Y %H.%M"),
        (DAYS, "when", "%Y年%m月%d日"),
        (HOURS, "when", "%Y-%m-%d %H:%M CET"),
        (HOURS, "year,month,day,hour", "%Y.0,%m.0,%d.0,%H.0"),
        (HOURS, "Date,Time", "%d/%m/%Y,%H.%M.%S"),
        (HOURS, "date,hour", "%Y%m%d,%H"),
        (HOURS, "year,month,day,hour", "%Y,%m,%d,%H"),
        (HOURS, "timestamp", "%Y%m%d%H%M"),
        (DAYS, "when", '"%B %d, %Y"'),
        (DAYS, "when", "%d-%b-%y"),
        (DAYS, "when", "%y-%m-%d"),
        (DAYS, "when", "%Y/%m/%d"),
        (DAYS, "when", "%G-W%V-%u"),
        (DAYS, "when", "%d. %m. %Y"),
        (DAYS[:9], "when", "%d.%m.%Y"),
        (MONTHS, "when", "%Y-%m"),
        (MONTHS, "when", "%b-%y"),
        (MONTHS, "when", "%m/%Y"),
        (MONTHS, "date", "%Y%m"),
        (MONTHS, "Year,Month", "%Y,%B"),
    ],
)
def test_a_spelling_is_found_and_read_as_the_moment_that_it_was_made_from(
    tmp_path, moments, header, spelling
):
    table = read_table(
        write(tmp_path, f"{header},y", [(moment.strftime(spelling), 1.5) for moment in moments])
    )
    timeline = read_time(table, find_time(table, ("y",)), None)
    assert timeline.times.tolist() == [moment.replace(tzinfo=datetime.UTC).timestamp() for moment in moments]


@pytest.mark.parametrize("spelling", ["{}", "{:%d %b %Y %H:%M %z}", "{:%a %b %d %Y %H:%M:%S GMT%z}"])
def test_a_change_of_the_clocks_is_no_gap_where_offsets_are_given(tmp_path, spelling):
    zones = [datetime.timezone(datetime.timedelta(hours=1 + (at // 20) % 2)) for at in range(60)]
    start = START.replace(tzinfo=datetime.UTC)
    times = [(start + datetime.timedelta(hours=at)).astimezone(zone) for at, zone in enumerate(zones)]
    data = counting(tmp_path, map(spelling.format, times)).data
    assert (data["gaps"], data["hash"]) == (0, counting(tmp_path, range(60)).data["hash"])


def test_midnight_may_end_its_day(tmp_path):
    times = [f"{day:%d.%m.%Y} {hour:02}:00" for day in DAYS[:3] for hour in range(1, 25)]
    task = counting(tmp_path, times)
    assert (task.source[:, 0].tolist(), task.data["gaps"]) == (list(range(72)), 0)


def test_a_date_that_reads_two_ways_is_refused_until_its_order_is_given(tmp_path):
    times = [month.strftime("%d/%m/%Y") for month in MONTHS]
    with pytest.raises(InputError, match=r"row 3, column 'time'.*1998-02-01 or 1998-01-02.*date_order"):
        counting(tmp_path, times)
    assert counting(tmp_path, times, date_order="dmy").data["gaps"] == 0
    assert counting(tmp_path, times, date_order="mdy").data["gaps"] == 3


WORKDAYS = [day for day in DAYS if day.weekday() < 5]


@pytest.mark.parametrize(
    ("times", "options", "gaps"),
    [
        (MONTHS, {"max_step": 1}, 0),
        (MONTHS[:13] + MONTHS[14:], {}, 1),
        (WORKDAYS, {}, 0),
        ([day for day in DAYS if day.weekday() not in (4, 5)], {}, 0),
        (WORKDAYS[:10] + WORKDAYS[11:], {}, 1),
        (WORKDAYS[:10] + WORKDAYS[11:], {"max_step": 2}, 0),
        (DAYS[:12] + DAYS[14:], {}, 1),  # one weekend, in a record that has the others
        ([at / 10 + 0.01 * (at % 3) for at in range(50) if at != 9], {}, 1),
    ],
)
def test_gaps(tmp_path, times, options, gaps):
    assert counting(tmp_path, times, **options).data["gaps"] == gaps


@pytest.mark.parametrize(
    "order", [np.arange(70)[::-1], np.random.default_rng(0).permutation(70), [*range(70), 5]]
)
def test_dated_rows_may_come_in_any_order_or_twice(tmp_path, order):
    task = track(write(tmp_path, "day,y", [(DAYS[at].date(), at) for at in order]), "y")
    assert task.source[:, 0].tolist() == list(range(70))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([*DAYS, DAYS[3]], r"row 72, column 'time': row 5 has the same time.*track\.group"),
        ([*DAYS[:5], "2024-02-30", *DAYS[5:]], r"row 7, column 'time': '2024-02-30' is not a date"),
        (
            ["31/01/2024", "01/02/2024", "02/13/2024", *DAYS[44:]],
            r"row 4, column 'time': '02/13/2024' is not",
        ),
        ([*DAYS[:5], "", *DAYS[5:]], r"row 7, column 'time': '' is not a date"),
        ([*DAYS, "Later"], r"row 72, column 'time': 'Later' is not a date"),
        ([3, 4, 1, *range(5, 60)], r"row 4, column 'time': the time goes back"),
        ([0, "NA", *range(2, 60)], r"row 3, column 'time': expected a number"),
    ],
)
def test_a_faulty_time_is_named_by_row_and_column(tmp_path, times, message):
    with pytest.raises(InputError, match=message):
        counting(tmp_path, times)
    assert counting(tmp_path, times, time=None).source[:, 0].tolist() == list(range(len(times)))
