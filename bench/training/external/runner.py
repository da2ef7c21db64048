"""Executes external runs in the order given, locally or through a launcher, and stores them."""

import contextlib
import functools
import json
import math
import os
import queue
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from bench.core.errors import InputError
from bench.core.types import Setting
from bench.training.devices.gpus import VISIBLE, visible_gpus
from bench.training.external.arms import CommandArm, ExternalArm, FunctionArm
from bench.training.external.credentials import Secrets
from bench.training.external.inputs import digest
from bench.training.external.processes import Outcome, Processes
from bench.training.external.reading import Sought
from bench.training.external.scratch import making_copies, scratch_folder
from bench.training.external.stored import Origin, StoredRun, StoredRuns
from bench.training.external.working_copy import WorkingCopy

SHOWN_LINES = 20
_SECRETS = "PAIREDBENCH_SECRETS"  # a launcher writes its calls to disk, so these go in the environment

# Makes each call somewhere, with the variables that give it its GPU, and returns what each returned.
Launch: TypeAlias = Callable[[Sequence[Callable[[Mapping[str, str]], object]]], Sequence[object]]


class FirstRunFailed(InputError):
    """An arm's first run gave no metric, which is the program's fault and not the setting's."""


@dataclass(frozen=True)
class Run:
    arm: ExternalArm
    values: Setting  # the seed and the setting
    is_first: bool = False  # of its arm
    origin: Origin | None = None  # stored with the run; None if the run is not stored

    @functools.cached_property
    def key(self) -> str:
        return self.arm.key(self.values)


Start: TypeAlias = Callable[[Sequence[Run]], Iterator[tuple[Run, Outcome]]]


@dataclass(frozen=True)
class _Place:
    """One job's slot, which holds one run at a time."""

    number: int
    variables: Mapping[str, str]
    copies: dict[CommandArm, WorkingCopy] = field(default_factory=dict)


