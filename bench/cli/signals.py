"""What Ctrl-C and SIGTERM do to a command: it unwinds and saves what it trains, within a time limit."""

import contextlib
import os
import signal
import socket
import threading
import time
from typing import NoReturn

from bench.cli.streams import show_cursor
from bench.core.interrupts import ECHO_SECONDS, interrupted_by

LIMIT_SECONDS = 15.0  # more than a batch gives its worker
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """Raised for Ctrl-C and SIGTERM alike, so that both save the same work."""

    def __init__(self, number: int):
        super().__init__()
        self.status = 128 + number


def ended_by_signals() -> contextlib.AbstractContextManager[None]:
    return interrupted_by(_heeded(), Interrupted)


def enforce_signals() -> None:
    """Makes a signal end the kit's own process, even where Python cannot unwind.

    Compiled code may never return to run a handler, and at exit Python waits for its threads. So a thread
    hears of each signal directly from the system's handler.
    """
    heard: list[int] = []
    for number in _heeded():  # in force before and after the command, when there is nothing to save
        signal.signal(number, lambda number, frame: _exit_now([*heard, number][0]))
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_watch, args=(reader, heard), name="signals", daemon=True).start()
    if hasattr(os, "register_at_fork"):  # a signal to a process that an idea forks is not ours
        os.register_at_fork(
            before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS),
            after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS),
            after_in_child=_release_child,
        )


def _heeded() -> list[int]:
    """A shell starts a background job with Ctrl-C ignored, since the key is meant for another program."""
    return [signal.SIGTERM] if signal.getsignal(signal.SIGINT) is signal.SIG_IGN else list(_SIGNALS)


def _watch(reader: socket.socket, heard: list[int]) -> None:
    while (first := reader.recv(1)[0]) not in _SIGNALS:
        pass
    heard.append(first)
    began = time.monotonic()
    with contextlib.suppress(TimeoutError):
        while (left := began + LIMIT_SECONDS - time.monotonic()) > 0:
            reader.settimeout(left)
            if reader.recv(1)[0] == signal.SIGINT and time.monotonic() - began > ECHO_SECONDS:
                break
    _exit_now(first)


def _exit_now(number: int) -> NoReturn:
    show_cursor()
    os._exit(128 + number)


def _release_child() -> None:
    signal.set_wakeup_fd(-1)
    for number in _heeded():
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
