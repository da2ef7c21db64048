"""The run's log, the progress that is shown while it is written, and the events for a callback."""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bench.core.record import json_safe
from bench.core.text import plain
from bench.core.types import Setting
from bench.experiment.events import Callback, Phase, PhaseEvent, TrialEvent, ValidationEvent, VerdictEvent
from bench.experiment.tuning.tuner import Trial
from bench.report.report import Report


class ProgressLog:
    """`show` None draws a bar only where someone is watching; True also prints stages into a file or pipe."""

    def __init__(self, show: bool | None = False, callback: Callback | None = None, track: str = ""):
        self.callback, self._track = callback, track
        self._settings = defaultdict[str, list[Setting]](list)  # by arm, in the order of their numbers
        self._told: set[tuple] = set()
        self.lines: list[str] = []
        self._began = time.perf_counter()
        self._show = show
        self._draw: Callable[[str, float], None] | None = None
        self._stage, self._done, self._planned = "", 0, 1

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    def note(self, message: str) -> None:
        self.lines.append(f"[{self.elapsed:7.1f} s] {plain(message)}")

    def announce(self, message: str) -> None:
        """Tells the user something, also where no bar is drawn."""
        self.note(message)
        if self._show is not False:
            with contextlib.suppress(OSError):
                print(plain(message), file=sys.stderr, flush=True)

    def stage(self, message: str) -> None:
        self.note(message)
        self._stage = plain(message)
        if self._draw is None and self._show:
            with contextlib.suppress(OSError):  # a full disk or a closed pipe must not end the run
                print(self.lines[-1], file=sys.stderr, flush=True)
        self.advance(0)

    def phase(self, phase: Phase, arm: str | None = None) -> None:
        if self.callback:
            self.callback(PhaseEvent(track=self._track, phase=phase, arm=arm))

    def trial(self, arm: str, trial: Trial) -> None:
        if self.callback and (which := self._if_new(arm, trial.setting, trial.stage, trial.seeds)):
            self.callback(TrialEvent(**which, stage=trial.stage, seeds=trial.seeds, score=trial.mean))

    def validation(self, arm: str, setting: Setting, seed: int, scores: Mapping[int, float]) -> None:
        """Reports validation scores, which are keyed by step."""
        for step, score in sorted(scores.items()):
            if self.callback and (which := self._if_new(arm, setting, seed, step)):
                self.callback(ValidationEvent(**which, seed=seed, step=step, score=float(score)))

    def verdict(self, report: Report) -> None:
        if self.callback:
            self.callback(VerdictEvent(track=self._track, report=report))

    def _if_new(self, arm: str, setting: Setting, *rest: object) -> dict[str, Any] | None:
        """The fields that name a trial. A lane that is resumed or met again is told of once."""
        if setting not in (known := self._settings[arm]):
            known.append(setting)
        if (key := (arm, number := known.index(setting), *rest)) in self._told:
            return None
        self._told.add(key)
        # A copy, so that a callback cannot change what is trained.
        return {"track": self._track, "arm": arm, "trial": number, "setting": json_safe(setting)}

    def expect(self, steps: int) -> None:
        """Starts the bar anew, for so many optimiser steps."""
        self._done, self._planned = 0, max(steps, 1)

    def advance(self, steps: int) -> None:
        self._done += steps
        if self._draw is not None:
            self._draw(self._stage, min(self._done / self._planned, 1))

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._show is not False and _in_a_notebook():
                self._draw = stack.enter_context(_notebook_bar())
            elif self._show is not False and sys.stderr.isatty():
                self._draw = stack.enter_context(_terminal_bar())
            yield


def _in_a_notebook() -> bool:
    """A kernel runs this process. Tools that start kernels of their own import ipykernel too."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def _terminal_bar() -> Iterator[Callable[[str, float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        BarColumn(24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=1)
        # Just short of the total, at which rich would stop the clock.
        yield lambda stage, done: bar.update(task, description=stage, completed=min(done, 0.999))


@contextlib.contextmanager
def _notebook_bar() -> Iterator[Callable[[str, float], None]]:
    display = sys.modules["IPython.display"].display
    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def write(text: str) -> None:
        if handle is not None:
            handle.update({"text/plain": text}, raw=True)

    try:
        yield lambda stage, done: write(f"{'█' * round(24 * done):░<24} {done:4.0%} {stage}")
    finally:
        write("")
