"""Does external runs in the order given, here or through a launcher, and none that the store has."""

import contextlib
import functools
import json
import math
import queue
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass, replace
from typing import TypeAlias

import numpy as np

from bench.core.errors import InputError
from bench.core.types import Setting
from bench.training.devices.gpus import VISIBLE, visible_gpus
from bench.training.external.arms import CommandArm, ExternalArm, FunctionArm
from bench.training.external.processes import Outcome, Processes
from bench.training.store import Store, StoredLane, decode

TRACK = "script"
PARAMETERS = ("params", "parameters", "n_params", "num_params")  # the figures that are taken for a size
SHOWN_LINES = 20

# Makes each call somewhere, with the variables that give it its GPU, and returns what each returned.
Launch: TypeAlias = Callable[[Sequence[Callable[[Mapping[str, str]], object]]], Sequence[object]]


@dataclass(frozen=True)
class Run:
    arm: ExternalArm
    values: Setting  # the seed and the setting
    is_first: bool = False  # of its arm; a failure is then the program's, and not the setting's

    @functools.cached_property
    def key(self) -> str:
        return self.arm.key(self.values)


@dataclass(frozen=True)
class Runner:
    figures: tuple[str, ...]  # that each run must give; the first selects
    store: Store
    jobs: int = 1
    timeout: float | None = None
    retry: bool = False  # whether stored failures are run again
    launch: Launch | None = None

    def stored(self, run: Run) -> Outcome | None:
        if isinstance(run.arm, FunctionArm) or not (lane := decode(self.store.read(run.key))):
            return None
        facts = json.loads(lane.arrays[0].tobytes())
        sought, outcome = facts["sought"], Outcome(**facts["outcome"])
        if not run.arm.watched.holds(outcome.read):
            return None
        if outcome.failure:
            has_longer = outcome.timed_out and (self.timeout or math.inf) > outcome.seconds
            return None if self.retry or run.is_first or has_longer else outcome
        if missing := self._missing(outcome):
            is_due = self.retry or set(missing) - set(sought) or (run.is_first and not self._is_nan(outcome))
            return None if is_due else self._judged(outcome)
        return outcome

    def has_diverged(self, outcome: Outcome) -> bool:
        return not all(math.isfinite(outcome.figures.get(name, math.nan)) for name in self.figures)

    @contextlib.contextmanager
    def started(self) -> Iterator[Callable[[Sequence[Run]], Iterator[tuple[Run, Outcome]]]]:
        """Gives a function that yields each run as it ends. Leaving the block stops those under way."""
        gpus = visible_gpus() if self.jobs > 1 else []
        places: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        for job in range(self.jobs):
            places.put({VISIBLE: gpus[job % len(gpus)]} if len(gpus) > 1 else {})

        def in_a_place(run: Run) -> tuple[Run, Outcome]:
            variables = places.get()
            try:
                return run, self._attempt(run, processes, variables)
            finally:
                places.put(variables)

        def each(runs: Sequence[Run]) -> Iterator[tuple[Run, Outcome]]:
            if self.launch and runs:
                return self._launched(self.launch, runs)
            if self.jobs == 1:  # a function must stay on the caller's thread
                return map(in_a_place, runs)
            return (done.result() for done in as_completed([pool.submit(in_a_place, run) for run in runs]))

        with contextlib.ExitStack() as stack:
            stack.callback(self.store.trim)
            stack.callback((pool := ThreadPoolExecutor(self.jobs)).shutdown, cancel_futures=True)
            processes = stack.enter_context(Processes())
            yield each

    def _launched(self, launch: Launch, runs: Sequence[Run]) -> Iterator[tuple[Run, Outcome]]:
        alone = replace(self, launch=None)
        results = launch([functools.partial(alone._on_a_node, run) for run in runs])
        for run, result in zip(runs, results, strict=True):
            if isinstance(result, InputError):
                raise result
            assert isinstance(result, Outcome) and isinstance(run.arm, CommandArm)
            run.arm.watched.admit(result.read)  # a job knows nothing of what the others read
            yield run, result

    def _on_a_node(self, run: Run, variables: Mapping[str, str]) -> Outcome | InputError:
        with Processes() as processes:
            try:
                return self.stored(run) or self._attempt(run, processes, variables)  # it may be requeued
            except InputError as error:
                return error

    def _attempt(self, run: Run, processes: Processes, variables: Mapping[str, str]) -> Outcome:
        wanted = (*self.figures, *PARAMETERS)
        if isinstance(run.arm, FunctionArm):
            outcome = run.arm.run(run.values, self.figures[0])
        else:
            outcome = run.arm.run(run.values, wanted, self.timeout, processes, variables)
        judged = self._judged(outcome)
        if run.is_first and judged.failure and not self._is_nan(outcome):
            lines = "".join(f"\n  | {line[:300]}" for line in outcome.log.splitlines()[-SHOWN_LINES:])
            raise InputError(
                f"The first run of {run.arm.name} {judged.failure}.\n  {run.arm.shown(run.values)}{lines}"
            )
        if isinstance(run.arm, CommandArm) and not outcome.was_killed:
            self._keep(run, outcome if self.has_diverged(judged) else replace(outcome, log=""), wanted)
        return judged

    def _is_nan(self, outcome: Outcome) -> bool:
        """A program may stop at such a figure, before it has given the others."""
        return not math.isfinite(outcome.figures.get(self.figures[0], 0))

    def _keep(self, run: Run, outcome: Outcome, sought: Sequence[str]) -> None:
        facts = json.dumps({"sought": sought, "outcome": asdict(outcome)}).encode()
        arrays = [np.frombuffer(facts, np.uint8)]
        lane = StoredLane(
            idea=run.arm.name, track=TRACK, seed=run.values["seed"], finished=True, arrays=arrays
        )
        self.store.write(run.key, lane)

    def _missing(self, outcome: Outcome) -> list[str]:
        return [name for name in self.figures if name not in outcome.figures]

    def _judged(self, outcome: Outcome) -> Outcome:
        """A run that ends well without its figures has failed all the same."""
        if outcome.failure or not (missing := self._missing(outcome)):
            return outcome
        given = ", ".join(list(outcome.figures)[-30:])
        others = f"It gave: {given}" if given else "It gave none, as `name: 0.5`, `name=0.5`, JSON or a dict"
        return replace(outcome, figures={}, failure=f"gave no figure named {missing[0]!r}. {others}")
