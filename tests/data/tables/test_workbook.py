"""A workbook is read as it is shown."""

import datetime

import openpyxl
import pytest

from bench.core.errors import InputError
from bench.data.tables.reading import read_table


@pytest.fixture
def saved(tmp_path):
    def save(rows, merged=()):
        book = openpyxl.Workbook()
        book.active.append(["notes"])
        sheet = book.create_sheet("Scores")
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_the_sheet_with_the_columns_is_read(saved):
    path = saved([[], [None, "Title"], [None, "seed", "y"], [None, 0, 0.5], [None, 1, -2]])
    for table in (read_table(path, ["y"]), read_table(path, sheet="scores")):
        assert (table.cells.tolist(), table.rows.tolist()) == ([["0", "0.5"], ["1", "-2"]], [4, 5])
    with pytest.raises(InputError, match="Set `sheet`"):
        read_table(path)


def test_a_merged_value_is_in_each_of_its_cells(saved):
    rows = [["Title"], ["model", "y"], ["gru", 1], [None, 2], [None, 3], ["mine", 4], [None, 5]]
    table = read_table(saved(rows, ["A1:B1", "A3:A5", "A6:A7"]), ["y"])
    assert table.texts("model").tolist() == ["gru"] * 3 + ["mine"] * 2


@pytest.mark.parametrize(
    ("cell", "message"), [("#DIV/0!", "'#DIV/0!'"), ("=A3/2", "formula without a value")]
)
def test_an_error_or_a_formula_without_a_value_is_named(saved, cell, message):
    table = read_table(saved([["x", "y"], [1, 0.5], [2, cell], [3, 1.5]]), ["x"])
    assert table.numbers("x").tolist() == [1, 2, 3]
    assert "'y'" in table.account and "row 3" in table.account
    with pytest.raises(InputError, match=f"row 3, column 'y'.*{message}"):
        table.numbers("y")


def test_durations_are_seconds(saved):
    durations = [datetime.timedelta(minutes=1.5), datetime.timedelta(hours=30)]
    table = read_table(saved([["took"], *([each] for each in durations)]), ["took"])
    assert table.numbers("took").tolist() == [90, 108_000]
