"""Tables in Excel and OpenDocument workbooks."""

import datetime
import io
from collections.abc import Sequence
from dataclasses import replace

from bench.core.errors import InputError, unknown
from bench.core.text import plain
from bench.data.tables.assembly import MAX_CELLS, assemble
from bench.data.tables.header import HEAD_ROWS, Row, find_header
from bench.data.tables.table import Table, folded

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive; Office's older container


def read_workbook(content: bytes, source: str, expected: Sequence[str], sheet: str | None) -> Table:
    """The sheet named; else the only one that is filled, or the only one with the `expected` columns."""
    sheets = _sheets(content, source, sheet)
    headers = {name: find_header(rows[:HEAD_ROWS], expected) for name, rows in sheets.items()}
    wanted = set(map(folded, expected))
    names = [name for name in sheets if wanted <= set(map(folded, headers[name].names))] or list(sheets)
    if not names:
        raise InputError(f"{source} has no filled cells.")
    if len(names) > 1:
        raise InputError(f"{source} has tables on sheets {', '.join(map(repr, names))}. Set `sheet` to one.")
    rows, header = sheets[names[0]], headers[names[0]]
    body = (row for row in rows if row.number >= header.body_starts)
    table = assemble(f"{source}, sheet {names[0]!r}", header, body, len(rows[0].cells))
    empty_rows = set(range(header.body_starts, rows[-1].number)) - {row.number for row in rows}
    return replace(table, empty_rows=tuple(sorted(empty_rows)))


def _sheets(content: bytes, source: str, only: str | None) -> dict[str, list[Row]]:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets = {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [name for name in book.sheet_names if only is None or folded(name) == folded(only)]
        if only is not None and not names:
            raise unknown("sheet", only, map(plain, book.sheet_names))
        for name in names:
            sheet = book.get_sheet_by_name(name)
            if sheet.height * sheet.width > MAX_CELLS:
                raise InputError(f"{source} has more than the limit of {MAX_CELLS:,} cells.")
            first_row = 1 + (sheet.start or (0, 0))[0]
            rows = (
                Row(at, list(map(_text, values))) for at, values in enumerate(sheet.to_python(), first_row)
            )
            sheets[name] = [row for row in rows if any(row.cells)]
    except CalamineError as error:
        raise InputError(f"{source} is not a workbook that can be opened: {plain(error)}.") from None
    return {name: rows for name, rows in sheets.items() if rows}


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # a workbook has no integers, so seed 3 is stored as 3.0
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value).strip()
