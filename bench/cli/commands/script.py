"""`pairedbench script`: a tuned, paired verdict on two commands, in any framework or language."""

import argparse
import contextlib
import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.cli.commands import add_direction, parser_for
from bench.cli.output import DEFAULT_OUT, save_report, show, show_report
from bench.core.errors import Dropped, InputError
from bench.core.files import user_path
from bench.core.protocol import SEEDS
from bench.core.record import dumps
from bench.experiment.backends.programs import preview
from bench.experiment.backends.programs.backend import ProgramPlan
from bench.experiment.backends.programs.records import LOG_SPAN
from bench.experiment.backends.programs.request import grid_value, make_plan
from bench.experiment.steps import execute
from bench.report import files
from bench.report.document.blocks import Document, Header
from bench.report.failure import Failure
from bench.report.provenance import Provenance
from bench.report.reading import REPORT, read_report
from bench.stats.sequential import Dropping
from bench.training.external.credentials import Secrets
from bench.training.external.runner import FirstRunFailed, Launch
from bench.training.external.stored import TRACK

_ABOUT = """\
Tunes two commands alike, runs them on paired seeds, and judges the idea. Each run has its own copy of
the working tree. A command takes {seed} and {lr}, and perhaps {out}, an empty folder. No shell reads
it. For a literal brace, write {{ or }}.

A metric is a name as the program prints it, and its last value counts. For another value, write
min:NAME, max:NAME or mean20:NAME. --preview shows the names.
"""
_EXAMPLES = """examples:
  pairedbench script --baseline "python train.py --lr {lr} --seed {seed}" \\
      --idea "python train.py --lr {lr} --seed {seed} --act gelu" --select val_loss --score test_loss
  pairedbench script --idea "python train.py --lr {lr}" --replace 'train.py:1337={seed}' \\
      --against HEAD --select 'min:val loss' --score 'test loss'

Exit status: 0 for any verdict or a dropped idea, 2 for bad input or a program that fails at its first run.
"""


def main(argv: list[str]) -> int:
    asked = options_of(_parser().parse_intermixed_args(argv))
    as_json, out, overrides, drop = (asked.pop(key) for key in ("json", "out", "launcher", "drop"))
    out = user_path(out) if out else None
    plan = make_plan(**asked)
    files.require_writable(out or DEFAULT_OUT)
    launch = launcher(overrides, out or DEFAULT_OUT) if overrides else None
    backend = replace(plan.backend, launch=launch, inputs=_inputs_of_report_in(out))
    plan = replace(plan, backend=backend, dropping=Dropping() if drop else None)
    return show_preview(plan, as_json) if asked["preview"] else _judge(plan, out, as_json)


def options_of(given: argparse.Namespace) -> dict[str, Any]:
    asked = dict(vars(given))
    for option in ("grid", "figure"):
        if len(dict(asked[option])) < len(asked[option]):
            raise InputError(f"--{option} has one name twice. Give each once, a grid's with all its values.")
        asked[option] = dict(asked[option])
    return asked


def show_preview(plan: ProgramPlan, as_json: bool) -> int:
    result = preview.preview(plan)
    show(preview.describe(result), result.to_dict(), as_json)
    return 0 if result.is_sound else 2


def _judge(plan: ProgramPlan, out: Path | None, as_json: bool) -> int:
    config: dict[str, Any] = {"idea": {"name": plan.idea.name}, "track": {"name": TRACK}}
    patch = ""

    def accept(provenance: Provenance) -> None:
        nonlocal patch
        config.update(provenance.config.to_dict())
        patch = provenance.external.patch if provenance.external else ""
        if out:
            files.require_room(out, provenance)

    try:
        report = execute(plan, True, accept=accept)
    except (Dropped, InputError) as error:
        failure = Failure.from_error(config, error).replace(idea=plan.idea.name, details="", patch=patch)
        failure = failure.replace(reason="crash") if isinstance(error, FirstRunFailed) else failure
        if out and isinstance(error, Dropped | FirstRunFailed):  # so that a board counts it
            failure.try_to_save(out)
        if failure.is_dropped:
            show(
                Document("", [Header(f"{failure.idea} was dropped.", failure.message)]),
                failure.to_dict(),
                as_json,
            )
            return 0
        print(dumps(failure.to_dict()) * as_json, end="")
        raise
    folder, is_displaced = save_report(report, out)
    show_report(report, folder, as_json)
    return int(is_displaced)


def _inputs_of_report_in(out: Path | None) -> dict[str, list[str]]:
    """The inputs of the report in `out`, which tell before any run whether it is of this experiment."""
    with contextlib.suppress(InputError):  # `require_room` will say so
        if out and (out / REPORT).is_file() and (external := read_report(out / REPORT).provenance.external):
            return external.inputs
    return {}


def launcher(overrides: Sequence[str], root: Path) -> Launch:
    for word in overrides:
        if not word.lstrip("+").startswith(("hydra/launcher=", "hydra.launcher.")):
            shown = Secrets().taken_from_words([word])[0]
            raise InputError(f'Cannot use {shown!r}. Put each command in quotes, as in --idea "python a.py".')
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


