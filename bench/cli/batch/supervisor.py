"""Runs a job in a process of its own, within its time and memory, and says how it ended."""

import contextlib
import itertools
import json
import math
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from pathlib import Path

import psutil

from bench.cli.batch.worker import GRACE_SECONDS, RESULT, BatchJob
from bench.core.text import readable_size
from bench.report.failure import Failure
from bench.training.devices.memory import limit_of_host

POLL_SECONDS = 0.1
FAMILY_POLLS = 10  # finding a process's children means reading every process of the machine
OWN_BYTES = 2e9  # what Python and the compiler may take beside the programs
MOST_LINES = 200
# With this process's kit and search path: `bench` may be a checkout that is not installed, and the path may
# hold a folder with a user's own bench.py.
_KIT = str(Path(__file__).parents[3])
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:]; "
    "import bench; del sys.argv[1:], sys.path[0]; from bench.cli.batch.worker import main; main()"
)


def supervise(job: BatchJob) -> Failure | None:
    """None once the report is saved. A failure is recorded in the job's folder."""
    if failure := _outcome(job):
        failure.try_to_save(job.folder)
    return failure


def _outcome(job: BatchJob) -> Failure | None:
    most_bytes = limit_of_host() + OWN_BYTES
    said: deque[bytes] = deque(maxlen=MOST_LINES)
    worker = psutil.Popen(
        [sys.executable, "-P", "-c", _START, _KIT, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    # A thread, since a process that the idea started may hold the line open.
    listener = threading.Thread(target=said.extend, args=(worker.stdout,), daemon=True)
    listener.start()
    breach = None
    try:
        with contextlib.suppress(BrokenPipeError):
            worker.stdin.write(pickle.dumps(job))
            worker.stdin.flush()
        breach = _watch(worker, job.timeout or math.inf, most_bytes)
    finally:
        _stop(worker, 0 if breach == "memory" else GRACE_SECONDS)
    listener.join(GRACE_SECONDS)
    details, mark, result = b"".join(list(said)).decode(errors="replace").partition(RESULT)
    if mark:
        with contextlib.suppress(ValueError):  # killed while it wrote
            fields = json.loads(result.partition("\n")[0])
            if not (breach and fields):  # an idea may turn the interrupt into an error of its own
                return fields and Failure(**fields)
    if breach == "timeout":
        return Failure.of(
            job.config, "timeout", f"It had not finished after timeout={job.timeout:g} seconds.", details
        )
    if breach == "memory":
        return Failure.of(
            job.config, "memory", f"It was stopped when it held over {readable_size(most_bytes)} of memory."
        )
    return Failure.of(job.config, *_death(worker.returncode), details)


def _watch(worker: psutil.Popen, seconds: float, most_bytes: float) -> str | None:
    """Until it ends, or passes a limit.

    Its children are watched too: on Windows, a virtual environment's Python only starts the real one.
    Each counts alone, since forked processes share most of their memory.
    """
    began, polls, family = time.monotonic(), itertools.count(), []
    while worker.poll() is None:
        if time.monotonic() - began > seconds:
            return "timeout"
        if next(polls) % FAMILY_POLLS == 0:
            family = _family(worker)
        for process in family:
            with contextlib.suppress(psutil.Error):
                if process.memory_info().rss > most_bytes:
                    return "memory"
        time.sleep(POLL_SECONDS)
    return None


def _family(worker: psutil.Popen) -> list[psutil.Process]:
    try:
        return [worker, *worker.children(recursive=True)]
    except psutil.Error:
        return [worker]


def _stop(worker: psutil.Popen, grace: float) -> None:
    """Lets it save a checkpoint, and then ends it and whatever it started."""
    family = _family(worker)
    with contextlib.suppress(OSError):
        worker.stdin.close()
    try:
        began = time.monotonic()
        while worker.poll() is None and time.monotonic() - began < grace:
            time.sleep(POLL_SECONDS)
    finally:
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        worker.wait()


def _death(status: int) -> tuple[str, str]:
    if status >= 0:
        return "crash", f"Its process ended with the status {status}, and gave no report."
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    if name == "SIGKILL":
        return "memory", "Its process was killed (SIGKILL), as the system does when memory runs out."
    return "crash", f"Its process died of {name}."
