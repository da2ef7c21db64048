"""What nobody asked for does not stand in the way, and a file past the limit is not parsed."""

import json
import uuid

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from bench.core.errors import InputError
from bench.data.tables import assembly, delimited, json_table
from bench.data.tables.reading import read_table


def test_parquet_with_uuids_and_tensors(tmp_path):
    pytest.importorskip("pyarrow", minversion="18", reason="earlier versions cannot write a UUID")
    columns = {
        "id": pyarrow.array([uuid.UUID(int=2**127 + at).bytes for at in range(3)], pyarrow.uuid()),
        "image": pyarrow.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((3, 2, 2))),
        "y": [0.5, 1.5, 2.5],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "table")
    table = read_table(tmp_path / "table", ["y"])
    assert table.numbers("y").tolist() == columns["y"]
    assert "'id'" in table.account and "'image'" in table.account


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    book = openpyxl.Workbook()
    for sheet, value in ((book.active, 1), (book.create_sheet("cache"), 2)):
        sheet.append(["y"])
        sheet.append([value])
    book["cache"].sheet_state = state
    book.save(path := tmp_path / "book.xlsx")
    assert [read_table(path, ["y"], sheet=sheet).numbers("y")[0] for sheet in (None, "cache")] == [1, 2]


@pytest.mark.parametrize(
    ("head", "line"),
    [("t,y\n", "1,2\n"), ("Title\n\nt;y\r\n", "1;2\r\n\r\n"), ("", json.dumps({"y": 2}) + "\n")],
)
def test_rows_are_counted_before_they_are_parsed(tmp_path, monkeypatch, head, line):
    monkeypatch.setattr(assembly, "MAX_ROWS", 500)
    (path := tmp_path / "table").write_bytes((head + line * 500).encode())
    assert len(read_table(path, ["y"])) == 500
    path.write_bytes((head + line * 501).encode())
    monkeypatch.delattr(delimited, "assemble")
    monkeypatch.delattr(json_table, "json_values")
    with pytest.raises(InputError, match="501 rows, above the limit of 500"):
        read_table(path, ["y"])
