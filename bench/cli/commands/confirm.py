"""`python -m bench confirm DIR`: tests the best few ideas of a screen on fresh seeds."""

import argparse

from bench.cli.commands import parser_for
from bench.cli.output import printing_aside, show
from bench.core.errors import require_count
from bench.core.files import user_path
from bench.workflows.confirm.confirm import confirm
from bench.workflows.confirm.record import describe
from bench.workflows.confirm.selection import PLACES
from bench.workflows.rerun.request import RUN_COMMANDS, named_files

_ABOUT = """\
Takes the best few ideas of a screen, tunes and tests them and the baseline on seeds never used
before, and corrects over that shortlist by Holm's method. The results go into DIR/confirmation-N.
After an interruption, the same command goes on with the same seeds.
Your own code and data are used only if you name them, as you did for the screen:

  python -m bench confirm runs/screen idea=ideas/
"""
_STATUS = "Exit status: 0 whichever ideas are confirmed, 1 if a candidate failed to run, 2 for bad input."


def main(argv: list[str]) -> int:
    given = _parser().parse_intermixed_args(argv)
    if given.top is not None:
        require_count("--top", given.top)
    with printing_aside(given.json):
        folder, record = confirm(
            user_path(given.folder),
            named_files(given.files),
            given.top,
            given.seeds,
            given.retune,
            given.run_commands,
        )
    content = {**record.to_dict(), "out": folder and str(folder)}
    show(describe(record), content, given.json, f"Saved in {folder}." if folder else "")
    return int(record.has_failure)


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("confirm", _ABOUT, _STATUS)
    parser.add_argument("folder", metavar="DIR", help="the `out` folder of a screen")
    parser.add_argument(
        "files",
        metavar="KEY=PATH",
        nargs="*",
        default=[],
        help="your files that the screen used, as idea=, model=, track=, track.path= and so on; each key "
        "may be repeated, and idea= may name a folder",
    )
    parser.add_argument(
        "--top",
        type=int,
        metavar="N",
        help=f"the number of ideas from each track (default: {PLACES} in all, divided among the tracks)",
    )
    parser.add_argument(
        "--seeds",
        type=int,
        metavar="N",
        help="the number of new seeds (default: chosen by the shortlist's size)",
    )
    parser.add_argument(
        "--retune",
        action=argparse.BooleanOptionalAction,
        help="tune again on each new seed (the default), or keep the settings of a screen with shared tuning",
    )
    parser.add_argument(
        RUN_COMMANDS,
        action="store_true",
        help="allow the commands that are stored in `script` reports to run",
    )
    return parser
