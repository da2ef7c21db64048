"""One table gives one track, however it was saved."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from bench.tracks.series import track

DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(at) for at in range(61) if at != 20]
LOADS = [None if at == 7 else round(10 + np.sin(at).item(), 3) for at in range(60)]
ROWS = list(zip(DAYS, LOADS, strict=True))


def text(header="date,Größe", line="{},{}", encoding="utf-8", rows=ROWS, mark="."):
    lines = [line.format(day, str(load).replace(".", mark).replace("None", "NA")) for day, load in rows]
    return lambda path: path.write_bytes("\r\n".join([header, *lines]).encode(encoding))


def workbook(path):
    book = openpyxl.Workbook()
    for row in [("Daily load",), (), ("date", "Größe"), *ROWS]:
        book.active.append(row)
    book.save(path)


def parquet(path):
    pyarrow.parquet.write_table(pyarrow.table({"date": DAYS, "Größe": LOADS}), path)


def npz(path):
    with path.open("wb") as file:
        np.savez_compressed(file, date=np.array(DAYS, "datetime64[ns]"), Größe=np.array(LOADS, float))


@pytest.mark.parametrize(
    "save",
    [
        text(),
        text(encoding="utf-8-sig"),
        text("date\tGröße", "{}\t{}", "utf-16"),
        text("Bericht\n\nDATE;größe;;", "{:%d.%m.%Y};{};;", "latin-1", mark=","),
        text("# exported\ndate   Größe", "{}   {}", rows=ROWS[::-1]),
        workbook,
        parquet,
        npz,
    ],
)
def test_every_form_gives_the_same_values_and_gap(tmp_path, save):
    save(tmp_path / "saved")
    task = track(tmp_path / "saved", "Größe", window=3)
    np.testing.assert_array_equal(task.source[:, 0], np.array(LOADS, np.float32))
    # Stretches of 7, 12 and 22 rows train, and 9 each are held out.
    assert task.data["examples"] == {"train": 4 + 9 + 19, "validation": 6, "test": 6}


def test_a_frames_index_may_be_the_time_but_is_no_target(tmp_path):
    frame = pd.DataFrame({"a": LOADS, "b": np.cos(range(60))})
    frame.set_index(pd.DatetimeIndex(DAYS)).to_parquet(tmp_path / "dated")
    frame.set_index(np.arange(60) ** 2).to_parquet(tmp_path / "filtered")
    assert track(tmp_path / "dated", "all", window=3).data["gaps"] == 1
    assert track(tmp_path / "filtered", "all", window=3).data["columns"] == ["a", "b"]


def test_a_given_encoding_gives_the_data_of_the_same_file_in_utf_8(tmp_path):
    path = tmp_path / "data.csv"
    text("date,気温")(path)
    expected = track(path, "気温").data
    text("date,気温", encoding="shift_jis")(path)
    assert track(path, "気温", encoding="shift_jis").data == expected
