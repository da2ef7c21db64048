"""The board in the terminal."""

import os
import shlex
from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.text import Text

from bench.core.text import counted, one_line, plain, shortened
from bench.report.render import terminal
from bench.workflows.board import words
from bench.workflows.board.layout import Board, Cell, Column, Table, board_of

TOP = 25  # rows of a table, unless the user says otherwise

_COLOURS = {"helps": "green", "harms": "red", "invalid": "red", "failed": "red"}
_LISTED = ("verdict", "gain", "idea's score", "seeds", "p", "p after Holm", "params")
_GAP = 2  # between two columns


def show_board(folder: str | os.PathLike[str], top: int = TOP) -> None:
    """Prints the table of every run that is saved under a folder, and why each failure failed."""
    show(board_of(folder), top)


def show(board: Board, top: int) -> None:
    terminal.display(summary(board, top, terminal.console_for_stdout().width))


def summary(board: Board, top: int = TOP, width: int = terminal.WIDEST) -> Group:
    parts: list[RenderableType] = [Text(f"{words.headline(board)}. {words.outcome(board)}".strip(), "bold")]
    for table in board.tables:
        parts.append(terminal.spaced(Text(plain(table.title), "bold")))
        parts += [Text(plain(sentence), "dim") for sentence in words.protocol(table)]
        parts += [_listing(table.columns[0], top)] if len(table.columns) == 1 else _grids(table, top, width)
        if (hidden := len(table.ideas) - top) > 0:
            command = f"python -m bench board {shlex.quote(str(board.folder))} --top {len(table.ideas)}"
            parts.append(Text(plain(f"... and {hidden} more; `{command}` has all."), "dim"))
    lines = [
        *_capped("Failed", list(_failures(board)), top),
        *_capped("Unreadable", [one_line(each.reason) for each in board.unreadable], top),
        *(
            ("Note", notice.message, "yellow")
            for notice in words.notices(board)
            if notice.code != "unreadable"
        ),
    ]
    if lines:
        parts.append(terminal.spaced(terminal.labelled(lines)))
    if any(cell.entry.gain is not None for cell in board.cells):
        scopes = dict.fromkeys(words.correction(board, table) for table in board.tables)
        parts.append(terminal.spaced(Text(" ".join([words.GAIN, words.KEY, *scopes]), "dim")))
    return Group(*parts)


def _listing(column: Column, top: int) -> RenderableType:
    """A single track leaves room for its figures."""
    grid = terminal.table([["", "idea", *_LISTED]])
    for cell in column.cells[:top]:
        figures = words.details(cell)
        texts = (
            Text(plain(figures[key]), _style(cell) if key in ("verdict", "gain") else "") for key in _LISTED
        )
        grid.add_row(Text(figures["rank"], "dim"), Text(_name(cell.idea)), *texts)
    against = f" against {column.view.baseline['name']}" if column.view else ""
    return terminal.spaced(Group(Text(plain(f"{column.title}{against}: {words.conditions(column)}")), grid))


def _grids(table: Table, top: int, width: int) -> Iterator[RenderableType]:
    ideas = table.ideas[:top]
    for columns in _fitting(table.columns, width - max(cell_len(_name(idea)) for idea in ideas)):
        grid = terminal.table([["gain", *(column.title for column in columns)]])
        by_idea = [{cell.idea: cell for cell in column.cells} for column in columns]
        for idea in ideas:
            if any(found := [cells.get(idea) for cells in by_idea]):
                texts = (Text(words.brief(cell), _style(cell)) if cell else Text() for cell in found)
                grid.add_row(Text(_name(idea)), *texts)
        if grid.row_count:
            yield terminal.spaced(grid)


def _fitting(columns: tuple[Column, ...], room: int) -> Iterator[list[Column]]:
    """The columns in blocks, each as wide as the terminal allows."""
    block: list[Column] = []
    used = 0
    for column in columns:
        needed = _GAP + max(map(cell_len, [plain(column.title), *map(words.brief, column.cells)]))
        if block and used + needed > room:
            yield block
            block, used = [], 0
        block.append(column)
        used += needed
    yield block


def _failures(board: Board) -> Iterator[str]:
    """Failures with one cause share a line."""
    tracks: dict[tuple[str, str], dict[str, None]] = {}
    for cell in board.cells:
        if cell.entry.failure:
            tracks.setdefault((cell.idea, words.failure(cell)), {})[cell.entry.track] = None
    ideas: dict[str, list[str]] = {}
    for (idea, cause), where in tracks.items():
        ideas.setdefault(f"on {', '.join(where)}, {cause}", []).append(_name(idea))
    return (f"{', '.join(names)} {story}" for story, names in ideas.items())


def _capped(label: str, lines: list[str], top: int) -> list[tuple[str, str, str]]:
    most = max(top, TOP)
    rest = [f"... and {counted(len(lines) - most, 'other')}."] if len(lines) > most else []
    return [(label, line, "red") for line in [*lines[:most], *rest]]


def _name(idea: str) -> str:
    return shortened(plain(idea), words.LONGEST_NAME)


def _style(cell: Cell) -> str:
    if cell.entry.view and words.is_only_significant_alone(cell):
        return f"dim {_COLOURS[cell.entry.view.practical_verdict]}"
    return _COLOURS.get(cell.verdict.practical, "")
