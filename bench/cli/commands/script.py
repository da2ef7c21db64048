"""`python -m bench script`: a tuned, paired verdict on two commands, in any framework or language."""

import argparse
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.cli.commands import add_direction, parser_for
from bench.cli.output import DEFAULT_OUT, save_somewhere, show_report
from bench.cli.streams import print_error
from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.protocol import SEEDS
from bench.experiment.backends.programs.request import grid_value, make_plan
from bench.experiment.steps import execute
from bench.report import files
from bench.training.external.runner import Launch

_ABOUT = """\
Tunes two commands alike, runs them on paired seeds, and judges the idea. Each takes {seed} and {lr},
and prints its figures as `name: 0.5`, `name=0.5` or a line of JSON; the last one counts.
No shell reads a command. For a literal brace, write {{ or }}.
"""
_EXAMPLES = """examples:
  python -m bench script --baseline "python train.py --lr {lr} --seed {seed}" \\
      --idea "python train.py --lr {lr} --seed {seed} --act gelu" --select val_loss --score test_loss
  python -m bench script --idea "python train.py --lr {lr} --seed {seed}" --against HEAD \\
      --select val_loss --score test_loss

Exit status: 0 for any verdict, 2 for bad input or a program that fails at its first run.
"""


def main(argv: list[str]) -> int:
    asked = vars(_parser().parse_intermixed_args(argv))
    as_json, out, overrides = asked.pop("json"), asked.pop("out"), asked.pop("launcher")
    out = user_path(out) if out else None
    grid = dict(asked["grid"])
    if len(grid) < len(asked["grid"]):
        raise InputError("--grid names a key twice. List all its values at once, as in --grid dropout=0,0.1.")
    asked["grid"] = grid
    plan = make_plan(**asked)
    files.require_writable(out or DEFAULT_OUT)
    launch = _launcher(overrides, out or DEFAULT_OUT) if overrides else None
    plan = replace(plan, backend=replace(plan.backend, launch=launch))
    report = execute(plan, True, accept=lambda provenance: out and files.require_room(out, provenance))
    folder, obstacle = save_somewhere(report, out)
    if obstacle:
        print_error(f"{obstacle} This run's report is in {folder}.")
    show_report(report, folder, as_json)
    return int(obstacle is not None)


def _launcher(overrides: list[str], root: Path) -> Launch:
    for word in overrides:
        if not word.lstrip("+").startswith(("hydra/launcher=", "hydra.launcher.")):
            raise InputError(
                f'Cannot use {word!r}. Put each command in quotes, as in --idea "python train.py".'
            )
    from bench.cli.batch import launchers  # with it comes Hydra

    overrides = [word.lstrip("+") if word.lstrip("+").startswith("hydra/") else word for word in overrides]
    launchers.require_launcher(overrides, None, root)
    return functools.partial(launchers.launch_calls, overrides=overrides, root=root)


def _rates(text: str) -> list[float]:
    try:
        return list(map(float, text.split(":")))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a range such as 1e-4:1e-1, or one rate, not {text!r}"
        ) from None


def _axis(text: str) -> tuple[str, list[Any]]:
    key, _, values = text.partition("=")
    if not key or not all(map(str.strip, values.split(","))):
        raise argparse.ArgumentTypeError(f"expected a key and its values, as in dropout=0,0.1, not {text!r}")
    return key.strip(), [grid_value(value.strip()) for value in values.split(",")]


def _seeds(text: str) -> int | list[int] | str:
    if text == "auto":
        return text
    try:
        return list(map(int, text.strip("[]").split(","))) if set(text) & set("[,") else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a count, a list such as 3,5,8, or auto, not {text!r}"
        ) from None


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("script", _ABOUT, _EXAMPLES)
    add = parser.add_argument
    add("--idea", required=True, metavar="COMMAND")
    add("--baseline", metavar="COMMAND", help="with --against, the idea's command unless given")
    add("--against", metavar="REVISION", help="run the baseline in a clean copy of this git revision")
    add("--select", metavar="FIGURE", help="by which each seed picks its setting, such as val_loss")
    add("--score", metavar="FIGURE", help="on which the arms are compared, such as test_loss")
    add_direction(parser, "--score")
    add_direction(parser, "--select, where that is another metric", "select_")
    add(
        "--margin",
        type=float,
        metavar="FRACTION",
        help="call the arms equal within this much of the baseline",
    )
    add("--name", help="the idea's, in the report (default: what its command adds)")
    add("--out", metavar="DIR", help="where the report goes (default: a new folder under runs/)")
    add = parser.add_argument_group("tuning").add_argument
    add("--lr", type=_rates, metavar="LOW:HIGH", help="the range of {lr} (default: 1e-4:1e-1), or one rate")
    add(
        "--grid",
        type=_axis,
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="values of {KEY}; repeatable",
    )
    add(
        "--seeds",
        type=_seeds,
        default=SEEDS,
        metavar="N",
        help="a count, a list, or auto (default: %(default)s)",
    )
    add(
        "--trials",
        type=int,
        metavar="N",
        help="settings for each seed of each arm (default: 6, and up to 12 with a grid)",
    )
    add = parser.add_argument_group("running").add_argument
    add(
        "--jobs",
        type=int,
        default=1,
        metavar="N",
        help="runs at a time, each on its own GPU if there are several",
    )
    add("--timeout", type=float, metavar="SECONDS", help="for each run")
    add(
        "--watch",
        action="append",
        default=[],
        metavar="PATH",
        help="a further file or folder that the runs read",
    )
    add(
        "--ignore", action="append", default=[], metavar="PATH", help="a named or tracked one that they write"
    )
    add("--retry", action="store_true", help="run stored crashes and time-outs again")
    add("--no-cache", dest="cache", action="store_false", help="neither use nor keep stored runs")
    add(
        "launcher",
        nargs="*",
        metavar="hydra/launcher=NAME",
        help="such as slurm; then hydra.launcher.KEY=VALUE",
    )
    return parser
