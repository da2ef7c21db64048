"""The board's output formats, and how each is written to a file."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.core.errors import InputError
from bench.core.text import plain
from bench.report.document import html, latex, markdown
from bench.report.document.blocks import Document
from bench.report.files import opens_with, write_files
from bench.workflows.board import pairs_description, records
from bench.workflows.board.description import TITLE, describe
from bench.workflows.board.layout import Board
from bench.workflows.board.pairs import BoardPairs
from bench.workflows.board.paper import paper_methods, paper_tables

_SIGNED = "Written by `python -m bench board`."


@dataclass(frozen=True)
class View:
    """The contents from which the formats are made. Each is computed only if it is asked for."""

    page: Callable[[], Document]
    paper: Callable[[], Document]
    csv: Callable[[], str]
    json: Callable[[], str]
    methods: Callable[[], Document]


def view_of(shown: Board | BoardPairs, top: int | None, home: Path = Path()) -> View:
    """The view of a board or of its pairs. Links to the runs are relative to the folder `home`."""
    if isinstance(shown, Board):
        documents = partial(describe, shown, top, home), partial(paper_tables, shown, top)
        return View(
            *documents,
            partial(records.as_csv, shown),
            partial(records.as_json, shown),
            partial(paper_methods, shown),
        )
    documents = (
        partial(pairs_description.describe, shown, top),
        partial(pairs_description.paper_tables, shown, top),
    )
    return View(
        *documents,
        partial(records.pairs_as_csv, shown),
        partial(records.pairs_as_json, shown),
        partial(paper_methods, shown.board, shown),
    )


@dataclass(frozen=True)
class Format:
    suffix: str  # empty for one that is only printed
    mark: str  # near the start of every board in this format
    written: Callable[[View], str]


def _for_a_paper(suffix: str, comment: str, write: Callable[[Document], str]) -> Format:
    return Format(suffix, comment, lambda view: f"{comment}\n\n{write(view.paper())}")


FORMATS = {
    "html": Format(".html", f"<title>{TITLE}</title>", lambda view: html.write(view.page())),
    "csv": Format(".csv", ",".join(records.CSV_HEADER[:4]), lambda view: view.csv()),
    "markdown": _for_a_paper(".md", f"<!-- {_SIGNED} -->", markdown.write),
    "latex": _for_a_paper(".tex", f"% {_SIGNED} Needs the packages booktabs and graphicx.", latex.write),
    "json": Format(".json", '"board_version"', lambda view: view.json()),
    # Apart from the tables, since a paper that inputs those must not gain prose.
    "methods": Format("", "", lambda view: latex.write(view.methods())),
}


def format_for(path: Path) -> Format:
    """The format that a path's suffix names. An existing file is refused unless it is an earlier board."""
    by_suffix = {each.suffix: each for each in FORMATS.values() if each.suffix}
    if (chosen := by_suffix.get(path.suffix.lower())) is None:
        raise InputError(
            f"{plain(path)} must end in one of {', '.join(by_suffix)}, which chooses its format."
        )
    # A paper into which a board was pasted has its own first line.
    if os.path.lexists(path) and not opens_with(
        path, chosen.mark, 2 if chosen.suffix in (".html", ".json") else 1
    ):
        raise InputError(f"{plain(path)} exists, and is not a board. Choose another name, or delete it.")
    return chosen


def write(shown: Board | BoardPairs, path: Path, top: int | None) -> None:
    write_files(path.parent, {path.name: format_for(path).written(view_of(shown, top, path.parent))})
