"""Opens a table in any of the formats, told apart by content, since extensions often mislead."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.core.errors import InputError
from bench.core.text import plain
from bench.data.files import decode_naming, read_bytes
from bench.data.tables import columnar
from bench.data.tables.delimited import read_delimited
from bench.data.tables.json_table import looks_like_json, read_json
from bench.data.tables.table import DataTable
from bench.data.tables.workbook import read_workbook

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive; Office's older container
_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


def read_table(
    path: str | os.PathLike[str],
    expected: Sequence[str] = (),
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | int | None = None,
    separator: str | None = None,
) -> DataTable:
    """Reads CSV, TSV, whitespace-separated text, a workbook, JSON, Parquet or NPZ.

    Args:
        expected: Names of columns that the caller will ask for. They settle which sheet is meant, and
            whether an object's keys are rows or columns.
        sheet: The sheet of a workbook that has several tables.
        decimal: "." or ",", for a file in which 1,234 or 1.234 could be read both ways.
        encoding: The encoding of a text file, by any name that Python knows. By default it is detected.
        header: The header's row, counted from 1, or whether there is a header. By default it is detected.
        separator: The character between fields, or its name, such as "tab". By default it is detected.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    if not (header is None or isinstance(header, bool) or (isinstance(header, int) and header > 0)):
        raise InputError(f"header must be true, false or a row, counted from 1, not {header!r:.60}.")
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(str(separator), str(separator))
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"separator must be one character, comma, tab or space, not {separator!r:.60}.")
    path, source = Path(path), plain(path)
    content = read_bytes(path)
    is_numpy = columnar.is_numpy(content)
    if content.startswith(_WORKBOOK_SIGNATURES) and not is_numpy:
        table = read_workbook(content, source, expected, header, sheet)
    elif sheet is not None:
        raise InputError(f"{source} is not a workbook, so it has no sheet {sheet!r}.")
    elif is_numpy:
        table = columnar.read_numpy(content, source)
    elif columnar.is_parquet(content):
        table = columnar.read_parquet(content, source)
    else:
        text, detected = decode_naming(content, source, encoding)
        if looks_like_json(text) or path.suffix.lower() in (".json", ".jsonl"):
            table = read_json(text, source, expected, header)
        else:
            table = read_delimited(text, source, expected, header, separator)
        table = replace(table, encoding=detected)
    return replace(table, decimal=decimal or table.decimal)
