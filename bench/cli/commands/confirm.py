"""`python -m bench confirm DIR`: tests the best few ideas of a screen on fresh seeds."""

import argparse
from pathlib import Path

from bench.cli.experiments import printing_aside
from bench.core.errors import require_count
from bench.core.files import user_path
from bench.core.record import dumps
from bench.core.text import counted, p_text, plain, signed
from bench.report.render import terminal
from bench.workflows.confirm.confirm import confirm
from bench.workflows.confirm.record import FAILED, Confirmation
from bench.workflows.confirm.selection import CONFIRMED, PLACES
from bench.workflows.rerun.request import named_files

_ABOUT = """\
Takes the best few ideas of a screen, freezes their settings and the baseline's, runs seeds never used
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
        folder, record = confirm(user_path(given.folder), named_files(given.files), given.top, given.seeds)
    if given.json:
        print(dumps({**record.to_dict(), "out": folder and str(folder)}), end="")
    else:
        _show(folder, record)
    return int(any(candidate.outcome == FAILED for candidate in record.candidates))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench confirm",
        description=_ABOUT,
        epilog=_STATUS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("folder", metavar="DIR", help="the `out` folder of a screen")
    parser.add_argument(
        "files",
        metavar="KEY=PATH",
        nargs="*",
        default=[],
        help="idea, model, track, track.path, ...; each may be repeated, and idea may be a folder",
    )
    parser.add_argument(
        "--top", type=int, metavar="N", help=f"ideas from each track (default: {PLACES} shared between them)"
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="how many (default: by the shortlist's size)")
    parser.add_argument("--json", action="store_true", help="print JSON alone")
    return parser


def _show(folder: Path | None, record: Confirmation) -> None:
    terminal.console_for_stdout()  # so that a name which the pipe cannot encode is no error
    candidates, screened = record.candidates, counted(record.screened, "run")
    if folder is None:
        print(f"No idea is ahead of its baseline in {screened}, so there is none to confirm.")
    else:
        passed = sum(candidate.outcome == CONFIRMED for candidate in candidates)
        print(
            f"Confirmed: {passed} of {counted(len(candidates), 'candidate')} from {screened}, "
            f"on {len(record.seeds)} fresh seeds.\n"
        )
        rows = [["run", "outcome", "difference in the screen", "now", "p", "p after Holm"]]
        rows += [
            [
                c.idea if c.place == "." else c.place,
                c.outcome,
                *map(signed, (c.screen_delta, c.delta_mean)),
                *map(p_text, (c.p_value, c.p_holm)),
            ]
            for c in candidates
        ]
        terminal.display(terminal.table(rows))
    notes = [f"{c.place} is in doubt: {d.message} [{d.code}]" for c in candidates for d in c.doubts]
    notes += [line for c in candidates if c.error for line in f"{c.place} failed: {c.error}".split("\n")]
    notes += [f"{warning.message} [{warning.code}]" for warning in record.warnings]
    if notes:
        print("", *map(plain, notes), sep="\n")
    if folder is not None:
        print(f"\nSaved in {plain(folder)}.")
