"""Opens a table in any of the formats, told apart by content, since extensions often mislead."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.core.errors import InputError
from bench.core.text import plain
from bench.data.files import decode, read_bytes
from bench.data.tables import columnar, workbook
from bench.data.tables.delimited import read_delimited
from bench.data.tables.json_table import looks_like_json, read_json
from bench.data.tables.table import Table


def read_table(
    path: str | os.PathLike[str],
    expected: Sequence[str] = (),
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Reads CSV, TSV, whitespace-separated text, a workbook, JSON, Parquet or NPZ.

    Args:
        expected: names of columns that the caller will ask for. They settle which row is the header,
            which sheet is meant, and whether an object's keys are rows or columns.
        sheet: the sheet of a workbook that has several tables.
        decimal: "." or ",", for a file in which 1,234 or 1.234 could be read both ways.
        encoding: of a text file, by any name that Python knows. By default it is detected.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    path, source = Path(path), plain(path)
    content = read_bytes(path)
    is_numpy = columnar.is_numpy(content)
    if content.startswith(workbook.SIGNATURES) and not is_numpy:
        table = workbook.read_workbook(content, source, expected, sheet)
    elif sheet is not None:
        raise InputError(f"{source} is not a workbook, so it has no sheet {sheet!r}.")
    elif is_numpy:
        table = columnar.read_numpy(content, source)
    elif columnar.is_parquet(content):
        table = columnar.read_parquet(content, source)
    else:
        text = decode(content, source, encoding)
        is_json = looks_like_json(text) or path.suffix.lower() in (".json", ".jsonl")
        table = (read_json if is_json else read_delimited)(text, source, expected)
    return replace(table, decimal=decimal or table.decimal)
