"""`python -m bench rerun REPORT`: computes a saved experiment again, and compares the two."""

import argparse
import sys
from pathlib import Path

from bench.cli.experiments import printing_aside
from bench.core.errors import InputError, require_number
from bench.core.files import user_path
from bench.core.record import dumps
from bench.core.text import number, plain, settings
from bench.report import files
from bench.report.reading import read_report
from bench.report.render import terminal
from bench.report.view import View
from bench.workflows.rerun import request
from bench.workflows.rerun.agreement import DIFFERENT, EXACT, ROUNDING, TOLERANCE, Agreement, agreement

_ABOUT = """\
Computes an experiment again from its report, with no cache, and says whether the scores match.
Your own code and data are used only if you name them, as you did for the run:

  python -m bench rerun runs/mine idea=mine.py track.path=data.csv
"""
_STATUS = "Exit status: 0 if the scores match, exactly or within rounding; 1 if not; 2 for bad input."
_HEADLINES = {
    EXACT: "The scores match exactly.",
    ROUNDING: "The scores match within rounding.",
    DIFFERENT: "The result does not match.",
}


def main(argv: list[str]) -> int:
    given = _parser().parse_intermixed_args(argv)
    require_number("--tolerance", given.tolerance, zero=True)
    saved = View(read_report(user_path(given.report)))
    config = request.config_with(saved, _files(saved, request.named_files(given.files)))
    out = given.out and _free(user_path(given.out))

    # JAX is imported only now that the request is known good.
    from bench.experiment.running import execute
    from bench.workflows.rerun.rebuild import plan_again

    with printing_aside(given.json):
        report = execute(plan_again(saved, {**config, "cache": False}), progress=True)
    fresh = View(report.to_dict())
    found = agreement(saved, fresh, given.tolerance)
    if given.json:
        print(dumps({**found.to_dict(), "report": fresh.content}), end="")
    else:
        _show(found, fresh)
    if out:
        print(f"\nSaved in {plain(report.save(out))}.", file=sys.stderr if given.json else sys.stdout)
    return int(found.match == DIFFERENT)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench rerun",
        description=_ABOUT,
        epilog=_STATUS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("report", metavar="REPORT", help="a run's folder, or its report")
    parser.add_argument(
        "files", metavar="KEY=FILE", nargs="*", default=[], help="idea, model, track, track.path, ..."
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=TOLERANCE,
        metavar="PART",
        help="the part of a score that counts as rounding (default: %(default)s)",
    )
    parser.add_argument("--out", metavar="DIR", help="save the new run there")
    parser.add_argument("--json", action="store_true", help="print JSON alone")
    return parser


def _files(saved: View, named: request.Named) -> dict[request.Need, Path]:
    needs = list(request.needs(saved))
    for key, paths in named.items():
        if key not in [need.key for need in needs]:
            raise InputError(f"The report used no file of yours as {key}. Leave {key}= out.")
        # From a folder, the report would choose which file runs.
        if len(paths) > 1 or (key in request.CODE and paths[0].is_dir()):
            raise InputError(f"rerun takes one file as {key}, not several or a folder.")
    return request.files_for(needs, named)


def _free(out: Path) -> Path:
    """A repeat may differ, so it cannot share a folder even with its own experiment."""
    files.require_writable(out)
    if out.is_dir() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Give --out a new folder.")
    return out


def _show(found: Agreement, fresh: View) -> None:
    def cell(value: object) -> str:
        return settings(value) if isinstance(value, dict) else "none" if value is None else str(value)

    terminal.console_for_stdout()  # so that a name which the pipe cannot encode is no error
    print(_HEADLINES[found.match], plain(f"{fresh.title}: {fresh.practical_verdict}."))
    if found.match != EXACT:
        gaps = [
            [role, "not the same seeds" if gap is None else number(gap)] for role, gap in found.gaps.items()
        ]
        print()
        terminal.display(
            terminal.table([["arm", f"largest relative gap (rounding: {found.tolerance:g})"], *gaps])
        )
    if changes := [*found.results, *found.conditions]:
        rows = [[change.what, cell(change.saved), cell(change.now)] for change in changes]
        print()
        terminal.display(terminal.table([["differs", "saved", "now"], *rows]))
    if found.match == DIFFERENT and not found.conditions:
        print(
            "\nThe recorded code, data, versions and device are the same. Look for an edit to something that"
            "\nthe idea imports, randomness outside its keys, another processor, or an edit to the report."
        )
