"""Ctrl-C and SIGTERM end a command wherever they land, and a notebook keeps its own handlers."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from bench.cli.commands import guide
from bench.cli.main import main
from bench.core import interrupts
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime
from tests.support import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals")
BOTH = (signal.SIGINT, signal.SIGTERM)


@pytest.fixture(autouse=True)
def ctrl_c_is_heeded():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has it ignored
    yield
    signal.signal(signal.SIGINT, before)


def in_a_gc_callback(number):
    gc.callbacks.append(lambda phase, info: phase == "start" and signal.raise_signal(number))
    gc.collect(0)
    gc.callbacks.pop()


def in_a_finaliser(number):
    type("Doomed", (), {"__del__": lambda self: signal.raise_signal(number)})()


def in_a_bare_except(number):
    with contextlib.suppress(BaseException):
        signal.raise_signal(number)


def in_a_failing_import(number):
    try:
        signal.raise_signal(number)
    except BaseException:
        raise ImportError("initialization failed") from None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.parametrize("lose", [in_a_gc_callback, in_a_finaliser, in_a_bare_except, in_a_failing_import])
@pytest.mark.parametrize("work", [60, 0])
def test_a_dropped_signal_ends_the_command(monkeypatch, capsys, number, status, lose, work):
    finished, handlers = [], list(map(signal.getsignal, BOTH))

    def command(argv):
        lose(number)
        time.sleep(work)
        finished.append(work)
        return 0

    monkeypatch.setattr(guide, "main", command)
    assert main(["guide"]) == status
    assert 60 not in finished
    assert capsys.readouterr().err == "Interrupted.\n"
    assert list(map(signal.getsignal, BOTH)) == handlers


@pytest.mark.parametrize(("second", "is_saved"), [(signal.SIGTERM, True), (signal.SIGINT, False)])
def test_only_a_later_ctrl_c_breaks_into_the_checkpoint(monkeypatch, second, is_saved):
    saved = []

    def command(argv):
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(second)
            time.sleep(3 * interrupts.REPEAT_SECONDS)
            saved.append(True)

    monkeypatch.setattr(interrupts, "ECHO_SECONDS", -1)
    monkeypatch.setattr(guide, "main", command)
    assert (main(["guide"]), bool(saved)) == (143, is_saved)


def test_a_run_from_python_borrows_ctrl_c_and_gives_it_back():
    finished, before = [], (signal.getsignal(signal.SIGTERM), sys.unraisablehook)
    with pytest.raises(KeyboardInterrupt) as raised, Runtime(choose_placement(), cache=False):
        assert signal.getsignal(signal.SIGTERM) is before[0]
        in_a_gc_callback(signal.SIGINT)
        time.sleep(60)
        finished.append(True)
    assert (raised.type, finished) == (KeyboardInterrupt, [])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert (signal.getsignal(signal.SIGTERM), sys.unraisablehook) == before
    assert "interrupts" not in [thread.name for thread in threading.enumerate()]


def test_a_run_from_python_leaves_a_user_s_handler_alone():
    heard = []
    signal.signal(signal.SIGINT, lambda number, frame: heard.append(number))
    with Runtime(choose_placement(), cache=False):
        signal.raise_signal(signal.SIGINT)
    assert heard == [signal.SIGINT]


def started(body, limit):
    """The kit's own process, with this as its command."""
    script = (
        "import sys, bench.cli.signals, bench.cli.commands.guide as guide\n"
        f"bench.cli.signals.LIMIT_SECONDS, bench.cli.signals.ECHO_SECONDS = {limit}, -1\n"
        "import atexit, hashlib, os, signal, threading, time\n"
        f"def command(argv):\n    {body}\n    return 0\n"
        "guide.main = command\n"
        "from bench.cli.main import main; sys.exit(main())"
    )
    return subprocess.Popen([sys.executable, "-c", script, "guide"], cwd=ROOT, stdout=subprocess.PIPE)


READY = "print(flush=True); "
COMPILED = READY + "hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"
LINGERING = "threading.Thread(target=time.sleep, args=[600]).start(); " + READY


@pytest.mark.parametrize(
    ("body", "limit", "sent"),
    [
        (COMPILED, 0.1, [signal.SIGTERM]),
        (COMPILED, 600, [signal.SIGTERM, signal.SIGINT]),
        (LINGERING + "time.sleep(600)", 0.1, [signal.SIGTERM]),
        (f"atexit.register(exec, '{READY}time.sleep(600)', globals())", 600, [signal.SIGTERM]),
    ],
    ids=["compiled code", "then Ctrl-C", "a thread that never ends", "at exit"],
)
def test_a_process_that_cannot_unwind_ends_all_the_same(body, limit, sent):
    with started(body, limit) as process:
        try:
            process.stdout.readline()
            for number in sent:
                time.sleep(0.1)
                process.send_signal(number)
            assert process.wait(120) == 143
        finally:
            process.kill()


def test_a_signal_to_a_forked_child_is_not_the_command_s():
    body = "os.kill(child := os.fork() or time.sleep(600), signal.SIGTERM); os.wait(); time.sleep(0.1)"
    with started(body, limit=0) as process:
        assert process.wait(120) == 0
