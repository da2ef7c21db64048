"""`pairedbench gate`: keep or discard each edit of a search, with the share of false keeps bounded."""

import argparse
import functools
import inspect
import sys
from typing import Any

from bench.cli.commands import parser_for, script
from bench.cli.output import DEFAULT_OUT, print_result, printing_aside, save_report, show
from bench.core.errors import InputError, unknown
from bench.core.files import user_path
from bench.core.text import plain, quoted
from bench.experiment.backends.programs.request import make_plan
from bench.report import files
from bench.report.document import terminal
from bench.report.document.blocks import Document
from bench.training.cache import section_folder
from bench.workflows.gate import description
from bench.workflows.gate.gate import Gate
from bench.workflows.gate.ledger import CRASH, DISCARD, KEEP

HELP = """\
usage: pairedbench gate COMMAND ...

Keeps or discards each edit of a search. At most 5% of its keeps are expected to be false, however many
edits are tried. It never changes your tree or your repository's history.

  init     start a search, with the present tree as the incumbent (the program to beat)
             pairedbench gate init --command "python train.py --seed {seed}" --score loss --protect eval.py
             pairedbench gate init --idea mine.py track=text
  try      judge the present tree against the incumbent
             pairedbench gate try -m "a wider MLP" --json
  log      show what was tried; `log N` shows one try, and --out FILE.html writes a page
  close    compare the last incumbent with the first, in an ordinary report
  replay   judge each commit of a finished search: pairedbench gate replay main..HEAD
  guide    print instructions for a coding agent

Each has its own --help. Exit status of `try`: 0 keep, 3 discard, 4 the candidate crashed, 2 bad input.
"""
_STATUS = {KEEP: 0, DISCARD: 3, CRASH: 4}
_FOR_IDEAS_TOO = ("alpha", "protect", "editable", "timeout", "name", "out")


def main(argv: list[str]) -> int:
    commands = {"init": _init, "try": _try, "log": _log, "close": _close, "replay": _replay, "guide": _guide}
    if not argv or argv[0] in ("-h", "--help", "help"):
        print(HELP, end="")
        return 0
    if argv[0] not in commands:
        raise unknown("command of the gate", argv[0], commands)
    parser = parser_for(f"gate {argv[0]}", inspect.getdoc(commands[argv[0]]) or "")
    parser.prog = f"pairedbench gate {argv[0]}"
    parser.add_argument("--ledger", metavar="DIR", help="the ledger's folder (default: inside .git)")
    return commands[argv[0]](parser, argv[1:])


def _init(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Starts a search. It tunes the incumbent's learning rate once, and runs it on four seeds.

    Tries are decided by --select, or without it by --score. --seeds, --margin, --name and --out are for
    `close`, which compares --score.
    """
    _add_rules(parser)
    parser.add_argument(
        "--against",
        metavar="REVISION",
        help="take this git revision as the first incumbent, not the working tree",
    )
    _add_new_data(parser)
    given = parser.parse_intermixed_args(argv)
    gate, options = _gate(given), _options(parser, given)
    if options.pop("preview", False):
        own = {
            key: value
            for key, value in options.items()
            if key not in ("alpha", "protect", "editable", "out", "launcher")
        }
        print("The runs and the time below are those of `close`. A try takes 1 to 70 runs.", file=sys.stderr)
        return script.show_preview(make_plan(own.pop("command", ""), **own, preview=True), given.json)
    with printing_aside(given.json):
        log = gate.init(against=given.against, new_data=given.new_data, **options).log()
    show(
        description.of_start(log.ledger, str(gate.path)),
        log.to_dict() | {"ledger": str(gate.path)},
        given.json,
    )
    return 0


def _try(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Judges the present tree against the incumbent. Exit status: 0 keep, 3 discard, 4 crash, 2 bad input."""
    add = parser.add_argument
    add("-m", "--note", "--message", default="", help="what the edit does, for the log")
    add(
        "--margin",
        type=float,
        default=0.0,
        help="keep the edit if it is worse by no more than this, in the metric's own units",
    )
    add("--lr", type=float, metavar="RATE", help="the candidate's learning rate (default: the incumbent's)")
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="the time limit for each run (default: that of init, or ten times the incumbent's slowest run)",
    )
    add("--retry", action="store_true", help="run the edit again if its stored answer is a crash")
    _add_new_data(parser)
    given = parser.parse_args(argv)
    asked = {key: getattr(given, key) for key in ("margin", "lr", "timeout", "retry", "new_data")}
    with printing_aside(given.json):
        answer = _gate(given).try_edit(given.note, **asked)
    print_result(answer, given.json)
    return _STATUS[answer.decision]


