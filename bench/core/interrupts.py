"""Interrupts that cannot be lost.

Python raises a signal's exception wherever the main thread happens to be. A garbage-collection callback,
such as JAX's, a `__del__` or a bare `except` then drops it, and an import may turn it into another error.
So the signal is remembered, and raised again until it gets through.
"""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from types import FrameType

REPEAT_SECONDS = 0.05
ECHO_SECONDS = 1.0  # a wrapper passes on the Ctrl-C that its child has had already


@contextlib.contextmanager
def interrupted_by(
    signals: Sequence[int],
    error_for: Callable[[int], KeyboardInterrupt] = lambda number: KeyboardInterrupt(),
    *,
    only_if: Callable[[], bool] = lambda: True,
) -> Iterator[None]:
    """After one of these signals the block ends with the first one's error, whatever the code in it does.

    Its cleanup, which may save a checkpoint, is cut short only by a later Ctrl-C. The last of `signals` is
    the one that is sent again. Handlers are put back at the end, and off the main thread this does nothing.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupt, hook = _Interrupt(error_for, only_if), sys.unraisablehook
    handlers = {number: signal.getsignal(number) or signal.SIG_DFL for number in signals}
    repeater = threading.Thread(target=interrupt.repeat, args=(signals[-1],), name="interrupts", daemon=True)
    repeater.start()
    try:
        sys.unraisablehook = lambda lost: None if interrupt.caused(lost.exc_value) else hook(lost)
        for number in signals:
            signal.signal(number, interrupt.on_signal)
        yield
    except BaseException as error:
        if interrupt.first is None or isinstance(error, KeyboardInterrupt):
            raise
    finally:
        interrupt.is_over = True
        interrupt.wake.set()
        repeater.join()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        sys.unraisablehook = hook
    if interrupt.first is not None:
        raise error_for(interrupt.first)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Guards Ctrl-C alone, within a user's program or notebook, unless something else handles it."""
    is_free = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with interrupted_by([signal.SIGINT]) if is_free else contextlib.nullcontext():
        yield


def signal_main_thread(number: int) -> None:
    if hasattr(signal, "pthread_kill"):  # which also wakes it from a sleep
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        signal.raise_signal(number)


class _Interrupt:
    """What the handler and the repeating thread share. The handler takes no lock: it may run inside one."""

    def __init__(self, error_for: Callable[[int], KeyboardInterrupt], only_if: Callable[[], bool]):
        self.first: int | None = None
        self.is_over, self.wake = False, threading.Event()
        self._error_for, self._only_if = error_for, only_if
        self._raised: list[KeyboardInterrupt] = []
        self._since, self._is_repeating = 0.0, False

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        is_repeat, self._is_repeating = self._is_repeating, False
        if not self._only_if():
            return
        if self.first is None:
            self.first, self._since = number, time.monotonic()
        insists = number == signal.SIGINT and not is_repeat and time.monotonic() - self._since > ECHO_SECONDS
        if self.is_over or _is_fragile(frame) or (self.caused(sys.exception()) and not insists):
            return
        self._raised.append(self._error_for(self.first))
        raise self._raised[-1]

    def repeat(self, number: int) -> None:
        while not self.wake.wait(REPEAT_SECONDS):
            if self.first is not None and not self._is_repeating:
                self._is_repeating = True
                signal_main_thread(number)

    def caused(self, error: BaseException | None) -> bool:
        return error is not None and (error in self._raised or self.caused(error.__context__))


def _is_fragile(frame: FrameType | None) -> bool:
    """Whether an exception must wait for the next repeat.

    It would skip a context manager's cleanup, and abort the process while a compiled module starts.
    """
    if frame is not None and (
        frame.f_globals.get("__name__") in (__name__, "contextlib")
        or frame.f_code.co_name in ("__enter__", "__exit__")
    ):
        return True
    while frame is not None and not frame.f_code.co_qualname.startswith("ExtensionFileLoader."):
        frame = frame.f_back
    return frame is not None
