"""Writes a document's summary for a terminal. Every string is wrapped in `Text`, so none is markup."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from bench.core.text import plain
from bench.report.document.blocks import (
    TONES,
    Block,
    Bullets,
    Cell,
    Code,
    Document,
    Figures,
    Header,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    labelled_once,
    text_of,
)

WIDEST = 110
_GAP = 2  # between two columns
_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "muted": "dim", "faint": "dim"}


def write(document: Document) -> str:
    """The summary as text, without colours or the spaces that pad each line of a table."""
    buffer = io.StringIO()
    console = Console(file=buffer, width=WIDEST, color_system=None, force_jupyter=False)
    console.print(_spaced(_blocks(document.blocks, WIDEST)))
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def show(document: Document) -> None:
    """Prints the summary, in colour if standard output is a terminal."""
    tolerate_any_letter()
    console = Console()
    if console.is_terminal:
        console.width = min(console.width, WIDEST)
        console.print(_spaced(_blocks(document.blocks, console.width)))
    else:
        print(write(document))


def tolerate_any_letter() -> None:
    """Makes standard output escape the letters that it cannot encode, such as ≤ in an ASCII pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _spaced(parts: Iterable[RenderableType]) -> Group:
    return Group(*[each for part in parts for each in (Text(), part)][1:])


def _blocks(blocks: Iterable[Block], width: int) -> Iterator[RenderableType]:
    for block in blocks:
        match block:
            case Header(headline, subtitle, verdict):
                line = Text(plain(headline), "bold")
                if verdict:
                    colour = _STYLES.get(TONES.get(verdict, "warn"), "yellow")
                    line = Text.assemble(
                        (f" {plain(verdict).upper()} ", f"reverse {colour}"), " ", line, style="bold"
                    )
                yield Group(line, _text(subtitle, "muted")) if subtitle else line
            case Section(title, inner) if parts := list(_blocks(inner, width)):
                yield Group(Text(plain(title), "bold"), _spaced(parts))
            case Paragraph(text, tone) if text:
                yield _text(text, tone)
            case Code():
                yield Text("\n".join(block.lines))
            case Bullets(items) if items:
                yield _labelled([Row("-", item) if isinstance(item, str) else item for item in items])
            case (Table() as table) | Figures(as_text=Table() as table):
                yield from (_grid(rows) for rows in _fitting(table, width) if len(rows) > 1)
                yield from _blocks([Paragraph(table.caption, "muted")], width)


def _text(cell: Cell, tone: str = "") -> Text:
    tones = (cell.tone if isinstance(cell, Span) else tone).split(".")
    return Text(plain(text_of(cell)), " ".join(_STYLES[each] for each in tones if each in _STYLES))


def _labelled(rows: Sequence[Row]) -> Grid:
    grid = Grid.grid(padding=(0, _GAP))
    grid.add_column(no_wrap=True, style="bold")
    grid.add_column(overflow="fold")
    for row in labelled_once(rows):
        grid.add_row(_text(row.label, row.tone), _text(row.text))
    return grid


def _grid(rows: Sequence[Sequence[Cell]]) -> Grid:
    grid = Grid(box=None, pad_edge=False, header_style="dim")
    for title in rows[0]:
        grid.add_column(_text(title), overflow="fold")
    for row in rows[1:]:
        grid.add_row(*map(_text, row))
    return grid


def _fitting(table: Table, width: int) -> Iterator[list[list[Cell]]]:
    """A table's rows without the minor columns. A matrix comes in parts that fit the terminal's width."""
    columns = [at for at, title in enumerate(table.rows[0]) if title not in table.minor]
    if not table.matrix:
        yield [[row[at] for at in columns if at < len(row)] for row in table.rows]
        return
    widths = [_GAP + max(cell_len(plain(text_of(row[at]))) for row in table.rows) for at in columns]
    parts: list[list[int]] = [[]]
    for at in columns[1:]:
        if parts[-1] and sum(widths[each] for each in (0, *parts[-1], at)) > width + _GAP:
            parts.append([])
        parts[-1].append(at)
    for part in parts:
        yield [[row[at] for at in (0, *part)] for row in table.rows if any(row[at] for at in part)]
