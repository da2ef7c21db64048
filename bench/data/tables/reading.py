"""Opens a table in any of the formats, told apart by content, since extensions often mislead."""

import datetime
import io
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.core.errors import InputError, unknown
from bench.core.text import plain
from bench.data.files import decode_naming, read_bytes
from bench.data.tables import columnar
from bench.data.tables.assembly import HEAD_ROWS, RawRow, assemble, find_header, listed, require_size
from bench.data.tables.delimited import read_delimited
from bench.data.tables.json_table import looks_like_json, read_json
from bench.data.tables.table import DataTable, folded

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive; Office's older container


def read_table(
    path: str | os.PathLike[str],
    expected: Sequence[str] = (),
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> DataTable:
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
    if content.startswith(_WORKBOOK_SIGNATURES) and not is_numpy:
        table = _read_workbook(content, source, expected, sheet)
    elif sheet is not None:
        raise InputError(f"{source} is not a workbook, so it has no sheet {sheet!r}.")
    elif is_numpy:
        table = columnar.read_numpy(content, source)
    elif columnar.is_parquet(content):
        table = columnar.read_parquet(content, source)
    else:
        text, detected = decode_naming(content, source, encoding)
        is_json = looks_like_json(text) or path.suffix.lower() in (".json", ".jsonl")
        table = (read_json if is_json else read_delimited)(text, source, expected)
        table = replace(table, encoding=detected)
    return replace(table, decimal=decimal or table.decimal)


def _read_workbook(content: bytes, source: str, expected: Sequence[str], sheet: str | None) -> DataTable:
    """The sheet named; else the only one that is filled, or the only one with the `expected` columns.

    A hidden sheet is never what the user means while a visible one will do.
    """
    sheets, hidden = _sheets(content, source, sheet)
    headers = {name: find_header(rows[:HEAD_ROWS], expected) for name, rows in sheets.items()}
    wanted = set(map(folded, expected))
    names = [name for name in sheets if wanted <= set(map(folded, headers[name].names))] or list(sheets)
    if not names:
        raise InputError(f"{source} has no filled cells.")
    passed_over = [name for name in names if name in hidden] if set(names) - hidden else []
    names = [name for name in names if name not in passed_over]
    if len(names) > 1:
        raise InputError(f"{source} has tables on sheets {', '.join(map(repr, names))}. Set `sheet` to one.")
    rows, header = sheets[names[0]], headers[names[0]]
    body = (row for row in rows if row.number >= header.body_starts)
    table = assemble(f"{source}, sheet {names[0]!r}", header, body, len(rows[0].cells))
    empty_rows = set(range(header.body_starts, rows[-1].number)) - {row.number for row in rows}
    left_out = [f"Left out what is hidden in the workbook: {listed(passed_over)}."] if passed_over else []
    return replace(table, empty_rows=tuple(sorted(empty_rows)), left_out=(*left_out, *table.left_out))


def _sheets(content: bytes, source: str, only: str | None) -> tuple[dict[str, list[RawRow]], set[str]]:
    """The filled sheets' rows by name, and the names of the hidden sheets."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets = {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        hidden = {each.name for each in book.sheets_metadata if each.visible != SheetVisibleEnum.Visible}
        names = [name for name in book.sheet_names if only is None or folded(name) == folded(only)]
        if only is not None and not names:
            raise unknown("sheet", only, map(plain, book.sheet_names))
        for name in names:
            sheet = book.get_sheet_by_name(name)
            require_size(sheet.height, sheet.width, source)
            first_row = 1 + (sheet.start or (0, 0))[0]
            rows = (
                RawRow(at, list(map(_text, values))) for at, values in enumerate(sheet.to_python(), first_row)
            )
            sheets[name] = [row for row in rows if any(row.cells)]
    except CalamineError as error:
        raise InputError(f"{source} is not a workbook that can be opened: {plain(error)}.") from None
    return {name: rows for name, rows in sheets.items() if rows}, hidden


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # a workbook has no integers, so seed 3 is stored as 3.0
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value).strip()
