"""Files in which time does not simply run down one known column."""

import numpy as np
import pandas as pd
import pytest

from bench.core.errors import InputError
from bench.tracks.series import track
from tests.data.series.support import codes, write

Y = np.random.default_rng(0).normal(size=24).round(2).tolist()
# The clocks of central Europe went back at 03:00 on this day.
HOURS = [f"2021-10-31 {hour:02}:00" for hour in (0, 1, 2, *range(2, 23))]


def read(task):
    return task.source[:, 0].astype(float).round(2).tolist()


def told(task):
    return " ".join(task.data["summary"])


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("minutes", [60, 15, 23])  # steps of 23 minutes never meet a time twice
@pytest.mark.parametrize(
    ("spelling", "gaps"),
    [("{:%F %R}", 1), ("{:%d.%m.%Y %R} - 01.11.2021 00:00", 1), ("{:%F %R %Z}", 0), ("{:%F %R%z}", 0)],
)
def test_an_hour_that_repeats_keeps_its_order(tmp_path, spelling, gaps, minutes, direction):
    times = pd.date_range("2021-10-31", periods=len(Y), freq=f"{minutes}min", tz="Europe/Berlin")
    rows = list(zip(map(spelling.format, times), Y, strict=True))
    task = track(write(tmp_path, "read_at,y", rows[::direction]), "y")
    assert (read(task), task.data["gaps"], "clocks go back" in told(task)) == (Y, gaps, bool(gaps))


def test_each_group_has_its_own_repeated_hour(tmp_path):
    rows = [(time, group, y) for time, y in zip(HOURS, Y, strict=True) for group in "ab"]
    task = track(write(tmp_path, "time,g,y", rows), "y", group="g")
    assert (read(task), task.data["gaps"]) == (Y + Y, 2)


def test_offsets_sort_that_hour_whatever_the_files_order(tmp_path):
    times = pd.date_range("2021-10-31", periods=len(Y), freq="15min", tz="Europe/Berlin")
    rows = sorted(zip(times, Y, strict=True), key=lambda row: row[0].time())
    assert read(track(write(tmp_path, "time,y", rows), "y")) == Y


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([time.replace("10-31", "07-14") for time in HOURS], "same time and other values"),
        ([f"{time} {'CET' if at > 2 else 'JST'}" for at, time in enumerate(HOURS)], "row 5.*time zone"),
        ([time + " CET" * (at > 2) for at, time in enumerate(HOURS)], "row 5.*time zone"),
    ],
)
def test_a_change_that_no_clock_makes_is_refused(tmp_path, times, message):
    with pytest.raises(InputError, match=message):
        track(write(tmp_path, "time,y", zip(times, Y, strict=True)), "y")


@pytest.mark.parametrize("spelling", ["16400{:02}000", "{}. Dezember 2020", "run-{}"])
def test_a_column_that_only_falls_is_asked_about(tmp_path, spelling):
    path = write(tmp_path, "wann,y", [(spelling.format(24 - at), y) for at, y in enumerate(Y)])
    with pytest.raises(InputError, match=r"track.time=wann.*track.time=null"):
        track(path, "y")
    assert read(track(path, "y", time=None)) == Y


def test_a_falling_column_may_be_the_time_an_input_or_the_target(tmp_path):
    path = write(tmp_path, "charge,y", [(100 - at, y) for at, y in enumerate(Y)])
    assert read(track(path, "y", time="charge")) == Y[::-1]
    assert "falling_column" in codes(track(path, "y", inputs="charge"))
    assert "falling_column" not in codes(track(path, "charge"))


