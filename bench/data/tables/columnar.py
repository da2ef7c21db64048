"""Tables in Parquet and NumPy files. Nothing in them is ever unpickled."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.text import plain
from bench.data.files import MAX_BYTES
from bench.data.tables.assembly import require_size
from bench.data.tables.numbers import Texts
from bench.data.tables.table import DataTable


def is_parquet(content: bytes) -> bool:
    """Whether a file is Parquet. The fifth byte rules out a text whose first column is named PAR1."""
    return content.startswith(b"PAR1\x15")


def is_numpy(content: bytes) -> bool:
    """Whether a file is NPY or NPZ. A workbook is a zip archive too, but its first member is not *.npy."""
    name = content[30 : 30 + int.from_bytes(content[26:28], "little")]
    return content.startswith(b"\x93NUMPY") or (content.startswith(b"PK\x03\x04") and name.endswith(b".npy"))


def read_parquet(content: bytes, source: str) -> DataTable:
    import pyarrow
    import pyarrow.parquet

    columns, left_out = [], []
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        require_size(file.metadata.num_rows, file.metadata.num_columns, source)
        table = file.read()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if (texts := _arrow_texts(column)) is None:
                left_out.append(f"Left out the column {name!r}: its cells are not numbers, dates or text.")
            else:
                columns.append((name, texts))
        pandas = table.schema.pandas_metadata or {}
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{source} is not a Parquet file that can be read: {plain(error)}") from None
    text = {field.name for field in table.schema if "string" in str(field.type)}
    text |= {each["field_name"] for each in pandas.get("columns", ()) if each["pandas_type"] == "categorical"}
    index = tuple(name for name in table.column_names if name in pandas.get("index_columns", ()))
    return replace(_table(source, columns, left_out, text), index=index)


def _arrow_texts(column: Any) -> Texts | None:
    """A column as text. None for bytes, and for types that Arrow cannot print: lists, tensors, UUIDs."""
    import pyarrow

    stored = getattr(column.type, "storage_type", column.type)
    if "binary" in str(stored):
        return None
    try:
        if pyarrow.types.is_duration(stored):
            column = pyarrow.array(column.to_numpy() / np.timedelta64(1, "s"), from_pandas=True)
        values = column.cast(pyarrow.int8()) if pyarrow.types.is_boolean(stored) else column
        texts = None if pyarrow.types.is_nested(stored) else values.cast(pyarrow.large_string())
    except (pyarrow.ArrowNotImplementedError, pyarrow.ArrowInvalid):
        return None
    return None if texts is None else np.asarray(texts.fill_null("")).astype(StringDType())


def read_numpy(content: bytes, source: str) -> DataTable:
    """Reads NPY or NPZ. A vector is a column, and the columns of a matrix `a` are a_1, a_2 and so on."""
    columns: list[tuple[str, Texts]] = []
    left_out, longest, text = [], 0, set()
    try:
        for name, array in _arrays(content, source):
            for label, part in [(field, array[field]) for field in array.dtype.names or ()] or [
                (name, array)
            ]:
                if part.ndim not in (1, 2) or part.size <= 1 or part.dtype.kind in "cV":
                    left_out.append(
                        f"Left out the array {label!r}: it is no vector or matrix of real values."
                    )
                    continue
                matrix = part.reshape(-1, 1) if part.size in part.shape else part
                require_size(longest := max(longest, len(matrix)), len(columns) + matrix.shape[1], source)
                matrix = _texts(matrix)
                suffixes = [f"_{at + 1}" for at in range(matrix.shape[1])] if matrix.shape[1] > 1 else [""]
                columns += [(label + suffix, matrix[:, at]) for at, suffix in enumerate(suffixes)]
                text |= {label + suffix for suffix in suffixes if part.dtype.kind in "SU"}
    except InputError:
        raise
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{source} holds Python objects, and loading those could run code. "
                "Save arrays of numbers or text."
            ) from None
        raise InputError(f"{source} is not a NumPy file that can be read: {plain(error)}") from None
    return _table(source, columns, left_out, text)


def _arrays(content: bytes, source: str) -> Iterator[tuple[str, NDArray[Any]]]:
    loaded = np.load(io.BytesIO(content), allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        yield "column", loaded
        return
    if sum(member.file_size for member in loaded.zip.infolist()) > MAX_BYTES:
        raise InputError(f"{source} unpacks to more than the limit of {MAX_BYTES / 2**30:g} GiB.")
    yield from ((name, array) for name, array in loaded.items() if isinstance(array, np.ndarray))


def _texts(array: NDArray[Any]) -> Texts:
    if array.dtype.kind == "M":
        array = np.where(np.isnat(array), "", np.datetime_as_string(array))
    elif array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    elif array.dtype.kind == "b":
        array = array.astype(np.int8)
    return array.astype(array.dtype.newbyteorder("="), copy=False).astype(StringDType())


def _table(source: str, columns: list[tuple[str, Texts]], left_out: list[str], text: set[str]) -> DataTable:
    """The table of these columns. A shorter one, such as a test record, is padded with empty cells."""
    rows = max((len(texts) for _, texts in columns), default=0)
    if not rows:
        raise InputError(f"{source} has no rows of data.")
    cells = np.empty((rows, len(columns)), dtype=StringDType())
    for at, (_, texts) in enumerate(columns):
        cells[: len(texts), at] = np.strings.strip(texts)
    names = tuple(name for name, _ in columns)
    numbers = np.arange(1, rows + 1)
    return DataTable(source, names, cells, numbers, tuple(left_out), decimal=".", typed_text=frozenset(text))