@dataclass(frozen=True)
class Runner:
    sought: Sought
    runs: StoredRuns
    jobs: int = 1
    timeout: float | None = None
    retry: bool = False  # whether stored failures are run again
    launch: Launch | None = None

    def stored(self, run: Run) -> Iterator[StoredRun]:
        """The stored runs that could stand for this one, with their metrics."""
        if isinstance(run.arm, CommandArm):
            for each in self.runs.find(run.arm, self._key(run)):
                if self._serves(each, run):
                    yield replace(each, outcome=self.judged(each.outcome))

    def keep(self, run: Run, outcome: Outcome) -> None:
        if isinstance(run.arm, CommandArm) and run.origin and not outcome.was_killed:
            kept = outcome if self.has_diverged(self.judged(outcome)) else replace(outcome, log="")
            names = [metric.name for metric in self.sought.metrics]
            self.runs.keep(run.arm, self._key(run), run.values["seed"], StoredRun(kept, names, run.origin))

    def has_diverged(self, outcome: Outcome) -> bool:
        return not all(
            math.isfinite(outcome.figures.get(each.text, math.nan)) for each in self.sought.metrics
        )

    def judged(self, outcome: Outcome) -> Outcome:
        """The outcome with its metrics filled in. A run that exits normally without them has failed."""
        if outcome.failure or not self.sought.is_required:
            return outcome
        figures = self._figures(outcome)
        if not (missing := [each.name for each in self.sought.metrics if each.text not in figures]):
            return replace(outcome, figures=figures)
        given = ", ".join(list(outcome.series)[-30:])
        others = (
            f"It gave: {given}"
            if given
            else "It gave none. See --read for a file, and --figure for a pattern"
        )
        return replace(outcome, failure=f"gave no metric named {missing[0]!r}. {others}")

    @contextlib.contextmanager
    def started(self) -> Iterator[Start]:
        """Yields a function that executes runs and yields each as it ends. Leaving the block stops them."""
        gpus = visible_gpus() if self.jobs > 1 else []
        places: queue.SimpleQueue[_Place] = queue.SimpleQueue()
        for job in range(self.jobs):
            places.put(_Place(job, {VISIBLE: gpus[job % len(gpus)]} if len(gpus) > 1 else {}))

        def in_a_place(run: Run) -> tuple[Run, Outcome]:
            place = places.get()
            try:
                return run, self._attempt(run, processes, place)
            finally:
                places.put(place)

        def each(runs: Sequence[Run]) -> Iterator[tuple[Run, Outcome]]:
            if self.launch and runs:
                return map(_checked_apart, self._launched(self.launch, runs))
            if self.jobs == 1:  # a function must stay on the caller's thread
                return map(in_a_place, runs)
            ended = as_completed([pool.submit(in_a_place, run) for run in runs])
            return (_checked_apart(done.result()) for done in ended)

        with contextlib.ExitStack() as stack:
            stack.callback(self.runs.store.trim)
            scratch = stack.enter_context(scratch_folder())
            stack.callback((pool := ThreadPoolExecutor(self.jobs)).shutdown, cancel_futures=True)
            processes = stack.enter_context(Processes(scratch))
            yield each

    def _key(self, run: Run) -> str:
        return digest([run.key, self.sought.patterns])

    def _serves(self, stored: StoredRun, run: Run) -> bool:
        outcome = stored.outcome
        if outcome.failure:
            has_longer = outcome.timed_out and (self.timeout or math.inf) > outcome.seconds
            return not (self.retry or run.is_first or has_longer)
        for metric in self.sought.metrics:
            series = outcome.series.get(metric.whole_name(outcome.series) or "")
            if metric.name not in stored.sought and not (series and outcome.is_whole):
                return False
            if series and len(series.recent) < min(series.count, metric.window):
                return False
        is_due = self.retry or (run.is_first and not self._is_nan(outcome))
        return not (is_due and self.judged(outcome).failure)

    def _launched(self, launch: Launch, runs: Sequence[Run]) -> Iterator[tuple[Run, Outcome]]:
        alone, calls = replace(self, launch=None, jobs=len(runs)), []
        for run in runs:
            assert isinstance(run.arm, CommandArm)
            os.environ[_SECRETS] = json.dumps(run.arm.secrets.values)  # both arms have the same
            calls.append(
                functools.partial(alone._on_a_node, replace(run, arm=replace(run.arm, secrets=Secrets())))
            )
        try:
            results = launch(calls)
        finally:
            del os.environ[_SECRETS]
        for run, result in zip(runs, results, strict=True):
            if isinstance(result, InputError):
                raise result
            assert isinstance(result, Outcome) and isinstance(run.arm, CommandArm)
            run.arm.inputs.admit(result.read)  # a job knows nothing of what the others read
            yield run, result

    def _on_a_node(self, run: Run, variables: Mapping[str, str]) -> Outcome | InputError:
        assert isinstance(run.arm, CommandArm)
        try:
            run.arm.secrets.values.update(json.loads(os.environ.get(_SECRETS, "{}")))
            run.arm.secrets.require(run.arm.template.words)
            with scratch_folder() as scratch, Processes(scratch) as processes:
                return self._attempt(run, processes, _Place(0, variables))
        except InputError as error:
            return error

    def _attempt(self, run: Run, processes: Processes, place: _Place) -> Outcome:
        if isinstance(arm := run.arm, FunctionArm):
            outcome = arm.run(run.values, self.sought)
        else:
            with making_copies(processes.scratch.parent):
                if copy := place.copies.get(arm):
                    copy.restore()
                else:
                    folder = processes.scratch / f"{place.number}-{len(place.copies)}"
                    copy = place.copies[arm] = WorkingCopy(arm.snapshot, folder, arm.shared, copies_data=True)
                outcome = arm.run(run.values, self.sought, self.timeout, processes, copy, place.variables)
        judged = self.judged(outcome)
        if run.is_first and judged.failure and not self._is_nan(outcome):
            raise first_run_failed(run, judged)
        # Another job may have written there too, which shows only once that has ended.
        if not (self.jobs > 1 and any(map(os.path.exists, outcome.read_back))):
            self.keep(run, outcome)
        return judged

    def _figures(self, outcome: Outcome) -> dict[str, float]:
        names = {metric: metric.whole_name(outcome.series) for metric in self.sought.metrics}
        return {metric.text: metric.value(outcome.series[name]) for metric, name in names.items() if name}

    def _is_nan(self, outcome: Outcome) -> bool:
        """Whether the selection metric is not finite. A program may then stop without printing others."""
        first = self.sought.metrics[0]
        series = outcome.series.get(first.whole_name(outcome.series) or "")
        return series is not None and not math.isfinite(series.recent[-1])


def first_run_failed(run: Run, outcome: Outcome) -> FirstRunFailed:
    lines = "".join(f"\n  | {line[:300]}" for line in outcome.log.splitlines()[-SHOWN_LINES:])
    return FirstRunFailed(
        f"The first run of {run.arm.name} {outcome.failure}.\n  {run.arm.shown(run.values)}{lines}"
    )


def _checked_apart(ended: tuple[Run, Outcome]) -> tuple[Run, Outcome]:
    if isinstance(arm := ended[0].arm, CommandArm):
        arm.inputs.require_apart(ended[1].read_back)
    return ended
