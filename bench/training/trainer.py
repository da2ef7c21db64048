"""Trains one arm at any settings and seeds. Tuning and the paired seeds both come through here."""

import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from bench.core.errors import InputError, blamed_on
from bench.core.idea import REQUIRED, Idea
from bench.core.model import Weights
from bench.core.protocol import Budget, Protocol
from bench.core.sweep import RECIPE_KEYS
from bench.core.track import Track
from bench.core.types import PyTree, Setting, Split
from bench.training.compilation.identity import as_numbers
from bench.training.data import Data
from bench.training.devices import hosts
from bench.training.devices.placement import unstack
from bench.training.lane import Job, Lane
from bench.training.programs import Programs
from bench.training.resumable import ResumableTraining
from bench.training.runtime import Program, Runtime

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Trained:
    """One lane's raw result."""

    setting: Setting
    seed: int
    weights: Weights
    diagnostics: np.ndarray  # a row for each step
    step_seconds: float  # this lane's share of the fastest chunk, per step
    validation: dict[int, float] = field(default_factory=dict)  # scores by step, where a curve was asked for


def job_for(
    idea: Idea, setting: Setting, track: Track, protocol: Protocol, budget: Budget, seed: int = 0
) -> tuple[Job, Lane]:
    """A setting, split into what is fixed at compilation and what a lane carries. Nothing is traced.

    Raises:
        InputError: A hyperparameter has no value, or the model refuses one.
    """
    lane = _lane_for(idea, setting, seed)
    with blamed_on(idea.name):
        idea.call("build", setting)  # a model can refuse a plain value, but not a tracer
    architecture = {name: value for name, value in setting.items() if name not in lane.traced}
    return Job(idea, architecture, track, protocol, budget), lane


def _lane_for(idea: Idea, setting: Setting, seed: int) -> Lane:
    values = {**idea.defaults, **setting}
    if missing := [name for name, value in values.items() if value is REQUIRED]:
        raise InputError(
            f"{idea.name} has no value for {missing[0]}. Give it a default, or put it in `grid` or `fixed`."
        )
    return Lane(np.uint32(seed), {name: np.float32(values[name]) for name in (*RECIPE_KEYS, *idea.traced)})


class Trainer:
    """Trains and scores one idea, with a set of programs for each architecture."""

    def __init__(self, idea: Idea, protocol: Protocol, data: Data, runtime: Runtime):
        self.idea, self.protocol, self.data, self.runtime = idea, protocol, data, runtime
        self._architectures: list[Programs] = []

    def programs(self, setting: Setting) -> Programs:
        """The programs for a setting, shared by all that differ from it only in traced values."""
        job, lane = job_for(self.idea, setting, self.data.track, self.protocol, self.data.budget)
        for programs in self._architectures:
            if programs.job.architecture == job.architecture:
                return programs
        with blamed_on(self.idea.name):
            self._architectures.append(Programs(job, lane, self.data, self.runtime))
        return self._architectures[-1]

    def lane(self, setting: Setting, seed: int) -> Lane:
        return _lane_for(self.idea, setting, seed)

    def train(
        self, settings: Sequence[Setting], seeds: Sequence[int], curve: bool = False
    ) -> list[list[Trained]]:
        """Trains every setting on every seed: a list of seeds' results for each setting."""
        wanted = list(itertools.product(settings, seeds))
        groups = self._by_architecture([setting for setting, _ in wanted])
        for programs in groups:
            programs.prepare()
        results: dict[int, Trained] = {}
        for programs, places in groups.items():
            train = functools.partial(self._train, programs, [wanted[at] for at in places], curve)
            results.update(zip(places, _within_memory(programs, train), strict=True))
        flat = iter(results[at] for at in range(len(wanted)))
        return [list(itertools.islice(flat, len(seeds))) for _ in settings]

    def step_seconds(self, setting: Setting, seeds: Sequence[int]) -> float:
        """A lane's time for a step, measured now. A stored one was taken under another load."""
        programs = self.programs(setting)

        def measure() -> float:
            lanes = [self.lane(setting, seed) for seed in seeds[: programs.placement.lanes]]
            with self.runtime.clock.phase("train"):
                return ResumableTraining(programs, self.data, self.runtime, curve=False).step_seconds(lanes)

        return hosts.agreed_real(_within_memory(programs, measure))

    def untrained(self, setting: Setting, seed: int) -> Trained:
        programs = self.programs(setting)
        own = [(self.lane(setting, seed), self.data.examples(seed, "train"))]
        (progress,) = _within_memory(programs, lambda: self._call(programs, programs.start, own))
        return Trained(setting, seed, progress.learner.weights, progress.diagnostics, np.nan)

    def score(self, lanes: Sequence[Trained], split: Split) -> list[float]:
        """Each lane's score on its own seed's data; NaN or infinite where it diverged."""
        scores: dict[int, float] = {}
        for programs, places in self._by_architecture([trained.setting for trained in lanes]).items():
            score = functools.partial(self._score, programs, [lanes[at] for at in places], split)
            scores.update(zip(places, _within_memory(programs, score), strict=True))
        return [scores[at] for at in range(len(lanes))]

    def _by_architecture(self, settings: Sequence[Setting]) -> dict[Programs, list[int]]:
        """The places in `settings` that each architecture has."""
        places: dict[Programs, list[int]] = {}
        for at, setting in enumerate(settings):
            places.setdefault(self.programs(setting), []).append(at)
        return places

    def _train(self, programs: Programs, wanted: Sequence[tuple[Setting, int]], curve: bool) -> list[Trained]:
        training = ResumableTraining(programs, self.data, self.runtime, curve)
        states = [training.look_up(self.lane(*lane)) for lane in wanted]
        results = {state: state.stored for state in states}
        if calls := list(training.calls(states)):
            training.wait_for_compiler()
            with self.runtime.clock.phase("train"):
                finished = self._in_flight(training.finish, calls, programs.placement.threads)
            results.update(zip(itertools.chain(*calls), itertools.chain(*finished), strict=True))
        return [
            Trained(*lane, *training.result_of(stored), stored.step_seconds, dict(stored.validation))
            for lane, stored in zip(wanted, results.values(), strict=True)
        ]

    def _score(self, programs: Programs, lanes: Sequence[Trained], split: Split) -> list[float]:
        own = [
            (self.lane(lane.setting, lane.seed), self.data.examples(lane.seed, split), lane.weights)
            for lane in lanes
        ]
        return list(map(float, self._call(programs, programs.scorer(split), own)))

    def _call(self, programs: Programs, program: Program, own: list[PyTree]) -> list[PyTree]:
        """A program's result for each lane, in as many calls as that takes."""
        placement, results = programs.placement, []
        for first in range(0, len(own), placement.lanes):
            lanes = own[first : first + placement.lanes]
            stacked = program.ready()((self.data.source_on(placement),), placement.stack(lanes))
            results += unstack(as_numbers(stacked), len(lanes))
        return results

    def _in_flight(self, work: Callable[[Any], Result], calls: list, threads: int) -> list[Result]:
        if threads == 1:
            return [work(call) for call in calls]
        try:
            with ThreadPoolExecutor(threads, "lanes") as pool:
                try:
                    return list(pool.map(work, calls))
                except BaseException:
                    self.runtime.abandoned.set()
                    raise
        except Exception:
            self.runtime.abandoned.clear()  # every call has ended, and a smaller one may follow
            raise


def _within_memory(programs: Programs, work: Callable[[], Result]) -> Result:
    while True:
        programs.fit()
        try:
            return work()
        except Exception as error:
            programs.shrink_after(error)
