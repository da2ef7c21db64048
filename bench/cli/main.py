"""The entry point: picks the command, and turns errors into exit statuses."""

import atexit
import errno
import gc
import importlib
import sys

from bench.cli.signals import Interrupted, ended_by_signals, enforce_signals
from bench.cli.streams import guard_streams, output_error, print_error
from bench.core.errors import InputError, unknown
from bench.version import VERSION

_NAMES = (
    "new",
    "check",
    "watch",
    "guide",
    "compare",
    "audit",
    "board",
    "figure",
    "confirm",
    "rerun",
    "scale",
    "script",
    "gate",
    "cache",
)
COMMANDS = {"list": "listing", **{name: name for name in _NAMES}}  # each with its module in commands/

HELP = """\
pairedbench: does an idea beat a tuned baseline, and for the reason it claims?

Try it
  python -m bench +idea=symplectic track=dynamics                  the full test, in a minute or two
  python -m bench +idea=symplectic track=dynamics protocol=quick   a smoke run
  python -m bench +idea=path/to/mine.py track=dynamics             a file that defines `idea`
  python -m bench +idea=mealy suite=physics                        several tracks, and one verdict
  python -m bench +idea=ideas/ timeout=600 out=runs/screen         every idea file in a folder

Your own idea
  python -m bench new NAME        write NAME.py, a working idea to edit; --kind optimizer or loss for those
  python -m bench check IDEA      find its faults, in seconds; takes track=NAME and --json
  python -m bench watch +idea=FILE protocol=fast    check it and show a verdict at each save
  python -m bench guide           how to write ideas and signatures, in Flax, Equinox or plain JAX

Your own program, in PyTorch or anything else; `script --help` has the rest
  pairedbench script --idea "python train.py --lr {lr} --seed {seed}" --against HEAD \\
      --select val_loss --score test_loss

A search that tries many edits, such as a coding agent's; `gate --help` has the rest
  pairedbench gate init --command "python train.py --seed {seed}" --score val_loss
  pairedbench gate try -m "a wider MLP"      keep or discard, with the share of false keeps bounded

Settings, written key=value
  idea=NAME        what to test; +idea=NAME means the same
  track=NAME       the task (default: dynamics)
  suite=NAME       several tracks in its place: physics, memory, hard or all (16 seeds by default)
  model=NAME       the baseline (default: the track's own)
  protocol=NAME    fair (default), fast, quick, or v1 to replay version 1 reports
  sweep=NAME       where tuning searches
  seeds=8          a count, a list such as [3,5,8], or auto to add seeds until the result is clear
  judge=steps      compare the steps, flops or time that it takes to reach a target, and not the score
  target=0.01      that target, a validation score; by default baseline, what the tuned baseline reaches
  match=auto       resize the baseline to the idea's cost: auto, none, params, flops, time or all
  ablate=true      run the idea without its mechanism even if it does not win; false never does
  margin=0.05      call the arms equal if they differ by less than this fraction of the baseline's score
  effect=0.1       the fraction of the baseline's score that "seeds needed" is worked out for
  cache=false      neither use nor keep trained runs and compiled code (BENCH_CACHE_DIR moves them)
  out=DIR          where the report goes (default: a new folder under runs/)
  GROUP.KEY=VALUE  one value of a group: idea.step=0.2  model.width=32  protocol.epochs=40
  protocol.optimizer=muon  both arms' optimiser: adamw (default), muon, lion or sgd

Batch runs; after an interruption, the same command goes on
  timeout=600          seconds that each experiment may take
  drop=true            give up on an idea that is clearly behind
  hydra/launcher=NAME  slurm, slurm_gpu, parallel, or any of Hydra's; then hydra.launcher.KEY=VALUE
  distributed=true     one experiment over several hosts
  matmul=highest       precision of products on a GPU or TPU: highest, high or default
  deterministic=false  let a GPU give up exact repeats for speed

Flags
  -m, --multirun   run every combination of comma-separated values, into out/IDEA/TRACK
  --config-dir DIR your own Hydra config folder, with groups such as sweep/ and protocol/
  --cfg            print the resolved config, and train nothing
  --json           print the report as JSON, and nothing else
  --version

Other commands
  python -m bench list            the ideas, tracks, suites, protocols and sweeps
  python -m bench board DIR       all saved runs in one table; --out FILE.html, .csv, .md or .tex
                                  --pairs tests every idea against every other
  python -m bench figure DIR NAME a plot for a paper, --out FILE.pdf, .svg or .png; its numbers as .csv
  python -m bench confirm DIR     test the best few of a screen again, on seeds never used before
  python -m bench scale ...       score, time and memory against a size, the rate or another hyperparameter
  python -m bench rerun REPORT    repeat an experiment, and say whether the scores match
  python -m bench cache           what is stored; `cache clear` removes it
  python -m bench compare FILE    the same statistics for scores from any framework
                                  `compare RUN RUN` tests two saved runs' ideas against each other
  python -m bench audit REPORT    recompute a saved report, and name what is wrong with it

Exit status: 0 for any verdict, 1 if part of a batch failed, 2 for bad input or a failed check,
130 after Ctrl-C, 143 after SIGTERM.
"""


def main(argv: list[str] | None = None) -> int:
    if argv is None:  # the process is the kit's own
        guard_streams()  # first, since what is opened next would take a closed stream's descriptor
        enforce_signals()
        # Importing and tracing make millions of objects that live on. Searching them costs about a second.
        gc.set_threshold(50_000, 20, 100)
        atexit.register(gc.freeze)
    try:
        with ended_by_signals():
            status = _dispatch(sys.argv[1:] if argv is None else argv)
            return _status_of_output() or status
    except InputError as error:
        print_error(error)
        return 2
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", file=sys.stderr)
        return interrupt.status if isinstance(interrupt, Interrupted) else 130
    except SystemExit:  # argparse's, after it has printed its help
        if status := _status_of_output():
            return status
        raise


def _status_of_output() -> int:
    if (error := output_error()) is None:
        return 0
    if isinstance(error, BrokenPipeError):  # the reader has gone, as `head` does
        return 141  # as for any program that SIGPIPE ends
    cause = "It is closed" if error.errno == errno.EBADF else error.strerror
    print_error(f"Cannot write to standard output: {cause}. Files that the command saves are not affected.")
    return 2


def _dispatch(argv: list[str]) -> int:
    if argv and argv[0] in COMMANDS:
        return importlib.import_module(f"bench.cli.commands.{COMMANDS[argv[0]]}").main(argv[1:])
    if not argv or argv == ["help"] or {"-h", "--help"} & set(argv):
        print(HELP, end="")
        return 0
    if "--version" in argv:
        print(f"pairedbench {VERSION}")
        return 0
    if "=" not in argv[0] and not argv[0].startswith("-"):
        raise InputError(f"{unknown('command', argv[0], COMMANDS)} To test an idea, write idea=NAME.")
    return importlib.import_module("bench.cli.experiments").main(argv)
