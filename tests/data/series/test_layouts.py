"""Files in which time does not simply run down one known column."""

import numpy as np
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


@pytest.mark.parametrize("zones", [("", ""), (" CEST", " CET")])
def test_an_hour_that_repeats_is_refused_without_offsets(tmp_path, zones):
    times = [time + zones[at >= 3] for at, time in enumerate(HOURS)]
    path = write(tmp_path, "read_at,y", zip(times, Y, strict=True))
    with pytest.raises(InputError, match=r"row 5.*offsets"):
        track(path, "y")
    assert read(track(path, "y", time=None)) == Y


@pytest.mark.parametrize("spelling", ["16400{:02}000", "{}. Dezember 2020", "run-{}"])
def test_a_column_that_only_falls_is_asked_about(tmp_path, spelling):
    path = write(tmp_path, "wann,y", [(spelling.format(24 - at), y) for at, y in enumerate(Y)])
    with pytest.raises(InputError, match=r"only falls.*track.time=wann.*track.time=null"):
        track(path, "y")
    assert read(track(path, "y", time=None)) == Y


def test_a_falling_column_may_be_the_time_an_input_or_the_target(tmp_path):
    path = write(tmp_path, "charge,y", [(100 - at, y) for at, y in enumerate(Y)])
    assert read(track(path, "y", time="charge")) == Y[::-1]
    assert "falling_column" in codes(track(path, "y", inputs="charge"))
    assert "falling_column" not in codes(track(path, "charge"))


def test_the_lower_rows_of_a_header_are_refused_until_they_are_named(tmp_path):
    rows = [(np.datetime64("2022-03-01") + at, y, 1) for at, y in enumerate(Y)]
    path = write(tmp_path, "Price,Close,Volume\nTicker,X,X\nDate,,", rows)
    with pytest.raises(InputError, match=r"row 2.*summary_rows"):
        track(path, "Close")
    assert read(track(path, "Close", summary_rows=[2, 3])) == Y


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
