"""Kills the programs of a parent process that was itself killed. It runs as a script, beside the parent.

Each line of standard input is a program's id when it starts, the negative id when it has ended, or 0 when the
parent exits normally. If the 0 never comes, the folder of working copies in its argument is removed too.
"""

import contextlib
import os
import shutil
import signal
import sys


def end_group(pid: int) -> None:
    if hasattr(os, "killpg"):
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def end_family(pid: int) -> None:
    """Kills a process and its descendants, even those that left its group, as `torchrun`'s workers do."""
    import psutil  # here, so that the watchdog starts at once

    family = []
    with contextlib.suppress(psutil.Error):
        (parent := psutil.Process(pid)).suspend()
        family = [parent, *parent.children(recursive=True)]
    end_group(pid)
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    running: set[int] = set()
    for said in map(int, sys.stdin):
        if not said:
            sys.exit()
        running = running | {said} if said > 0 else running - {-said}
    for pid in running:
        end_family(pid)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    with contextlib.suppress(OSError):
        os.unlink(f"{sys.argv[1]}.lock")  # noqa: PTH108
