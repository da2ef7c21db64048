"""The board as one page: a coloured grid for each table, and each track's figures beneath it."""

import os
from pathlib import Path

from markupsafe import Markup

from bench.core.text import counted, link_to, shortened
from bench.report.files import PAGE
from bench.report.render.page import markup
from bench.report.render.page.markup import Content, section, table, tag
from bench.workflows.board import words
from bench.workflows.board.layout import Board, Cell, Column, Table
from bench.workflows.suite.page import pill, styles

TITLE = "pairedbench board"


def as_document(board: Board, home: Path, top: int | None) -> str:
    """Links to the runs' own pages lead from the folder `home`."""
    failures = [
        [cell.idea, cell.entry.track, words.failure(cell), board.relative(cell.entry.place)]
        for cell in board.cells
        if cell.entry.failure
    ]
    parts = [
        styles("bench.workflows.suite"),
        styles(__package__),
        _header(board),
        *(_table(board, each, home, top) for each in board.tables),
        section("Failures", table([["idea", "track", "cause", "folder"], *failures]) if failures else None),
        section("Unreadable files", (tag("p.warning", each.reason) for each in board.unreadable)),
    ]
    return str(markup.document(TITLE, tag("div.board", parts)))


def _header(board: Board) -> Markup:
    tally = words.tally(board)
    tiles = [
        (tally["helps"], "won, after Holm"),
        (tally["harms"], "lost, after Holm"),
        (tally["inconclusive"] + tally["neutral"], "unclear or equal"),
        (tally["failed"] + tally["invalid"], "failed or invalid"),
    ]
    return tag(
        "header",
        tag("h1", words.headline(board)),
        tag(
            "div.tiles", (tag("div", tag("b", str(count)), tag("span", meaning)) for count, meaning in tiles)
        ),
        tag("p.note", f"{words.GAIN} {words.KEY} Scores are the mean ± sample standard deviation."),
        (tag("p.warning", notice.message) for notice in words.notices(board)),
    )


def _table(board: Board, shown: Table, home: Path, top: int | None) -> Markup:
    ideas = shown.ideas[:top]
    order = "" if shown.is_version_1 else " Ranks are within a column, and rows go by their best rank."
    cut = f" Only {len(ideas)} of {len(shown.ideas)} rows are shown." if ideas != shown.ideas else ""
    is_alone = len(shown.columns) == 1
    return section(
        shown.title,
        tag("p.note", " ".join([*words.protocol(shown), words.correction(board, shown)]), order, cut),
        None if is_alone else _grid(shown, ideas, home),
        tag("div", (_figures(column, set(ideas), home, is_alone) for column in shown.columns)),
    )


def _grid(shown: Table, ideas: tuple[str, ...], home: Path) -> Markup:
    by_idea = [{cell.idea: cell for cell in column.cells} for column in shown.columns]
    head = tag(
        "tr", tag("th", "gain"), (tag("th", _heading(column), scope="col") for column in shown.columns)
    )
    rows = (
        tag(
            "tr",
            tag("th", _breakable(idea), scope="row", title=idea),
            (_cell(cells[idea], home) if idea in cells else tag("td") for cells in by_idea),
        )
        for idea in ideas
    )
    return tag("div.scroll.matrix", tag("table", tag("thead", head), tag("tbody", rows)), tabindex=0)


def _heading(column: Column) -> Content:
    against = tag("small", _breakable(f"vs {column.view.baseline['name']}")) if column.view else None
    return [_breakable(column.title), against]


def _breakable(name: str) -> Content:
    """It may wrap after an underscore."""
    *parts, last = shortened(name, words.LONGEST_NAME).split("_")
    return [*([f"{part}_", Markup("<wbr>")] for part in parts), last]


def _cell(cell: Cell, home: Path) -> Markup:
    gain, is_decided = cell.entry.gain or 0.0, cell.verdict.practical in ("helps", "harms")
    # Only what is significant gets a colour, so that noise does not draw a pattern.
    strength = 18 + 32 * abs(gain) if is_decided else 8 * words.is_only_significant_alone(cell)
    tone = "void" if cell.entry.gain is None else "good" if gain > 0 else "bad"
    about = words.failure(cell) or ", ".join(
        f"{key} {text}" for key, text in words.details(cell).items() if text
    )
    return tag(
        f"td.{tone}{'.decided' * is_decided}",
        _linked(words.brief(cell), cell, home),
        style=f"--strength:{strength:.0f}%",
        title=about,
    )


def _figures(column: Column, ideas: set[str], home: Path, is_open: bool) -> Markup:
    rows: list[list[Content]] = []
    for cell in column.cells:
        if cell.idea in ideas:
            figures = words.details(cell)
            rank, verdict = figures.pop("rank"), pill(cell.verdict.practical, figures.pop("verdict"))
            name = _linked(shortened(cell.idea, words.LONGEST_NAME), cell, home)
            rows.append([rank, name, verdict, *figures.values(), ", ".join(words.warnings(cell))])
    headings = [key for key in words.details(column.cells[0]) if key != "rank"]
    against = f", against {column.view.baseline['name']}" if column.view else ""
    about = f"{counted(len(column.cells), 'run')}{against}; {words.conditions(column)}"
    return tag(
        "details",
        tag("summary", tag("b", column.title), " ", tag("small", about)),
        table([["", "idea", *headings, "warnings"], *rows]),
        open="" if is_open else None,
    )


def _linked(text: str, cell: Cell, home: Path) -> Content:
    target = cell.entry.place / PAGE
    if cell.entry.view is None or not os.path.isfile(target):  # noqa: PTH113 (Path.is_file can raise)
        return text
    try:
        return tag("a", text, href=link_to(os.path.relpath(target, home)))
    except ValueError:  # on Windows, no relative path leads to another drive
        return text
