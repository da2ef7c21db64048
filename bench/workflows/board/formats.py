"""The board's formats, and the file that one is written to."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.text import plain
from bench.report.render.paper import PaperTable, as_latex, as_markdown
from bench.workflows.board import page, paper, records
from bench.workflows.board.layout import Board

_SIGNED = "Written by `python -m bench board`."
_OPENING_BYTES = 1024


@dataclass(frozen=True)
class Format:
    suffix: str
    mark: str  # near the start of every board in this format
    written: Callable[[Board, Path, int | None], str]  # from the folder that it will lie in, and `--top`


def _for_a_paper(suffix: str, comment: str, style: Callable[[PaperTable], str]) -> Format:
    def written(board: Board, home: Path, top: int | None) -> str:
        return "\n".join([f"{comment}\n", *map(style, paper.tables_of(board, top))])

    return Format(suffix, comment, written)


FORMATS = {
    "html": Format(".html", f"<title>{page.TITLE}</title>", page.as_document),
    "csv": Format(".csv", ",".join(records.CSV_HEADER[:4]), lambda board, home, top: records.as_csv(board)),
    "markdown": _for_a_paper(".md", f"<!-- {_SIGNED} -->", as_markdown),
    "latex": _for_a_paper(".tex", f"% {_SIGNED} Needs the packages booktabs and graphicx.", as_latex),
    "json": Format(".json", '"board_version"', lambda board, home, top: records.as_json(board)),
}


def format_for(path: Path) -> Format:
    """Refuses a path that names no format, or holds anything but an earlier board."""
    by_suffix = {each.suffix: each for each in FORMATS.values()}
    if (chosen := by_suffix.get(path.suffix.lower())) is None:
        raise InputError(
            f"{plain(path)} must end in one of {', '.join(by_suffix)}, which chooses its format."
        )
    if os.path.lexists(path) and not _is_a_board(path, chosen):
        raise InputError(f"{plain(path)} exists, and is not a board. Choose another name, or delete it.")
    return chosen


def write(board: Board, path: Path, top: int | None) -> None:
    text = format_for(path).written(board, path.parent, top)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, text.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {plain(path)}: {error.strerror}. Choose another place.") from None


def _is_a_board(path: Path, kind: Format) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            opening = file.read(_OPENING_BYTES)
    except OSError:
        return False
    # A paper into which a board was pasted has its own first line.
    first_lines = b"\n".join(opening.split(b"\n")[: 2 if kind.suffix in (".html", ".json") else 1])
    return not opening or kind.mark.encode() in first_lines
