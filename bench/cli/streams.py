"""Standard output and error that may be closed, full or unread. No `print` fails and costs a result."""

import contextlib
import io
import os
import sys
from typing import Any, TextIO

from bench.core.text import plain


class _Forgiving(io.FileIO):
    """A stream that keeps its first error, and drops what is written after it."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        if self.error is None:
            try:
                return super().write(content)
            except OSError as error:
                self.error = error
        return len(content)


def guard_streams() -> None:
    """Guards the streams of the kit's own process. Fills a closed descriptor, lest a file get it."""
    for descriptor, stream, mode in ((1, sys.stdout, os.O_RDONLY), (2, sys.stderr, os.O_WRONLY)):
        if stream is None:  # read-only for the output, so that writing to it still fails
            os.dup2(os.open(os.devnull, mode), descriptor)
            os.set_inheritable(descriptor, True)
    sys.stdout, sys.stderr = _guarded(sys.stdout, 1), _guarded(sys.stderr, 2)


def output_error() -> OSError | None:
    """Why what was printed did not all arrive, once `guard_streams` is in force."""
    sys.stdout.flush()
    buffer = getattr(sys.stdout, "buffer", None)
    raw = getattr(buffer, "raw", buffer)
    return raw.error if isinstance(raw, _Forgiving) else None


def _guarded(stream: Any, descriptor: int) -> TextIO:
    if stream is None:
        return io.TextIOWrapper(_Forgiving(descriptor, "w", closefd=False), "utf-8", "backslashreplace")
    if stream.isatty() or stream not in (sys.__stdout__, sys.__stderr__):
        return stream
    stream.flush()
    raw = _Forgiving(descriptor, "w", closefd=False)
    return io.TextIOWrapper(
        raw if stream.write_through else io.BufferedWriter(raw),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering,
        write_through=stream.write_through,
    )


def print_error(error: Exception | str) -> None:
    print("Error:", "\n".join(map(plain, str(error).split("\n"))), file=sys.stderr)


def show_cursor() -> None:
    """Ends the line of a progress bar that was killed, and shows the cursor that it hid."""
    with contextlib.suppress(OSError):
        if os.isatty(2):
            os.write(2, b"\x1b[?25h\n")
