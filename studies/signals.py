"""Sends Ctrl-C and SIGTERM to the main command while it starts, and counts those that it loses.

`python -m studies.signals [--count 40] [--seconds 5] [KEY=VALUE ...]`

Each signal goes to a new process, which has an empty cache, so that it imports, traces and compiles. Any
settings are added to the command: `timeout=600` makes it a batch.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

COMMAND = (sys.executable, "-m", "bench", "+idea=symplectic", "track=dynamics")
PATIENCE_SECONDS = 30.0


@dataclass(frozen=True)
class Ending:
    sent: signal.Signals
    status: int | None  # None if it ran on
    seconds: float  # from the signal
    said: str

    @property
    def is_right(self) -> bool:
        """Until Python runs the kit, the signal itself ends the process. A shell shows the same status."""
        return self.status in (128 + self.sent, -self.sent)


def ending_after(sent: signal.Signals, delay: float, settings: list[str]) -> Ending:
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [*COMMAND, *settings, f"out={folder}/run"],
            env={**os.environ, "BENCH_CACHE_DIR": folder},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        time.sleep(delay)
        process.send_signal(sent)
        began = time.monotonic()
        try:
            said = process.communicate(timeout=PATIENCE_SECONDS)[1]
        except subprocess.TimeoutExpired:
            process.kill()
            return Ending(sent, None, PATIENCE_SECONDS, "")
        return Ending(sent, process.returncode, time.monotonic() - began, said)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("settings", nargs="*")
    given = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background job's children would ignore it
    endings = []
    for number in range(1, given.count + 1):
        delay = given.seconds * number / given.count
        ending = ending_after(signal.SIGINT if number % 2 else signal.SIGTERM, delay, given.settings)
        endings.append(ending)
        print(f"{ending.sent.name} at {delay:.2f} s: status {ending.status} after {ending.seconds:.2f} s")
        if not ending.is_right or "Traceback" in ending.said:
            print(ending.said)
    lost, seconds = sum(each.status in (None, 0) for each in endings), [each.seconds for each in endings]
    other = sum(not each.is_right for each in endings) - lost
    print(
        f"Lost {lost} of {len(endings)}, and {other} ended with another status than 130 or 143. The process "
        f"ended after a median of {statistics.median(seconds):.2f} s, and {max(seconds):.2f} s at most."
    )
    return int(lost > 0)


if __name__ == "__main__":
    sys.exit(main())
