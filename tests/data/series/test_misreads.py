"""Files that are easy to read wrongly without any error: each gives the right values or is refused."""

import datetime
import json

import numpy as np
import openpyxl
import pytest

from bench.core.errors import InputError
from bench.data.series.splits import copied_runs
from bench.data.series.timeline import read_time
from bench.data.tables.reading import read_table
from bench.tracks.series import track
from tests.data.series.support import codes, counting, write

START = datetime.datetime(2024, 1, 1)
MONTHS = [datetime.date(1958 + at // 12, 1 + at % 12, 15) for at in range(2, 804)]
NOISE = np.random.default_rng(0).normal(size=1000).round(4)


def every(count, start=START, **step):
    return [start + at * datetime.timedelta(**step) for at in range(count)]


@pytest.mark.parametrize(
    ("separator", "other"), [(";", "735"), (";", "12.500"), (",", "735"), ("\t", "-735")]
)
def test_a_dot_that_may_mark_thousands_is_refused_until_decimal_is_set(tmp_path, separator, other):
    path = write(tmp_path, f"a{separator}y", [[f"1{separator}1.252"], [f"2{separator}{other}"]])
    with pytest.raises(InputError, match=r"row 2, column 'y': '1.252' could mean 1.252 or 1252.*decimal"):
        read_table(path).numbers("y")
    assert [read_table(path, decimal=mark).numbers("y")[0] for mark in ",."] == [1252, 1.252]


@pytest.mark.parametrize("text", ["a,y\n1,1.252\n2,7", "a;y\n1;1.252\n2;0.735", "a;y\n0.5;1.252\n2;735"])
def test_ordinary_decimals_load(tmp_path, text):
    assert read_table(write(tmp_path, text, [])).numbers("y")[0] == 1.252


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("spelling", ["%b-%y", "%d-%b-%y", "%m/%d/%y"])
def test_two_digit_years_keep_the_files_order(tmp_path, spelling, step):
    path = write(tmp_path, "when,y", [(month.strftime(spelling), 1) for month in MONTHS[::step]])
    days = read_time(read_table(path), ("when",), None).times.astype("datetime64[s]").astype("datetime64[D]")
    assert days.tolist() == [month.replace(day=15 if "%d" in spelling else 1) for month in MONTHS[::step]]


@pytest.mark.parametrize("step", [1, -1])
def test_two_digit_years_reach_back_before_1950_only_in_order(tmp_path, step):
    rows = [(f"Jan-{year % 100:02}", year) for year in range(1930, 2025)][::step]
    times = read_time(read_table(write(tmp_path, "when,y", rows)), ("when",), None).times
    assert [moment.year for moment in times.astype("datetime64[s]").tolist()] == [year for _, year in rows]
    with pytest.raises(InputError, match="four digits"):
        track(write(tmp_path, "when,y", rows[1::-1] + rows[2:]), "y")


@pytest.mark.parametrize("form", ["one column", "two columns", "json", "workbook"])
def test_empty_rows_are_missing_values_where_there_is_no_time(tmp_path, form):
    values, path = [None if 20 <= at < 23 else at for at in range(100)], tmp_path / "data"
    if form == "json":
        path.write_text(json.dumps({"y": values}))
    elif form == "workbook":
        book = openpyxl.Workbook()
        for value in ["y", *values]:
            book.active.append([value])
        book.save(path)
    else:
        line, empty = ("{0}\n", '""\n') if form == "one column" else ("{0},{0}0\n", ",\n")
        path.write_text("".join(empty if at is None else line.format(at) for at in ["y", *values, None]))
    task = track(path, "y", window=2)
    np.testing.assert_array_equal(task.source[:, 0], np.array(values, float))
    assert (task.data["rows"], task.data["missing"]) == (100, {"y": 3})
    assert task.data["examples"]["train"] == 18 + 45


def test_blank_lines_and_empty_rows_between_groups_break_nothing(tmp_path):
    rows = [("ab"[at // 50], at) for at in range(100)]
    path = write(tmp_path, "g,y", [*rows[:9], [], ["  "], *rows[9:50], ["", ""], *rows[50:]])
    assert track(path, "y", group="g").source[:, 0].tolist() == list(range(100))


def test_a_test_file_that_copies_training_rows_is_refused_or_draws_a_warning(tmp_path):
    def load(rows):
        own = write(tmp_path, "y", NOISE[:800, None])
        return track(own, "y", test_path=write(tmp_path, "y", NOISE[rows, None], "test.csv"))

    for rows in (slice(300, 500), slice(500, 900)):
        with pytest.raises(InputError, match="repeats the training record"):
            load(rows)
    (warning,) = load(slice(780, None)).notices
    assert (warning.code, warning.message[:27]) == ("test_overlaps", "13 of the 213 runs of 8 row")
    assert codes(load(slice(800, None))) == []


def test_few_levels_are_not_mistaken_for_a_copy():
    bits = np.random.default_rng(0).integers(2, size=6000).astype(float)
    assert copied_runs(bits[:5000], bits[5000:])[0] == 0
    assert copied_runs(bits[:5000], bits[1000:2000]) == (969, 969, 32)


def test_a_test_file_from_before_the_training_rows_draws_a_warning(tmp_path):
    rows = list(zip(every(300, days=1), NOISE, strict=False))
    own, test = write(tmp_path, "date,y", rows[60:]), write(tmp_path, "date,y", rows[:60], "test.csv")
    assert codes(track(own, "y", test_path=test)) == ["test_overlaps"]


@pytest.mark.parametrize("step", [1, -1])
def test_times_of_day_order_the_rows_of_one_day(tmp_path, step):
    rows = [(moment.time(), at) for at, moment in enumerate(every(100, minutes=7))]
    task = track(write(tmp_path, "Time,y", rows[::step]), "y", time="Time")
    assert (task.source[:, 0].tolist(), task.data["gaps"]) == (list(range(100)), 0)


@pytest.mark.parametrize("step", [1, -1])
def test_times_of_day_pass_midnight_in_each_group(tmp_path, step):
    moments = every(100, START.replace(hour=19), minutes=37)
    rows = [(moment.time(), group, at) for at, moment in enumerate(moments) for group in "ab"]
    task = track(write(tmp_path, "Time,g,y", rows[::step]), "y", group="g")
    assert (task.source[:, 0].tolist(), task.data["gaps"]) == (2 * list(range(100)), 0)


def test_times_of_day_out_of_order_are_not_sorted(tmp_path):
    times = [moment.time() for moment in every(50, minutes=2) + every(50, START.replace(minute=1), minutes=2)]
    with pytest.raises(InputError, match=r"row 52, column 'time': the time goes back.*\[Date,Time\]"):
        counting(tmp_path, times, time="time")


def test_weekends_are_those_of_the_local_date(tmp_path):
    days = [day for day in every(200, days=1) if day.weekday() < 5]
    times = [f"{day}+0{int(day.month > 3)}:00" for day in days]
    assert counting(tmp_path, times).data["gaps"] == 0
    assert counting(tmp_path, times[:100] + times[101:]).data["gaps"] == 1


def test_each_group_has_its_own_step_and_weekend(tmp_path):
    hours, days = every(100, START.replace(month=2), hours=1), every(150, days=1)
    times = {"a": hours[:40] + hours[45:], "b": days, "c": [day for day in days if day.weekday() < 5]}
    rows = [(time, group, at) for group in times for at, time in enumerate(times[group])]
    assert track(write(tmp_path, "date,g,y", rows), "y", group="g").data["gaps"] == 1


def test_halves_and_quarters_are_decimal_hours(tmp_path):
    rows = [(moment.date(), moment.hour + moment.minute / 60) for moment in every(200, minutes=15)]
    times = read_time(read_table(write(tmp_path, "Date,Time", rows)), ("Date", "Time"), None).times
    assert (times - times[0]).tolist() == [900 * at for at in range(200)]


def test_a_dot_that_may_mark_minutes_or_decimal_hours_is_refused(tmp_path):
    rows = [(moment.date(), f"{moment:%H.%M}") for moment in every(200, minutes=15)]
    with pytest.raises(InputError, match=r"row 3, column 'Time'.*18:15"):
        read_time(read_table(write(tmp_path, "Date,Time", rows)), ("Date", "Time"), None)
