"""`python -m bench board DIR`: the ideas-by-tracks table of every run that is saved under a folder."""

import argparse
import io
import sys
from pathlib import Path

from bench.cli.commands import parser_for
from bench.core.errors import InputError, require_count
from bench.core.files import user_path
from bench.core.text import plain
from bench.report.document import terminal
from bench.workflows.board import formats
from bench.workflows.board.description import TOP, describe
from bench.workflows.board.layout import board_of

_EXAMPLES = """examples:
  python -m bench board runs
  python -m bench board runs --out board.html --out board.csv
  python -m bench board runs --format latex --top 5
"""


def main(argv: list[str]) -> int:
    given = _parser().parse_args(argv)
    if given.top is not None:
        require_count("--top", given.top)
    targets = list(map(user_path, given.out))
    for target in targets:  # every refusal comes before the first write
        formats.format_for(target)
    board = board_of(given.folder)
    if not board.tables:
        reasons = "".join(f"\n  {each.reason}" for each in board.unreadable[:TOP])
        raise InputError(f"{plain(board.folder)} holds no saved run. Give a run's `out`, or runs.{reasons}")
    for target in targets:
        formats.write(board, target, given.top)
    if given.format is None:
        terminal.show(describe(board, given.top or TOP))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a file's encoding must not depend on the locale
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        print(formats.FORMATS[given.format].written(board, Path(), given.top), end="")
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
    add("folder", metavar="DIR", help="searched at any depth")
    suffixes = ", ".join(each.suffix for each in formats.FORMATS.values())
    add(
        "--out", action="append", default=[], metavar="FILE", help=f"write a file too: {suffixes}; repeatable"
    )
    add(
        "--top",
        type=int,
        metavar="N",
        help=f"show the N best (default: {TOP} in the terminal, else all)",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--format", choices=list(formats.FORMATS), help="print this in place of the terminal's table")
    add("--json", dest="format", action="store_const", const="json", help="print JSON alone")
    return parser
