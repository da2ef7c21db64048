"""What a document is made of. All text in it is plain: only a writer knows any markup.

A `tone` is good, bad, warn or muted, with variants joined by dots: `good.pill`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from bench.core.text import plain
from bench.report.document.charts import Bar, Chart

# By verdict, and by the gate's decision.
TONES = {"helps": "good", "harms": "bad", "invalid": "bad", "failed": "bad", "neutral": "ink"}
TONES |= {"keep": "good", "discard": "muted", "crash": "bad"}


@dataclass(frozen=True)
class Span:
    """A table's cell with more to it than its text. Each format shows what it can of the rest."""

    text: str
    tone: str = ""
    link: str | None = None  # the folder of a saved result, from where the document lies
    tooltip: str = ""
    shade: float = 0.0  # in a matrix, how strongly its tone fills the cell, from 0 to 1


Cell: TypeAlias = str | Span


@dataclass(frozen=True)
class Header:
    headline: str
    subtitle: str = ""
    verdict: str = ""
    tiles: Sequence[tuple[str, str]] = ()  # key numbers and their meanings, in large type on a page


@dataclass(frozen=True)
class Row:
    """A labelled line."""

    label: str
    text: str
    tone: str = ""


@dataclass(frozen=True)
class Bullets:
    """Sentences, or labelled lines."""

    items: Sequence[str] | Sequence[Row]


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: str = ""


@dataclass(frozen=True)
class Code:
    text: str | Sequence[str]  # one line, or several

    @property
    def lines(self) -> list[str]:
        return list(map(plain, [self.text] if isinstance(self.text, str) else self.text))


@dataclass(frozen=True)
class Table:
    """A table whose first row is the header. A later row of one cell is a heading for those below it."""

    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    minor: Sequence[str] = ()  # columns for which a terminal has no room
    matrix: bool = False  # its first column names the rows, and it may have any number of others
    verbatim: bool = False  # its cells draw with characters, so they need a fixed width


@dataclass(frozen=True)
class Figure:
    """One plot: a chart, or a set of bars."""

    title: str
    drawing: Chart | Sequence[Bar]
    note: str = ""
    badge: Span | None = None
    name: str = ""  # the name that users ask for, if the title is long or varies
    keys: Sequence[tuple[str, str]] = ()  # extra legend entries, for a plot shown without its notes


@dataclass(frozen=True)
class Figures:
    """Plots that share a legend. A format that cannot draw shows `as_text` in their place."""

    figures: Sequence[Figure | None]
    legend: Sequence[tuple[str, str]] = ()  # each mark's style, and its meaning
    note: str = ""
    as_text: Table | None = None


@dataclass(frozen=True)
class Section:
    """A titled group of blocks. A format in which none of them shows anything leaves it out."""

    title: str
    blocks: Sequence["Block"]
    folded: bool = False  # a page shows it on request


@dataclass(frozen=True)
class Detail:
    """Blocks that a saved file shows, and the summary in a terminal does not."""

    blocks: Sequence["Block"]


Block: TypeAlias = Header | Bullets | Paragraph | Code | Table | Figures | Section | Detail | None


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell.text


def labelled_once(rows: Sequence[Row]) -> list[Row]:
    """The rows without any label that repeats the one above, for a format with a column of labels."""
    above = [None, *(row.label for row in rows)]
    return [
        replace(row, label="") if row.label == label else row for row, label in zip(rows, above, strict=False)
    ]


def note(text: str) -> Paragraph:
    return Paragraph(text, "muted")


def verdict_cell(verdict: str, text: str) -> Span:
    return Span(text, f"{TONES.get(verdict, 'muted')}.pill")