@pytest.mark.parametrize(
    ("header", "target", "time"),
    [
        ("date,y,x\n,°C,m/s2", "y", "date"),
        ("date,y,x\n,-,-", "y", "date"),
        ("TOA5,Station,CR1000,1234\nTIMESTAMP,y,x\nTS,Deg C,%\n,Avg,Smp", "y", "TIMESTAMP"),
        ("Price,Close,Volume\nTicker,X,X\nDate,,", "Close", "Date"),
        ("Price,Close,Close\nTicker,X,Z\nDate,,", "Close X", "Date"),
        ("# by savetxt\n# date,y,x", "y", "date"),
    ],
)
def test_headers_as_loggers_pandas_and_numpy_write_them(tmp_path, header, target, time):
    rows = [(np.datetime64("2022-03-01") + at, y, 1) for at, y in enumerate(Y)]
    task = track(write(tmp_path, header, rows), target)
    assert (read(task), task.data["columns"], "Left out row" in told(task)) == (Y, [target, time], True)


@pytest.mark.parametrize("first", ["2022-02-28,error,on", ",error,off"])
def test_a_first_row_with_a_date_or_a_category_is_data(tmp_path, first):
    rows = [(np.datetime64("2022-03-01") + at, y, "off") for at, y in enumerate(Y)]
    with pytest.raises(InputError, match="row 2, column 'y': 'error' is not a number"):
        track(write(tmp_path, f"date,y,pump\n{first}", rows), "y")


def test_files_that_were_joined_with_their_headers(tmp_path):
    rows = list(enumerate(Y))
    task = track(write(tmp_path, "t,y", [*rows[:9], "ty", *rows[9:]]), "y")
    assert (read(task), "row 11: the header again" in told(task)) == (Y, True)


@pytest.mark.parametrize(("form", "count"), [("M{:02}", 12), ("Q{}", 4), ("{}", 6)])
def test_a_year_and_a_period(tmp_path, form, count):
    rows = [(2010 + at // count, form.format(1 + at % count), y) for at, y in enumerate(Y)]
    task = track(write(tmp_path, "year,period,y", rows[::-1]), "y", time=["year", "period"])
    assert (read(task), task.data["gaps"]) == (Y, 0)


@pytest.mark.parametrize("time", ["auto", None])
def test_a_total_is_left_out_if_it_is_labelled_plainly_or_named(tmp_path, time):
    def load(label, **options):
        days = [(np.datetime64("2022-03-01") + at, y + 5) for at, y in enumerate(Y)]
        path = write(tmp_path, "date,y", [*days, (label, f"{sum(Y) + 5 * len(Y):.2f}")])
        return track(path, "y", time=time, **options)

    with pytest.raises(InputError, match=r"row 26.*track.summary_rows"):
        load("Gesamt")
    for task in (load("Total"), load("Gesamt", summary_rows=26)):
        np.testing.assert_allclose(read(task), np.add(Y, 5))
        assert "Left out row 26" in told(task)
    if time is None:
        assert len(read(load("Gesamt", summary_rows=[]))) == 25


def test_a_last_value_that_equals_the_mean_stays(tmp_path):
    task = track(write(tmp_path, "y", [[y] for y in (*Y, round(np.mean(Y), 2))]), "y")
    assert (len(read(task)), "Row 26 holds the mean" in told(task)) == (25, True)
    assert "holds the mean" not in told(track(write(tmp_path, "y", [[y] for y in (*[1, 2, 3] * 8, 2)]), "y"))


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("t,y\n1,0.5\n2,0.7\n3,xx\n", "y", "set track.missing='xx'"),
        ("Region,1990,1991,1992\nNorth,4.1,4.2,4.6\nSouth,3.1,3.0,3.3\n", "North", "must be a column"),
        ("Region,1990,1991,1992\nNorth,4.1,4.2,4.6\nSouth,3.1,3.0,3.3\n", "all", "must be a column"),
        ("@relation sales\n@attribute name string\n@data\nS1:4,2,6,1\n", "S1", "format that is not read"),
    ],
)
def test_a_refusal_says_what_to_do(tmp_path, text, target, message):
    (path := tmp_path / "data").write_text(text)
    with pytest.raises(InputError, match=message):
        track(path, target)
