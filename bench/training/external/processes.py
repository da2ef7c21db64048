"""Starts programs, passes their output on, and makes sure that none outlives the kit."""

import contextlib
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.training.external import watchdog
from bench.training.external.metrics import Series
from bench.training.external.reading import Reader

DRAIN_SECONDS = 5.0  # a process that has left its family may hold the output open for ever
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
_WINDOWS_CTRL_C, _WINDOWS_NEW_GROUP = 0xC000013A, 0x200  # a status, and a flag of a new process


@dataclass(frozen=True)
class Outcome:
    """How one run ended."""

    series: Mapping[str, Series] = field(default_factory=dict)  # every metric that it gave, by full name
    seconds: float = 0.0
    failure: str = ""  # as the end of a sentence; empty if it ran to its end
    log: str = ""  # the end of its output
    timed_out: bool = False
    was_killed: bool = False  # by a person, a scheduler or a lack of memory, which may not recur
    read: Mapping[str, str] = field(default_factory=dict)  # fingerprints of its inputs
    read_back: Sequence[str] = ()  # files outside its working copy that it wrote and then read
    is_whole: bool = True  # whether `series` is complete even for names that were not sought
    figures: Mapping[str, float] = field(default_factory=dict)  # the value of each metric that was sought


class Processes(contextlib.AbstractContextManager):
    """The programs that are running. Any thread may call `run`, and leaving the block kills them all."""

    def __init__(self, scratch: Path) -> None:
        """Takes `scratch`, the folder of the working copies, to remove it if this process is killed."""
        self.scratch = scratch
        self._running: set[int] = set()
        self._lock, self._is_over = threading.Lock(), False
        self._watchdog: Any = None

    def run(
        self,
        arguments: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        output: Reader,
        errors: Reader,
        timeout: float | None,
    ) -> Outcome:
        try:
            process = self._start(arguments, folder, environment)
        except OSError as error:
            return Outcome(failure=f"could not be started: {error.strerror}")
        began, late = time.perf_counter(), threading.Event()
        readers = [_reading(process.stdout, output), _reading(process.stderr, errors)]

        def expire() -> None:
            late.set()
            watchdog.end_family(process.pid)

        # `wait(timeout)` would poll, and add up to 50 ms to each run.
        timer = threading.Timer(min(timeout or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        timer.start()
        try:
            status, seconds = process.wait(), time.perf_counter() - began
        finally:
            timer.cancel()
        with self._lock:
            watchdog.end_group(process.pid)
            self._running.discard(process.pid)
            self._tell(-process.pid)
        for reader in readers:
            reader.join(DRAIN_SECONDS)
        log = "\n".join(filter(None, (output.tail, errors.tail)))
        if status == 0:
            return Outcome({}, seconds, log=log)
        if late.is_set():
            return Outcome({}, timeout or 0, f"had not finished after {timeout:g} s", log, timed_out=True)
        # A wrapper reports its child's signal as 128 more.
        name = next((each.name for each in signal.Signals if status in (-each, 128 + each)), None)
        failure = f"died of {name}" if name else f"ended with the status {status}"
        return Outcome(
            {}, seconds, failure, log, was_killed=name in _FROM_OUTSIDE or status == _WINDOWS_CTRL_C
        )

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._is_over = True
            for pid in self._running:
                watchdog.end_family(pid)
                self._tell(-pid)
            if self._watchdog:
                self._tell(0)
                self._watchdog.stdin.close()
                self._watchdog.wait()

    def _start(self, arguments: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Any:
        # In sessions of their own: a Ctrl-C that reached a program would look like a crash of its own.
        apart: dict[str, Any] = {"start_new_session": True, "bufsize": 0}
        apart["creationflags"] = _WINDOWS_NEW_GROUP * (sys.platform == "win32")
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        with self._lock:
            if self._is_over:
                raise KeyboardInterrupt
            self._watchdog = self._watchdog or subprocess.Popen(
                [sys.executable, "-P", watchdog.__file__, self.scratch],
                stdin=pipe,
                stdout=nothing,
                stderr=nothing,
                **apart,
            )
            process = subprocess.Popen(
                arguments, cwd=folder, env=environment, stdin=nothing, stdout=pipe, stderr=pipe, **apart
            )
            self._running.add(process.pid)
            self._tell(process.pid)
        return process

    def _tell(self, number: int) -> None:
        with contextlib.suppress(OSError, ValueError):  # it has gone
            self._watchdog.stdin.write(b"%d\n" % number)


def _reading(stream: Any, reader: Reader) -> threading.Thread:
    def read() -> None:
        with stream:
            while piece := stream.read(1 << 16):
                reader.feed(piece)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread
