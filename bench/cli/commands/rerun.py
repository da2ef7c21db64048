"""`python -m bench rerun REPORT`: computes a saved experiment again, and compares the two."""

import argparse
import sys
from pathlib import Path

from bench.cli.commands import parser_for
from bench.cli.output import displaced_message, printing_aside, save_somewhere, show
from bench.core.errors import InputError, require_number
from bench.core.files import user_path
from bench.core.record import json_safe
from bench.core.text import plain
from bench.report import files
from bench.report.provenance import PARTS
from bench.report.record import RunRecord
from bench.report.report import load, record_of, save_alone
from bench.workflows.rerun import request
from bench.workflows.rerun.agreement import DIFFERENT, TOLERANCE, agreement, describe
from bench.workflows.rerun.rebuild import repeated

_ABOUT = """\
Computes an experiment again from its report, with no cache, and says whether the scores match.
Your own code and data are used only if you name them, as you did for the run:

  python -m bench rerun runs/mine idea=mine.py track.path=data.csv
"""
_STATUS = "Exit status: 0 if the scores match, exactly or within rounding; 1 if not; 2 for bad input."


def main(argv: list[str]) -> int:
    given = _parser().parse_intermixed_args(argv)
    require_number("--tolerance", given.tolerance, zero=True)
    saved = record_of(original := load(given.report))
    request.require_consent([saved], given.run_commands)
    config = request.config_with(saved, _files(saved, request.named_files(given.files)))
    if out := given.out and user_path(given.out):
        files.require_empty(out)  # a repeat may differ, so it cannot share even its own experiment's folder
    with printing_aside(given.json):
        edits, report = repeated(original, config)
    found = agreement(saved, record_of(report), edits, given.tolerance)
    show(describe(found, record_of(report)), {**json_safe(found), "report": report.to_dict()}, given.json)
    if out:
        folder, obstacle = save_somewhere(report, out, save_alone)
        if obstacle:
            raise InputError(displaced_message(obstacle, folder))
        print(f"\nSaved in {plain(folder)}.", file=sys.stderr if given.json else sys.stdout)
    return int(found.match == DIFFERENT)


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("rerun", _ABOUT, _STATUS)
    parser.add_argument("report", metavar="REPORT", help="a run's folder, or its report file")
    parser.add_argument(
        "files",
        metavar="KEY=FILE",
        nargs="*",
        default=[],
        help="your files that the run used, as idea=, model=, track=, track.path= and so on",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=TOLERANCE,
        metavar="FRACTION",
        help="the largest relative difference between scores that counts as rounding (default: %(default)s)",
    )
    parser.add_argument("--out", metavar="DIR", help="save the new report in this folder")
    parser.add_argument(
        request.RUN_COMMANDS,
        action="store_true",
        help="allow the commands that are stored in a `script` report to run",
    )
    return parser


def _files(saved: RunRecord, named: request.NamedFiles) -> dict[request.Need, Path]:
    needs = list(request.needs(saved))
    for key, paths in named.items():
        if key not in [need.key for need in needs]:
            raise InputError(f"The report used no file of yours as {key}. Leave {key}= out.")
        # From a folder, the report would choose which file runs.
        if len(paths) > 1 or (key in PARTS and paths[0].is_dir()):
            raise InputError(f"rerun takes one file as {key}, not several or a folder.")
    return request.files_for(needs, named)
