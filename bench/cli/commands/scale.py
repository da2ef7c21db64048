"""`python -m bench scale`: score, time and memory of both arms against a size."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

from bench.cli import arguments
from bench.cli.output import in_some_folder, printing_aside, show
from bench.cli.streams import print_error
from bench.cli.tasks import config_of_one
from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.text import plain
from bench.workflows.scale.description import describe, gaps
from bench.workflows.scale.record import DONE, SIZES, USUAL_VALUES, Scaling

HELP = """\
usage: python -m bench scale +idea=NAME [key=value ...] --over NAME [--values N,N,...] [--cost-only] [--json]

Runs the experiment at each value, and gives both arms' score, time and memory as a table, as
scaling.json and as scaling.html. Settings are those of a run, such as track=sequence or out=DIR.

  --over length    sets track.length (track.window for a series)
  --over n_train   sets protocol.n_train
  --over epochs    sets protocol.epochs: does a lead grow, hold or fade with longer training?
  --over lr        sets both arms' learning rate, and tests which arm is less sensitive to it
  --over width     sets that hyperparameter in both arms, and shows their best learning rates; so does
                   --over layers, or any other numeric hyperparameter that both arms have
  --values         the values to run; lr, width and layers have defaults
  --cost-only      only time a few steps of each arm, without tuning or scoring
  --json           print JSON alone

  python -m bench scale +idea=mealy track=sequence --over length --values 64,256,1024 --cost-only

A value that cannot fit in memory is refused with an estimate of its need, and the others still run.
Exit status: 0 if every value was measured, 1 if some were refused or failed, 2 for bad input or if
nothing could be measured.
"""
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_FRACTION = re.compile(r"-?(\d*\.\d+|\d+\.?(?=e))(e[-+]?\d{1,2})?", re.ASCII)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: python -m bench scale --help")


def main(argv: list[str]) -> int:
    if not argv or {"-h", "--help"} & set(argv):
        print(HELP, end="")
        return 0
    flags, given = _parsed(argv)
    config = config_of_one(given, "scale")
    with printing_aside(given.as_json):
        folder, record, is_displaced = _run(flags, config)
    show(describe(record), {**record.to_dict(), "out": str(folder)}, given.as_json, f"Saved in {folder}.")
    if not any(arm.cost or arm.score for point in record.points for arm in point.arms.values()):
        raise InputError(f"Nothing could be measured. {next(gaps(record)).text}")
    return int(is_displaced or any(point.status != DONE for point in record.points))


def _parsed(argv: list[str]) -> tuple[argparse.Namespace, arguments.Arguments]:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--over")
    parser.add_argument("--values", nargs="+", action="extend", default=[])
    parser.add_argument("--cost-only", action="store_true")
    flags, rest = parser.parse_known_args(argv)
    # Settings may follow the values.
    given = arguments.parse([*rest, *(word for word in flags.values if "=" in word)])
    if given.multirun or given.show_config:
        raise InputError("scale takes one idea and one track, and neither -m nor --cfg.")
    listed = " ".join(word for word in flags.values if "=" not in word)
    if not flags.over or not (listed or flags.over in USUAL_VALUES):
        raise InputError("Say what to vary, as in: --over length --values 64,256,1024")
    flags.values = _numbers(listed, flags.over in SIZES) if listed else USUAL_VALUES[flags.over]
    return flags, given


def _numbers(listed: str, are_sizes: bool) -> list[float]:
    words = listed.strip("[]").replace("_", "").replace(",", " ").lower().split()
    numbers = [
        int(word) if _WHOLE.fullmatch(word) else float(word)
        for word in words
        if _WHOLE.fullmatch(word) or _FRACTION.fullmatch(word)
    ]
    are_unfit = are_sizes and not all(isinstance(each, int) and each > 0 for each in numbers)
    if not words or len(numbers) < len(words) or are_unfit:
        wanted = "whole numbers above 0, as in 500,1000,2000" if are_sizes else "numbers, as in 1e-3,0.01,0.1"
        raise InputError(f"--values takes {wanted}, not {listed!r:.80}.")
    return numbers


def _run(flags: argparse.Namespace, config: dict[str, Any]) -> tuple[Path, Scaling, bool]:
    """Runs the study, and returns its folder, its record, and whether another study took `out` first."""
    # JAX is imported only now that the names are known good.
    from bench.training.devices.placement import ask_for_one_device_per_core
    from bench.workflows.scale.request import request_for
    from bench.workflows.scale.study import require_room, reserve, run_study

    ask_for_one_device_per_core()
    request = request_for(config, flags.over, flags.values, flags.cost_only)
    if wanted := user_path(str(config["out"])) if config["out"] else None:
        require_room(wanted, request)
    folder, obstacle = in_some_folder(lambda at: reserve(at, request), wanted, f"scale-{request.over}")
    if obstacle:
        print_error(f"{obstacle} This study goes to {folder}.")
    try:
        record = run_study(request, folder, lambda stage: print(stage, file=sys.stderr, flush=True))
    except KeyboardInterrupt:
        print(f"The finished points are in {plain(folder)}.", file=sys.stderr)
        raise
    return folder, record, obstacle is not None
