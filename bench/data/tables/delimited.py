"""Tables in text. CleverCSV finds the separator, and the csv module splits the fields."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.core.errors import InputError
from bench.data.tables.assembly import COMMENT, assemble, require_size
from bench.data.tables.header import HEAD_ROWS, RawRow, extent, find_header, first_rows
from bench.data.tables.numbers import is_number
from bench.data.tables.table import DataTable, folded

_ONE_COLUMN = "\0"  # no text holds it
_NOT_READ = re.compile(r"^@(relation|attribute|problemname)\s|\x1b\[", re.IGNORECASE | re.MULTILINE)
_RULE = re.compile(r"^(```.*|(?=.*(---|===))[-=+|: ]+)$", re.MULTILINE)  # as Markdown draws them
_SAMPLE = 2**18  # characters


def read_delimited(
    text: str, source: str, expected: Sequence[str], given: bool | int | None, separator: str | None
) -> DataTable:
    if _NOT_READ.search(text, 0, _SAMPLE):
        raise InputError(
            f"{source} is in a format that is not read: ARFF, TS, TSF or a terminal's coloured output. Save "
            "it as plain CSV, with each series or feature as a column."
        )
    if '"' not in text and ("---" in text or "===" in text or "```" in text):  # else it may be in a cell
        text = _RULE.sub("", text)
    comments = list(itertools.takewhile(lambda line: COMMENT.match(line) or not line.strip(), _lines(text)))
    if not isinstance(given, bool | None) and given <= len(comments):  # as numpy.savetxt writes the names
        comments, text = comments[: given - 1], re.sub(rf"\A((?:.*\n){{{given - 1}}})[#/ ]*", r"\1", text)
    separator = separator or _detected_separator(text, source)
    if not (head := first_rows(_rows(text, separator, source, len(comments) + 1))):
        raise InputError(f"{source} has no rows of data, only comments or separators.")
    header = find_header(head, source, expected, given)
    last = max((at for at, line in enumerate(comments, start=1) if line.strip()), default=0)
    if given is None and last and expected and not header.names:
        words = comments[last - 1].lstrip("#/ ").split(separator.strip() or None)
        if len(words) == header.length and set(map(folded, expected)) <= set(map(folded, words)):
            return read_delimited(text, source, expected, last, separator)
    names, body = header.names, [row for row in head if row.number >= header.body_starts]
    if names and body and extent(body[0].cells) == len(names) + 1:
        # Between commas, a field too many is a decimal comma, unless it is quoted as R quotes a row's name.
        may_be_named = separator.isspace() or f'\n"{body[0].cells[0]}"' in text
        if may_be_named and len({row.cells[0] for row in body}) == len(body):
            names = ["", *names]
    if names and folded(names[0]) not in map(folded, expected):  # a # that only marks the header
        names = [names[0].lstrip("#"), *names[1:]]
    above = [*(at for at, line in enumerate(comments, start=1) if line.strip()), *header.above]
    width = extent(names) or header.length
    lines = text.count("\n") + (text[-1] != "\n") - text.count("\n\n") - text.count("\n# ")
    require_size(lines - len(header.above) - bool(names), width, source)
    rows = _rows(text, separator, source, header.body_starts)
    table = assemble(source, replace(header, names=names, above=above), rows, width)
    return replace(table, separator=separator.strip(_ONE_COLUMN))


def _detected_separator(text: str, source: str) -> str:
    import clevercsv

    plain = itertools.dropwhile(COMMENT.match, filter(str.strip, _lines(text)))
    lines = list(itertools.islice(plain, HEAD_ROWS))
    # The detector's time grows with the square of a word's length.
    sample = re.sub(r'([^\s,;|"]{60})[^\s,;|"]+', r"\1", "\n".join(lines)[:_SAMPLE])
    # It would split "1 Jan 2024 18:30,5" at its spaces. A comma between digits alone may be a decimal mark.
    marks = (mark for mark in ",;" if all(mark in line for line in lines[len(lines) // 2 : -1] or lines))
    offered = ",;\t|" if any(re.search(rf"[^\d\s]{mark}\S", sample) for mark in marks) else ",;\t| "
    if (dialect := clevercsv.Detector().detect(sample + "\n", list(offered))) is None:
        raise InputError(f"{source}: it is unclear what separates the fields. Set `separator`, such as ';'.")
    found, body = dialect.delimiter or _ONE_COLUMN, lines[1:]
    # One column may have decimal commas, or a name with a space.
    is_one = body and all(map(is_number, body)) and (found in lines[0]) != (found in "".join(body))
    return _ONE_COLUMN if is_one else found


def _lines(text: str) -> Iterator[str]:
    """The lines, one at a time, so that a long file is never held twice."""
    return (line[0] for line in re.finditer("^.*$", text, re.MULTILINE))


def _rows(text: str, separator: str, source: str, start: int) -> Iterator[RawRow]:
    """The rows from line `start` on."""
    lines = itertools.islice(_lines(text), start - 1, None)
    spaced = (" ".join(line.split()) if separator == " " or not line.strip(" ") else line for line in lines)
    ended = (line + "\n" for line in spaced)
    reader, number = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True), start
    try:
        for cells in reader:
            yield RawRow(number, cells)
            number = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{source}, row {number}: {error}. Is a quotation mark missing or stray? If not, set `separator`."
        ) from None