def _axis(text: str) -> tuple[str, Any]:
    key, _, values = text.partition("=")
    if span := re.fullmatch(r"([-+.\de]+):([-+.\de]+)(?::(log|linear))?", values.strip(), re.IGNORECASE):
        with contextlib.suppress(ValueError):  # words, after all
            low, high = (
                int(end) if re.fullmatch(r"[-+]?\d+", end) else float(end) for end in span.groups()[:2]
            )
            is_log = span[3] == "log" if span[3] else 0 < LOG_SPAN * low <= high
            return key.strip(), {"low": low, "high": high, "log": is_log}
    listed = [value.strip() for value in values.removesuffix(",").split(",")]
    if not key or not all(listed):
        raise argparse.ArgumentTypeError(
            f"expected values, as in dropout=0,0.1, or a range, as in wd=1e-4:1e-1, not {text!r}"
        )
    return key.strip(), list(map(grid_value, listed))


def _figure(text: str) -> tuple[str, str]:
    name, _, pattern = text.partition("=")
    if not name.strip() or not pattern:
        raise argparse.ArgumentTypeError(
            f"expected a name and a pattern, as in 'acc=got (\\d+)%', not {text!r}"
        )
    return name.strip(), pattern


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
    parser.prog = "pairedbench script"  # `python -m bench` would run a project's own bench.py
    add = parser.add_argument
    add("--idea", required=True, metavar="COMMAND", help="the idea's command")
    add(
        "--baseline",
        metavar="COMMAND",
        help="the baseline's command (default with --against: the idea's command)",
    )
    add("--against", metavar="REVISION", help="run the baseline at this git revision")
    add_options(parser)
    return parser


def add_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that say what a program prints and how it runs, which the gate takes too."""
    add = parser.add_argument
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    add(
        "--replace",
        **repeatable,
        metavar="FILE:OLD=NEW",
        help="replace text in each run's copy of a file, as in 'train.py:1337={seed}'",
    )
    add(
        "--preview",
        action="store_true",
        help="run once, and show the metrics found and the time that the experiment would take",
    )
    add(
        "--select", metavar="METRIC", help="the metric by which each seed picks its setting, such as val_loss"
    )
    add("--score", metavar="METRIC", help="the metric on which the arms are compared, such as test_loss")
    add(
        "--figure",
        type=_figure,
        **repeatable,
        metavar="NAME=PATTERN",
        help="define a metric by a regular expression with one group, matched in the program's output",
    )
    add(
        "--read",
        **repeatable,
        metavar="FILE",
        help="read metrics from this JSON or CSV file, such as '{out}/metrics.json'",
    )
    add_direction(parser, "--score")
    add_direction(parser, "--select, where that is another metric", "select_")
    add(
        "--margin",
        type=float,
        metavar="FRACTION",
        help="call the arms equal if they differ by less than this fraction of the baseline's score",
    )
    add("--name", help="the idea's name in the report (default: what its command adds)")
    add("--out", metavar="DIR", help="the report's folder (default: a new folder under runs/)")
    add = parser.add_argument_group("tuning").add_argument
    add(
        "--lr",
        type=_rates,
        metavar="LOW:HIGH",
        help="the range of learning rates for {lr} (default: 1e-4:1e-1), or a single rate that is not tuned",
    )
    add(
        "--grid",
        type=_axis,
        **repeatable,
        metavar="KEY=A,B",
        help="tune {KEY} over these values, or over a range LOW:HIGH",
    )
    add("--drop", action="store_true", help="give up early on an idea that is clearly behind")
    add(
        "--seeds",
        type=_seeds,
        default=SEEDS,
        metavar="N",
        help="the number of seeds, a list such as 3,5,8, or auto (default: %(default)s)",
    )
    add(
        "--trials",
        type=int,
        metavar="N",
        help="the number of settings to try for each seed of each arm (default: 6, and up to 12 with a grid)",
    )
    add = parser.add_argument_group("running").add_argument
    add(
        "--jobs",
        type=int,
        default=1,
        metavar="N",
        help="the number of runs at a time, each on its own GPU if there are several (default: 1)",
    )
    add("--timeout", type=float, metavar="SECONDS", help="the time limit for each run")
    add(
        "--share",
        **repeatable,
        metavar="PATH",
        help="a file or folder that all runs may write to, such as a download",
    )
    add(
        "--watch",
        **repeatable,
        metavar="PATH",
        help="a further input; stored runs are not reused once it changes",
    )
    add("--ignore", **repeatable, metavar="PATH", help="an input whose changes do not invalidate stored runs")
    add("--retry", action="store_true", help="run stored crashes and time-outs again")
    add("--no-cache", dest="cache", action="store_false", help="neither use nor keep stored runs")
    add(
        "launcher",
        nargs="*",
        metavar="hydra/launcher=NAME",
        help="send the runs to a Hydra launcher such as slurm, with its options as hydra.launcher.KEY=VALUE",
    )
