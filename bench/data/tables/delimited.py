"""Tables in text: fields between commas, semicolons, tabs, bars or runs of spaces."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bench.core.errors import InputError
from bench.data.tables.assembly import (
    HEAD_ROWS,
    Header,
    RawRow,
    assemble,
    extent,
    find_header,
    note,
    require_size,
    usual_length,
)
from bench.data.tables.numbers import is_number
from bench.data.tables.table import DataTable

_SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", _SPACES)  # where two read equally well, the earlier is meant
_STATED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;\t]*$', re.IGNORECASE)
# "#3" and a spreadsheet's "#N/A" or "#DIV/0!" are cells.
_COMMENT = re.compile(r"\s*(#(?!\d|N/A|[A-Z/0]+[!?])|//)")
_DECORATION = re.compile(r"\s*(```.*|~~~.*|[-=+|:\s]*(---|===)[-=+|:\s]*)$")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # in a table that was captured from a terminal
_DECLARATIONS = re.compile(r"^@(relation|attribute|problemname)\s", re.IGNORECASE | re.MULTILINE)
_CHARACTERS_PER_BLOCK = 2**16
_OPENS_NO_ROW = frozenset("#/`~-=+|: \t")


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: Header
    width: int
    fits: bool  # the header has a name for each field of a usual row
    numbers: int  # how many cells of the head are numbers when split this way


def read_delimited(text: str, source: str, expected: Sequence[str]) -> DataTable:
    if _DECLARATIONS.search(text, 0, _CHARACTERS_PER_BLOCK):
        raise InputError(
            f"{source} is in a format that is not read: ARFF, TS or TSF. Save it as CSV, with each series "
            "or feature as a column."
        )
    text = _COLOUR.sub("", text) if "\x1b" in text else text
    separators: Sequence[str] = _SEPARATORS
    if stated := _STATED_SEPARATOR.match(next(_lines(text))):
        separators, text = (stated[1],), text[stated.end() :]
    layouts, errors = [], []
    for separator in separators:
        try:
            layouts.append(_layout(text, separator, source, expected))
        except InputError as error:
            errors.append((separator, error))
    best = max(layouts, key=lambda each: (each.numbers > 0, each.fits, each.numbers), default=None)
    if errors and (best is None or best.numbers == 0 or not best.fits):
        raise max(errors, key=lambda each: text.count(each[0], 0, 10_000))[1]
    assert best is not None
    require_size(_lines_from(text, best.header.body_starts), best.width, source)
    comments: list[int] = []
    body = _rows(text, best.separator, source, best.header.body_starts, comments)
    table = assemble(source, best.header, body, best.width)
    return replace(table, separator=best.separator, left_out=note("a comment", comments) + table.left_out)


def _lines(text: str) -> Iterator[str]:
    """A block at a time, so that a long file is never held twice, nor split before it is refused."""
    start = 0
    while (end := text.find("\n", start + _CHARACTERS_PER_BLOCK)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")


def _lines_from(text: str, first: int) -> int:
    """How many rows there are from line `first` on, counted without reading them."""
    body = text[sum(len(line) + 1 for line in itertools.islice(_lines(text), first - 1)) :].strip()
    return 1 + body.count("\n") - body.count("\n\n") - body.count("\n#")


def _layout(text: str, separator: str, source: str, expected: Sequence[str]) -> _Layout:
    comments: list[int] = []
    rows = (
        RawRow(at, [cell.strip() for cell in cells])
        for at, cells in _rows(text, separator, source, 1, comments)
    )
    head = list(itertools.islice((row for row in rows if any(row.cells)), HEAD_ROWS))
    if not head:
        raise InputError(f"{source} has no rows of data, only comments or separators.")
    length = usual_length(head)
    header = find_header(head, expected)
    body = [row.cells for row in head if row.number >= header.body_starts and len(row.cells) == length]
    if not header.names and (above := [at for at in comments if at < header.body_starts]):
        # numpy.savetxt and gnuplot write the names in a comment.
        comment = next(itertools.islice(_lines(text), above[-1] - 1, None)).lstrip().lstrip("#/")
        names = comment.split(None if separator == _SPACES else separator)
        if len(names) == length:
            header = replace(header, names=[name.strip(' "') for name in names])
    if separator in ("\t", _SPACES) and len(header.names) == length - 1 and _is_count(body):
        header = replace(header, names=["", *header.names])  # R and pandas print row numbers without a name
    width = extent(header.names) or length
    fits = width <= length and all(extent(cells) <= width for cells in body[: 1 + len(body) // 2])
    return _Layout(separator, header, width, fits, sum(is_number(cell) for cells in body for cell in cells))


def _is_count(body: list[list[str]]) -> bool:
    labels = [cells[0] for cells in body]
    return any(labels == [str(start + index) for index in range(len(body))] for start in (0, 1))


def _rows(text: str, separator: str, source: str, start: int, comments: list[int]) -> Iterator[RawRow]:
    """The rows from line `start` on. The numbers of the comment lines passed are added to `comments`."""
    next_row = start

    def without_comments() -> Iterator[str]:
        for number, line in enumerate(itertools.islice(_lines(text), start - 1, None), start):
            if number == next_row and line[:1] in _OPENS_NO_ROW:  # unless inside a quoted cell
                if _COMMENT.match(line):
                    comments.append(number)
                    line = ""
                elif _DECORATION.match(line[:2000]) or (line.isspace() and "\t" not in line):
                    line = ""
            yield (" ".join(line.split()) if separator == _SPACES else line) + "\n"

    reader = csv.reader(without_comments(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield RawRow(next_row, cells)
            next_row = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{source}, row {next_row}: {error}. Is a quotation mark missing or stray?"
        ) from None