def _log(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Shows what was tried. It runs nothing."""
    parser.add_argument("number", nargs="?", type=int, metavar="N", help="show this try, with its patch")
    parser.add_argument("--patch", action="store_true", help="print that try's patch alone, for `git apply`")
    parser.add_argument("--out", metavar="FILE.html", help="also write the search as an HTML page")
    given = parser.parse_args(argv)
    log = _gate(given).log()
    if given.patch and given.number is None:
        raise InputError("--patch needs the number of a try, as in `gate log 3 --patch`.")
    attempt = None if given.number is None else log.entry(given.number)
    if given.out:
        log.save(given.out)
        print(f"Saved {plain(given.out)}.", file=sys.stderr)
    if attempt and given.patch and not sys.stdout.isatty():
        sys.stdout.buffer.write(attempt.patch.encode())
    else:
        document = description.of_try(log.ledger, attempt) if attempt else description.of_search(log.ledger)
        show(document, log.to_dict(given.number), given.json)
    return 0


def _close(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Runs the last incumbent against the first, on new seeds, and saves the report.

    If the command has {lr}, both are tuned.
    """
    parser.add_argument(
        "--out", metavar="DIR", help="the report's folder (default: a new folder under runs/)"
    )
    _add_new_data(parser)
    given = parser.parse_args(argv)
    return _closed(_gate(given, progress=True), given, with_log=False)


def _replay(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Judges each commit of a finished search against the one before, and then measures their total gain.

    It takes the options of `init`. Without any, it takes those of the gate here or in --ledger, and leaves
    that gate as it is.
    """
    parser.add_argument("revisions", metavar="FROM..TO", help="the range of commits, such as main..HEAD")
    _add_rules(parser)
    _add_new_data(parser)
    given = parser.parse_intermixed_args(argv)
    options = {key: value for key, value in _options(parser, given).items() if key != "out"}
    files.require_writable(user_path(given.out or DEFAULT_OUT))
    with printing_aside(given.json):
        gate = _gate(given).replay(given.revisions, new_data=given.new_data, **options)
    status = _closed(gate, given, with_log=True)
    print(
        plain(f"For a page: pairedbench gate log --ledger {quoted(str(gate.path))} --out replay.html"),
        file=sys.stderr,
    )
    return status


def _guide(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Prints a page that a coding agent can follow unaided."""
    parser.parse_args(argv)
    terminal.tolerate_any_letter()
    print(Gate.guide(), end="")
    return 0


def _closed(gate: Gate, given: argparse.Namespace, with_log: bool) -> int:
    log = gate.log()
    if not log.ledger.incumbent.made_by:
        nothing = "Nothing was kept, so the search has gained nothing, and there is no report."
        show(description.of_search(log.ledger), {"gate": log.to_dict()}, given.json, nothing)
        return 0
    out = user_path(wanted) if (wanted := given.out or log.ledger.rules.out) else None
    files.require_writable(out or DEFAULT_OUT)
    with printing_aside(given.json):
        closed = gate.close(new_data=given.new_data)
    folder, is_displaced = save_report(closed.report, out)
    document: Document = description.of_search(closed.log.ledger) if with_log else closed.document()
    show(document, closed.to_dict(), given.json, f"The report is saved in {folder}.")
    return int(is_displaced)


def _gate(given: argparse.Namespace, progress: bool | None = None) -> Gate:
    gate = Gate(given.ledger, progress=progress)
    gate.launcher = functools.partial(script.launcher, root=section_folder("launcher"))
    return gate


def _add_rules(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--command", help='the command that trains the program, as in "python train.py --seed {seed}"')
    add(
        "--idea",
        metavar="FILE",
        help="a JAX idea's file to search instead of a program, followed by settings such as track=text",
    )
    add("--config-dir", metavar="DIR", help="your own Hydra config folder, for use with --idea")
    add("--alpha", type=float, help="the bound on the expected share of false keeps (default: 0.05)")
    add("--protect", action="append", metavar="PATH", help="a file or folder that no kept edit may change")
    add(
        "--editable",
        action="append",
        metavar="PATH",
        help="a file or folder that edits may change, although it is neither code nor configuration",
    )
    script.add_options(parser)


def _add_new_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--new-data", action="store_true", help="accept that the data has changed, and use it in both arms"
    )


def _options(parser: argparse.ArgumentParser, given: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `Gate.init` that were given."""
    apart = ("json", "ledger", "against", "revisions", "new_data", "drop")  # every try drops what is behind
    options = {key: value for key, value in script.options_of(given).items() if key not in apart}
    options = {key: value for key, value in options.items() if value not in (parser.get_default(key), {}, [])}
    if "idea" not in options or "command" in options:
        return options
    if "{seed}" in given.idea:
        raise InputError("--idea takes a JAX idea's file. Give a program with --command.")
    from bench.cli import arguments, tasks  # with them comes Hydra

    for key in options.keys() - {*_FOR_IDEAS_TOO, "idea", "launcher", "config_dir"}:
        raise InputError(
            f"--{key.replace('_', '-')} is for a program. An idea takes settings, such as seeds=16."
        )
    words = [
        f"idea={given.idea}",
        *given.launcher,
        *(["--config-dir", given.config_dir] if given.config_dir else []),
    ]
    config = tasks.config_of_one(arguments.parse(words), "The gate")
    settings = {
        "baseline" if key == "model" else key: value for key, value in config.items() if value is not None
    }
    settings = {key: value for key, value in settings.items() if key not in ("drop", "distributed")}
    return settings | {key: options[key] for key in _FOR_IDEAS_TOO if key in options}
