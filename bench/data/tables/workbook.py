"""Tables in Excel and OpenDocument workbooks."""

import datetime
import functools
import io
import itertools
import posixpath
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from bench.core.errors import InputError, unknown
from bench.core.text import plain
from bench.data.tables.assembly import assemble, listed, require_size
from bench.data.tables.header import RawRow, find_header, first_rows
from bench.data.tables.numbers import UNCALCULATED
from bench.data.tables.table import DataTable, folded

Grid = list[list[Any]]  # a sheet's values from A1 on


def read_workbook(
    content: bytes, source: str, expected: Sequence[str], given: bool | int | None, sheet: str | None
) -> DataTable:
    """Reads the named sheet; else the only filled one, or the only one with the `expected` columns.

    A hidden sheet is used only if no visible one fits.
    """
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [name for name in book.sheet_names if sheet is None or folded(name) == folded(sheet)]
        if sheet is not None and not names:
            raise unknown("sheet", sheet, map(plain, book.sheet_names))
        sheets = {name: _sheet(book, name) for name in names}
        grids = {name: _grid(own, source) for name, own in sheets.items()}
        heads = {name: first_rows(_rows(grid)) for name, grid in grids.items()}
        filled, wanted = [name for name in names if heads[name]], set(map(folded, expected))
        if not filled:
            raise InputError(f"{source} has no filled cells.")
        names = [
            name for name in filled if any(wanted <= set(map(folded, row.cells)) for row in heads[name])
        ] or filled
        hidden = {each.name for each in book.sheets_metadata if each.visible != SheetVisibleEnum.Visible}
        passed_over = [name for name in names if name in hidden] if set(names) - hidden else []
        name, *others = (name for name in names if name not in passed_over)
        if others:
            raise InputError(f"{source} has tables on sheets {listed([name, *others])}. Set `sheet` to one.")
        formulas = list(_formulas_without_values(content, name))
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise InputError(f"{source} is not a workbook that can be opened: {plain(error)}.") from None

    source, grid = f"{source}, sheet {name!r}", grids[name]
    header = find_header(heads[name], source, expected, given)
    for row, column in formulas:
        if row < len(grid) and column < len(grid[0]):
            grid[row][column] = UNCALCULATED
    _fill_merged(grid, sheets[name], header.body_starts)
    table = assemble(
        source, header, itertools.islice(_rows(grid), header.body_starts - 1, None), len(grid[0])
    )
    left_out = [f"Left out what is hidden in the workbook: {listed(passed_over)}."] if passed_over else []
    table = replace(table, left_out=(*left_out, *table.left_out))
    return _with_types(table, grid, header.names)


def _with_types(table: DataTable, grid: Grid, names: Sequence[str]) -> DataTable:
    """Marks the columns that hold text alone, and names the cells that hold errors."""
    rows, text, notes = table.rows.tolist(), set(), []
    columns = itertools.zip_longest(names, zip(*(grid[row - 1] for row in rows), strict=True), fillvalue="")
    used = (cells for name, cells in columns if name or any(map(_text, cells)))
    for name, cells in zip(table.names, used, strict=False):
        if errors := [row for row, cell in zip(rows, cells, strict=True) if _is_error(cell)]:
            notes.append(
                f"Column {name!r} has an error or a formula without a value in row {listed(errors, 8)}."
            )
        elif all(isinstance(cell, str) for cell in cells):
            text.add(name)
    return replace(table, typed_text=frozenset(text), left_out=(*table.left_out, *notes))


def _is_error(cell: object) -> bool:
    return isinstance(cell, CellError) or cell == UNCALCULATED


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _grid(sheet: CalamineSheet, source: str) -> Grid:
    last_row, last_column = sheet.end or (0, 0)
    require_size(last_row + 1, last_column + 1, source)
    return sheet.to_python(skip_empty_area=False, preserve_errors=True)


def _rows(grid: Grid) -> Iterator[RawRow]:
    return (RawRow(at, list(map(_text, values))) for at, values in enumerate(grid, start=1))


def _fill_merged(grid: Grid, sheet: CalamineSheet, body_starts: int) -> None:
    """Writes a merged range's value into each of its cells, unless it is a remark in a row of its own."""
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            rows = grid[top : bottom + 1] if top + 1 >= body_starts and left < len(grid[0]) else []
            if sum(cell != "" for row in rows for cell in row) > 1:
                for row in rows:
                    row[left : right + 1] = [grid[top][left]] * len(row[left : right + 1])


def _formulas_without_values(content: bytes, name: str) -> Iterator[tuple[int, int]]:
    """The formulas that a script wrote, which calamine gives as empty cells, by row and column from 0."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        attributes = next(each.attrib for each in sheets if each.get("name") == name)
        link = next(value for key, value in attributes.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        for _, row in ElementTree.iterparse(archive.open(posixpath.join("xl", target).lstrip("/"))):
            if not row.tag.endswith("}row"):
                continue
            for cell in row.iterfind("{*}c[@r]/{*}f/.."):
                if not cell.findtext("{*}v") and cell.get("t") != "str":
                    letters = cell.attrib["r"].rstrip("0123456789")
                    column = functools.reduce(lambda total, sign: 26 * total + ord(sign) - 64, letters, 0)
                    number = int(cell.attrib["r"][len(letters) :])
                    yield number - 1, column - 1
            row.clear()


def _text(value: object) -> str:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # a workbook has no integers, so seed 3 is stored as 3.0
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value).strip()
