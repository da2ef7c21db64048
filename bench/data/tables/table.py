"""A table that has been read: named columns of text, each row knowing where in the file it came from."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError, unknown
from bench.core.text import counted, plain
from bench.data.tables.numbers import Texts, decimal_marks, parse_numbers

_ROWS_FOR_DECIMAL_MARK = 200


def folded(name: str) -> str:
    """A name in normal form, without differences of letter case, spacing or Unicode form."""
    visible = "".join(sign for sign in name if unicodedata.category(sign) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", visible).casefold().split())


@dataclass(frozen=True, eq=False)
class DataTable:
    """A table of text cells. A column is parsed only on request, so a fault in an unused one does no harm."""

    source: str
    names: tuple[str, ...]  # a column that has none is called column1, column2, ... by its position
    cells: Texts  # (rows, columns), without surrounding spaces
    rows: NDArray[np.int64]  # as an editor or a spreadsheet numbers them
    left_out: tuple[str, ...] = ()  # a sentence for each kind of line below the header that was not read
    decimal: str | None = None
    separator: str | None = None  # between the fields, where the file is text
    empty_rows: tuple[int, ...] = ()  # whose cells are all empty; they are not in `cells`
    encoding: str | None = None  # as detected, where it is not UTF-8
    header: int | None = None  # its row, or 0 for none; None in a format that names its columns
    titles: tuple[str, ...] = ()  # a sentence for the lines above the table, if there are any
    index: tuple[str, ...] = ()  # columns that label the rows, and are used only if they are asked for
    typed_text: frozenset[str] = frozenset()  # columns that the file types as text, where NA is a word
    head_of_whole: tuple[str, ...] = ()  # the first cells of the table that these rows were selected from

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def encoding_note(self) -> tuple[str, ...]:
        if self.encoding is None:
            return ()
        return (f"The file was read as {self.encoding}, not UTF-8. If letters are garbled, set `encoding`.",)

    @property
    def account(self) -> str:
        """One line that says what was read, and what was left out."""
        size = f"{len(self):,} {'row' if len(self) == 1 else 'rows'} and {counted(len(self.names), 'column')}"
        read = f"Read {size} of {self.source}{f', with {self._layout}' if self._layout else ''}."
        return " ".join((read, *self.encoding_note, *self.titles, *self.left_out))

    @property
    def _layout(self) -> str:
        separator = f"the separator {self.separator!r} and " if self.separator else ""
        header = f"the header in row {self.header}" if self.header else "no header"
        return "" if self.header is None else separator + header

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def position(self, name: str) -> int:
        """The index of a column. Without an exact match, letter case and spacing are ignored."""
        matches = [index for index, own in enumerate(self.names) if own == name] or [
            index for index, own in enumerate(self.names) if folded(own) == folded(name)
        ]
        if not matches:
            raise self.unknown("column", name, self.names)
        if len(matches) > 1:
            raise InputError(f"{self.source} has {len(matches)} columns named {name!r}. Rename all but one.")
        return matches[0]

    def unknown(self, kind: str, name: str, known: Iterable[str]) -> InputError:
        """The error for a name that the file lacks, which a wrong encoding or layout may explain."""
        error = [f"{self.source}: {unknown(kind, name, map(plain, known))}", *self.encoding_note]
        if kind == "column" and self._layout:
            error.append(
                f"The file was read with {self._layout}. If that is wrong, set `separator`, or `header` to "
                "the header's row, or to false (--no-header)."
            )
        return InputError(" ".join(error))

    def texts(self, name: str) -> Texts:
        return self.cells[:, self.position(name)]

    def numbers(self, name: str, missing_option: str | None = None) -> NDArray[np.float64]:
        """The column as floats, NaN where a value is missing. Any other text is refused by row."""
        return parse_numbers(
            self.texts(name),
            lambda index: self.place(index, name),
            decimal=self.decimal,
            marks_nearby=self._decimal_marks,
            separator=self.separator,
            missing_option=missing_option,
        )

    def place(self, index: int, name: str) -> str:
        return f"{self.source}, row {self.rows[index]}, column {self.names[self.position(name)]!r}"

    def select(self, keep: NDArray[np.bool_]) -> "DataTable":
        head = self.head_of_whole or self._head
        return replace(self, cells=self.cells[keep], rows=self.rows[keep], head_of_whole=head)

    @property
    def _head(self) -> tuple[str, ...]:
        return tuple(self.cells[:_ROWS_FOR_DECIMAL_MARK].ravel().tolist())

    @cached_property
    def _decimal_marks(self) -> frozenset[str]:
        return decimal_marks(self._head) or decimal_marks(self.head_of_whole)
