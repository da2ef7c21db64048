"""The process that runs jobs, so that whatever an idea does to it, the batch goes on.

Jobs come on standard input, whose end means stop: the supervisor has asked for that, or has died.
Standard output is the line back, for the result and for the stack after a crash.

On Linux it imports the libraries once and forks for each job. So it stays warm, and yet no idea meets what
another has patched or set. Elsewhere it runs one job.
"""

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn, TextIO

from bench.cli.batch.reads import tell_reads
from bench.cli.streams import guard_streams
from bench.core.interrupts import interrupted_by, signal_main_thread
from bench.core.record import Json
from bench.report.failure import Failure
from bench.training.cache import cache_folder

RESULT = "\x1e"  # begins the line that holds it
ENDED = "\x1f"  # begins the line that holds a forked job's exit status
READ = "\x1d"  # begins a line that names a file which a watched job reads
FORKS = sys.platform == "linux"  # macOS's system libraries do not survive a fork
GRACE_SECONDS = 10.0  # to finish a chunk and save a checkpoint
# A terminal or a scheduler sends these to all of a job's processes. The supervisor decides what they mean.
_GROUP_SIGNALS = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_IMPORTED_AHEAD = (
    "flax.linen",
    "bench.experiment.backends.jax.session",
    "bench.experiment.checks.contract.checkup",
    "bench.cli.output",
)


@dataclass(frozen=True, kw_only=True)
class BatchJob:
    """One experiment of a batch, as plain data that can go to another process or machine."""

    config: Json  # under the command line's keys
    folder: Path  # for its report, or its failure record
    timeout: float | None = None  # seconds
    drop: bool = False
    progress: bool = True
    is_watched: bool = False  # whether to tell which files it reads
    only_checks: bool = False  # whether to run `bench check` in place of the experiment


def main() -> NoReturn:
    for name in _GROUP_SIGNALS:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    orders, line_back = (
        os.fdopen(os.dup(0), "rb"),
        os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace"),
    )
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # an idea that asks for input gets none
    os.dup2(2, 1)
    guard_streams()
    faulthandler.enable(line_back, all_threads=False)
    try:
        _warm_up()
        while True:
            job = pickle.load(orders)
            if not (FORKS and (child := os.fork())):
                _serve(job, orders.fileno(), line_back)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            print(f"\n{ENDED}{status}", file=line_back, flush=True)
    finally:
        os._exit(0)


def _warm_up() -> None:
    """Imports the libraries. No backend may start here, since its threads would not survive the fork."""
    with contextlib.suppress(Exception):  # the job meets the same error, and reports it
        for name in _IMPORTED_AHEAD:
            importlib.import_module(name)
    gc.freeze()  # a collection would write to every page that the jobs share


def _serve(job: BatchJob, orders: int, line_back: TextIO) -> NoReturn:
    told_to_stop = threading.Event()
    try:
        with interrupted_by([signal.SIGINT], only_if=told_to_stop.is_set):
            threading.Thread(target=_await_end, args=(orders, line_back, told_to_stop), daemon=True).start()
            if job.is_watched:
                tell_reads(
                    lambda *read: print(f"\n{READ}{json.dumps(read)}", file=line_back, flush=True),
                    ignored=[job.folder, cache_folder()],
                )
            failure = _attempt(job)
            print(f"\n{RESULT}{json.dumps(failure and failure.to_dict())}", file=line_back, flush=True)
            sys.stdout.flush()
    finally:
        os._exit(0)  # without waiting for threads that the idea left running


def _await_end(orders: int, line_back: TextIO, told_to_stop: threading.Event) -> None:
    os.read(orders, 1)
    try:
        stack = traceback.format_stack(sys._current_frames()[threading.main_thread().ident or 0])
        with contextlib.suppress(OSError):  # nobody may be listening
            print("It was here:\n", *stack[-20:], sep="", file=line_back, flush=True)
        told_to_stop.set()
        signal_main_thread(signal.SIGINT)
        time.sleep(GRACE_SECONDS)
    finally:
        os._exit(1)


def _attempt(job: BatchJob) -> Failure | None:
    try:
        _run(job)
    except (Exception, SystemExit) as error:
        return Failure.from_error(job.config, error)
    return None


def _run(job: BatchJob) -> None:
    from bench.cli.output import displaced_message, save_somewhere
    from bench.core.errors import InputError
    from bench.experiment.backends.jax.request import plan_of
    from bench.experiment.checks.contract.checkup import check_plan
    from bench.experiment.fingerprint.identity import provenance_of
    from bench.experiment.steps import execute
    from bench.report.files import require_room
    from bench.stats.sequential import Dropping

    plan = replace(plan_of(job.config), dropping=Dropping() if job.drop else None)
    if job.only_checks:
        if not (checkup := check_plan(plan)):
            raise InputError(f"The idea fails its check, so do not trust that verdict.\n{checkup}")
        return
    require_room(job.folder, provenance_of(plan))
    folder, obstacle = save_somewhere(execute(plan, job.progress), job.folder)
    if obstacle:
        raise InputError(displaced_message(obstacle, folder))
