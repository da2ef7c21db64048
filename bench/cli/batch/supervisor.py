"""Runs each job in a process of its own, within its time and memory, and says how it ended."""

import contextlib
import itertools
import json
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path

import psutil

from bench.cli.batch.reads import Stamp, changed
from bench.cli.batch.worker import ENDED, FORKS, GRACE_SECONDS, READ, RESULT, BatchJob
from bench.cli.streams import show_cursor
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


class Supervisor(contextlib.AbstractContextManager):
    """Runs jobs in turn. It keeps its worker between them, and replaces one that had to be stopped."""

    def __init__(self, environment: Mapping[str, str] | None = None):
        self._environment = {**os.environ, **(environment or {})}
        self._worker: _Worker | None = None

    def start(self) -> "_Worker":
        """The worker, which imports the libraries while it waits for a job."""
        if self._worker is None or self._worker.process.poll() is not None:
            self._worker = _Worker(self._environment)
        return self._worker

    def run(self, job: BatchJob, stamps: dict[str, Stamp] | None = None) -> Failure | None:
        """Runs a job, and returns None once its report is saved. A failure is recorded in the job's folder.

        A watched job adds each file that it reads to `stamps`, and is killed when one of them changes.
        """
        if failure := _outcome(self.start(), job, {} if stamps is None else stamps):
            failure.try_to_save(job.folder)
        return failure

    def __exit__(self, *exception: object) -> None:
        if self._worker:
            self._worker.stop(GRACE_SECONDS)


class _Worker:
    """A worker process, with what it has said of its current job."""

    def __init__(self, environment: Mapping[str, str]):
        command = [sys.executable, "-P", "-c", _START, _KIT, *sys.path]
        self.process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.said: deque[str] = deque(maxlen=MOST_LINES)
        self.status: int | None = None  # of the job's process, once that has ended
        self._reads = queue.SimpleQueue[tuple[str, Stamp | None]]()
        # A thread, since a process that the idea started may hold the line open.
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        with self.process.stdout as lines:
            for line in (each.decode(errors="replace") for each in lines):
                if line.startswith(ENDED):
                    self.status = int(line.removeprefix(ENDED))
                elif line.startswith(READ):
                    with contextlib.suppress(ValueError):  # killed while it wrote
                        self._reads.put(json.loads(line.removeprefix(READ)))
                elif line != "\n":
                    self.said.append(line)

    def give(self, job: BatchJob) -> None:
        self.said.clear()
        self.status = None
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(pickle.dumps(job))
            self.process.stdin.flush()

    def watch(self, seconds: float, most_bytes: float, stamps: dict[str, Stamp]) -> str | None:
        """Waits until the job ends, and returns the limit that it passed before that, if any.

        All of its processes are watched. Each counts alone, since forked ones share most of their memory.
        """
        began, polls, children = time.monotonic(), itertools.count(), []
        while self.status is None and self.process.poll() is None:
            if time.monotonic() - began > seconds:
                return "timeout"
            self.note_reads(stamps)
            if changed(stamps):
                _kill(self._children() if FORKS else [self.process])  # the worker stays warm if it can
                show_cursor()
            if next(polls) % FAMILY_POLLS == 0:
                children = self._children()
            for process in (self.process, *children):
                with contextlib.suppress(psutil.Error):
                    if process.memory_info().rss > most_bytes:
                        return "memory"
            time.sleep(POLL_SECONDS)
        _kill(children)  # what the idea left running
        return None

    def note_reads(self, stamps: dict[str, Stamp]) -> None:
        while not self._reads.empty():
            file, stamp = self._reads.get()
            if stamp is None:
                stamps.pop(file, None)
            else:
                stamps.setdefault(file, stamp)

    def stop(self, grace: float) -> None:
        """Lets a job save a checkpoint, and then ends the worker and whatever it started."""
        children = self._children()
        has_job = bool(children) or not FORKS
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        try:
            began = time.monotonic()
            while has_job and self.process.poll() is None and time.monotonic() - began < grace:
                time.sleep(POLL_SECONDS)
        finally:
            _kill([*children, *self._children(), self.process])
            self.process.wait()
        self._listener.join(grace)

    def _children(self) -> list[psutil.Process]:
        try:
            return self.process.children(recursive=True)
        except psutil.Error:
            return []


def _kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _outcome(worker: _Worker, job: BatchJob, stamps: dict[str, Stamp]) -> Failure | None:
    most_bytes = limit_of_host() + OWN_BYTES
    worker.give(job)
    breach = worker.watch(job.timeout or math.inf, most_bytes, stamps)
    if breach or worker.status is None:
        worker.stop(0 if breach == "memory" else GRACE_SECONDS)
    worker.note_reads(stamps)
    details, mark, result = "".join(list(worker.said)).partition(RESULT)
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
    status = worker.process.returncode if worker.status is None else worker.status
    return Failure.of(job.config, *_death(status), details)


def _death(status: int) -> tuple[str, str]:
    if status >= 0:
        return "crash", f"Its process ended with the status {status}, and gave no report."
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    if name == "SIGKILL":
        return "memory", "Its process was killed (SIGKILL), as the system does when memory runs out."
    return "crash", f"Its process died of {name}."
