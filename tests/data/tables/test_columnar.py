"""Parquet and NumPy files."""

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from bench.core.errors import InputError
from bench.data.tables import assembly
from bench.data.tables.reading import read_table

VALUES = [1.234, 1 / 3, -2.5e-300, float("nan")]


def test_parquet_keeps_every_digit_and_names_what_it_leaves_out(tmp_path):
    columns = {
        "y": [*VALUES[:3], None],
        "on": [True, False, None, True],
        "site": pyarrow.array(["a", "0,5", "a", None]).dictionary_encode(),
        "took": pyarrow.array([1500, None, 60_000, 0], pyarrow.duration("ms")),
        "lists": [[1], [2], [], [3]],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    np.testing.assert_array_equal(table.numbers("y"), VALUES)
    np.testing.assert_array_equal(table.numbers("on"), [1, 0, np.nan, 1])
    np.testing.assert_array_equal(table.numbers("took"), [1.5, np.nan, 60, 0])
    assert table.texts("site").tolist() == ["a", "0,5", "a", ""]
    assert "'lists'" in table.left_out[0]


def test_npz_gives_a_column_for_each_vector_and_each_column_of_a_matrix(tmp_path):
    np.savez(
        tmp_path / "a.npz", y=np.array(VALUES, ">f8"), u=np.arange(8).reshape(4, 2), short=[[5], [6]], rate=4
    )
    table = read_table(tmp_path / "a.npz")
    assert table.names == ("y", "u_1", "u_2", "short")
    np.testing.assert_array_equal(table.numbers("y"), VALUES)
    np.testing.assert_array_equal(table.numbers("u_2"), [1, 3, 5, 7])
    np.testing.assert_array_equal(table.numbers("short"), [5, 6, np.nan, np.nan])
    assert "'rate'" in table.left_out[0]


def test_pickled_objects_are_never_loaded(tmp_path):
    class Trace:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "a.npz", y=np.array([Trace(), Trace()]))
    with pytest.raises(InputError, match="could run code"):
        read_table(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


@pytest.fixture(params=["a.npz", "a.parquet"])
def saved(request, tmp_path):
    np.savez(tmp_path / "a.npz", y=np.arange(100.0))
    pyarrow.parquet.write_table(pyarrow.table({"y": np.arange(100.0)}), tmp_path / "a.parquet")
    return tmp_path / request.param


def test_a_file_that_was_cut_short_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:-40])
    with pytest.raises(InputError, match="file that can be read"):
        read_table(saved)


def test_too_many_cells_are_refused(saved, monkeypatch):
    monkeypatch.setattr(assembly, "MAX_CELLS", 99)
    with pytest.raises(InputError, match="limit of 99 cells"):
        read_table(saved)
