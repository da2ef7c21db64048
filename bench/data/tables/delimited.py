"""Tables in text: fields between commas, semicolons, tabs, bars or runs of spaces."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from bench.core.errors import InputError
from bench.data.tables.assembly import assemble, note, require_size
from bench.data.tables.header import HEAD_ROWS, Header, RawRow, extent, find_header, usual_length
from bench.data.tables.numbers import has_digit, is_number
from bench.data.tables.table import DataTable, folded

_SEPARATORS = [",", ";", "\t", "|", " "]
_SPACES, _ONE_COLUMN = " ", "\0"  # no text holds the latter
_COMMENT = re.compile(r"\s*(#+|//)(\s|$)")  # without the space, it may be a cell such as #ff0000
_DECORATION = re.compile(r"\s*(```.*|~~~.*|[-=+|:\s]*(---|===)[-=+|:\s]*)$")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # in a table that was captured from a terminal
_DECLARATIONS = re.compile(r"^@(relation|attribute|problemname)\s", re.IGNORECASE | re.MULTILINE)
_CHARACTERS_PER_BLOCK = 2**16
_OPENS_NO_ROW = frozenset("#/`~-=+|: \t")


def read_delimited(
    text: str, source: str, expected: Sequence[str], given: bool | int | None, separator: str | None
) -> DataTable:
    if _DECLARATIONS.search(text, 0, _CHARACTERS_PER_BLOCK):
        raise InputError(
            f"{source} is in a format that is not read: ARFF, TS or TSF. Save it as CSV, with each series "
            "or feature as a column."
        )
    text = _COLOUR.sub("", text) if "\x1b" in text else text
    separator = separator or _detected_separator(text, source)
    comments: dict[int, str] = {}
    rows = _rows(text, separator, source, 1, lambda line: bool(_COMMENT.match(line)), comments)
    stripped = (RawRow(at, [cell.strip() for cell in cells]) for at, cells in rows)
    if not (head := list(itertools.islice((row for row in stripped if any(row.cells)), HEAD_ROWS))):
        raise InputError(f"{source} has no rows of data, only comments or separators.")
    header, length = find_header(head, source, expected, given), usual_length(head)
    above = [at for at in comments if at < (header.row or header.body_starts)]
    if not header.names and given is not False and above:  # numpy.savetxt writes the names in a comment
        names = _cells(_COMMENT.sub(r"\2", comments[above[-1]], count=1), separator)
        header = replace(header, names=names, row=above.pop()) if len(names) == length else header
    body = [row for row in head if row.number >= header.body_starts]
    header = replace(header, names=_completed(header, body, text, separator, expected))
    width = extent(header.names) or length
    labels = [row.cells[0] for row in body if len(row.cells) == length and row.cells[0][:1] != "#"]
    is_numbered = bool(labels) and all(has_digit(label[:2]) for label in labels)

    def is_comment(line: str) -> bool:
        """A line with a field for each column is data, unless it is a numbered row that was commented out."""
        cells = _cells(line, separator)
        fits = len(cells) >= width >= extent(cells) >= min(width, 2)
        return not fits or (is_numbered and bool(_COMMENT.match(line)))

    require_size(_lines_from(text, header.body_starts), width, source)
    header, comments = replace(header, above=sorted([*header.above, *above])), {}
    table = assemble(
        source, header, _rows(text, separator, source, header.body_starts, is_comment, comments), width
    )
    left_out = note("a comment", list(comments)) + table.left_out
    return replace(table, separator=separator.strip(_ONE_COLUMN), left_out=left_out)


def _detected_separator(text: str, source: str) -> str:
    import clevercsv

    plain = itertools.dropwhile(_COMMENT.match, filter(str.strip, _lines(text)))
    lines = [line for line in itertools.islice(plain, HEAD_ROWS) if not _DECORATION.match(line[:2000])]
    # The detector's time grows with the square of a word's length.
    sample = re.sub(r'([^\s,;|"]{60})[^\s,;|"]+', r"\1", "\n".join(lines)[: 4 * _CHARACTERS_PER_BLOCK])
    dialect = clevercsv.Detector().detect(sample + "\n", _SEPARATORS)
    if dialect is None:
        raise InputError(f"{source}: it is unclear what separates the fields. Set `separator`, such as ';'.")
    found = dialect.delimiter or _ONE_COLUMN
    # One column may have decimal commas, or a name with a space.
    if (
        len(lines) > 1
        and all(map(is_number, lines[1:]))
        and (found in lines[0]) != (found in "".join(lines[1:]))
    ):
        return _ONE_COLUMN
    return found


def _completed(
    header: Header, body: Sequence[RawRow], text: str, separator: str, expected: Sequence[str]
) -> list[str]:
    """The names without a # that only marks the header, and with a gap for R's or pandas' row names."""
    if not header.names or not body:
        return header.names
    first, *rest = header.names
    names = [first if folded(first) in map(folded, expected) else first.lstrip("#"), *rest]
    # Between commas, a field too many is a decimal comma, unless it is quoted as R quotes a row's name.
    may_be_named = (
        separator.isspace() or next(itertools.islice(_lines(text), body[0].number - 1, None))[0] == '"'
    )
    are_named = extent(body[0].cells) == len(names) + 1 and len({row.cells[0] for row in body}) == len(body)
    return ["", *names] if may_be_named and are_named else names


def _cells(line: str, separator: str) -> list[str]:
    return [
        cell.strip(' "')
        for cell in next(csv.reader([_spaced(line[:100_000], separator)], delimiter=separator))
    ]


def _spaced(line: str, separator: str) -> str:
    return " ".join(line.split()) if separator == _SPACES else line


def _lines(text: str) -> Iterator[str]:
    """The lines, split a block at a time, so that a long file is never held twice."""
    start = 0
    while (end := text.find("\n", start + _CHARACTERS_PER_BLOCK)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")


def _lines_from(text: str, first: int) -> int:
    """How many rows there are from line `first` on, counted without reading them."""
    body = text[sum(len(line) + 1 for line in itertools.islice(_lines(text), first - 1)) :].strip()
    return 1 + body.count("\n") - body.count("\n\n") - body.count("\n# ")


def _rows(
    text: str,
    separator: str,
    source: str,
    start: int,
    is_comment: Callable[[str], bool],
    comments: dict[int, str],
) -> Iterator[RawRow]:
    """The rows from line `start` on. A line that opens with # or // and `is_comment` goes to `comments`."""
    next_row = start

    def without_comments() -> Iterator[str]:
        for number, line in enumerate(itertools.islice(_lines(text), start - 1, None), start):
            if number == next_row and line[:1] in _OPENS_NO_ROW:  # unless inside a quoted cell
                goes_on = separator != _SPACES and f'{separator}"' in line and line.count('"') % 2
                if line.lstrip().startswith(("#", "//")) and not goes_on and is_comment(line):
                    comments[number], line = line, ""
                elif _DECORATION.match(line[:2000]) or (line.isspace() and "\t" not in line):
                    line = ""
            yield _spaced(line, separator) + "\n"

    reader = csv.reader(without_comments(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield RawRow(next_row, cells)
            next_row = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{source}, row {next_row}: {error}. Is a quotation mark missing or stray? If not, set "
            "`separator`."
        ) from None
