"""`python -m bench board DIR`: the ideas-by-tracks table of every run that is saved under a folder."""

import argparse
import io
import sys

from bench.cli.commands import parser_for
from bench.core.errors import require_count
from bench.core.files import user_path
from bench.core.text import plain
from bench.report.document import terminal
from bench.workflows.board import formats
from bench.workflows.board.description import TOP
from bench.workflows.board.layout import Board, board_of, require_runs
from bench.workflows.board.pairs import BoardPairs, pairs_of
from bench.workflows.board.pairs_description import require_pairs

_EXAMPLES = """examples:
  python -m bench board runs
  python -m bench board runs --out board.html --out board.csv
  python -m bench board runs --format latex --top 5
  python -m bench board runs --pairs
  python -m bench board runs --out table.tex --format methods > methods.tex
"""


def main(argv: list[str]) -> int:
    given = _parser().parse_args(argv)
    if given.top is not None:
        require_count("--top", given.top)
    targets = list(map(user_path, given.out))
    for target in targets:  # every refusal comes before the first write
        formats.format_for(target)
    board = require_runs(board_of(given.folder))
    shown: Board | BoardPairs = require_pairs(pairs_of(board)) if given.pairs else board
    for target in targets:
        formats.write(shown, target, given.top)
    if given.format is None:
        terminal.show(formats.view_of(shown, given.top or TOP).page())
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a file's encoding must not depend on the locale
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        print(formats.FORMATS[given.format].written(formats.view_of(shown, given.top)), end="")
        for each in board.unreadable:
            print(f"Left out: {plain(each.reason)}", file=sys.stderr)
    for target in targets:
        print(f"Saved {plain(target)}.", file=sys.stderr)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = parser_for(
        "board",
        "Shows every saved run and failure in one table, with p corrected for all its cells.",
        _EXAMPLES,
        json=False,
    )
    add = parser.add_argument
    add("folder", metavar="DIR", help="the folder to search for saved runs, at any depth")
    add("--pairs", action="store_true", help="test every idea against every other, not against its baseline")
    suffixes = ", ".join(each.suffix for each in formats.FORMATS.values() if each.suffix)
    add(
        "--out",
        action="append",
        default=[],
        metavar="FILE",
        help=f"also write the board to this file, in the format of its suffix ({suffixes}); may be repeated",
    )
    add(
        "--top",
        type=int,
        metavar="N",
        help=f"show only the N best ideas (default: {TOP} in the terminal, else all)",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--format", choices=list(formats.FORMATS), help="print the board in this format instead of as a table"
    )
    add("--json", dest="format", action="store_const", const="json", help="print JSON alone")
    return parser
