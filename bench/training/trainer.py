"""Trains one arm at any settings and seeds. Tuning and the paired seeds both come through here."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import jax
import numpy as np

from bench.core.idea import REQUIRED, Idea
from bench.core.model import Weights
from bench.core.protocol import Protocol
from bench.core.sweep import RECIPE_KEYS
from bench.core.types import Setting, Split
from bench.errors import InputError, blamed_on
from bench.training.data import Data
from bench.training.lane import Job, Lane
from bench.training.placement import unstack
from bench.training.programs import Programs
from bench.training.runtime import Runtime

CHUNK_SECONDS = 0.7  # Ctrl-C and the progress bar wait for a chunk
FIRST_CHUNK_STEPS = 2
CURVE_POINTS = 8
_SEEN: tuple[Split, ...] = ("train", "validation")


@dataclass(frozen=True, eq=False)
class Trained:
    """One lane's raw result."""

    setting: Setting
    seed: int
    weights: Weights
    diagnostics: np.ndarray  # a row for each step
    step_seconds: float  # this lane's share of the fastest chunk, per step
    validation: dict[int, float] = field(default_factory=dict)  # scores by step, where a curve was asked for


class Trainer:
    def __init__(self, idea: Idea, protocol: Protocol, data: Data, runtime: Runtime):
        self.idea, self.protocol, self.data, self.runtime = idea, protocol, data, runtime
        self._architectures: list[Programs] = []
        self._chunk_steps: dict[Programs, int] = {}

    def programs(self, setting: Setting) -> Programs:
        """The programs for a setting, shared by all that differ from it only in traced values."""
        lane = self.lane(setting, seed=0)
        with blamed_on(self.idea.name):
            self.idea.call("build", setting)  # a model can refuse a plain value, but not a tracer
        architecture = {name: value for name, value in setting.items() if name not in lane.traced}
        for programs in self._architectures:
            if programs.job.architecture == architecture:
                return programs
        job = Job(self.idea, architecture, self.data.track, self.protocol, self.data.budget)
        with blamed_on(self.idea.name):
            self._architectures.append(Programs(job, lane, self.data, self.runtime))
        return self._architectures[-1]

    def lane(self, setting: Setting, seed: int) -> Lane:
        values = {**self.idea.defaults, **setting}
        missing = [name for name, value in values.items() if value is REQUIRED]
        if missing:
            raise InputError(
                f"{self.idea.name} has no value for {missing[0]}. "
                "Give it a default, or put it in `grid` or `fixed`."
            )
        return Lane(
            np.uint32(seed), {name: np.float32(values[name]) for name in (*RECIPE_KEYS, *self.idea.traced)}
        )

    def train(
        self, settings: Sequence[Setting], seeds: Sequence[int], curve: bool = False
    ) -> list[list[Trained]]:
        """Trains every setting on every seed: a list of seeds' results for each setting."""
        wanted = list(itertools.product(settings, seeds))
        calls = list(self._calls([setting for setting, _ in wanted]))
        for programs, _ in calls:
            programs.prepare()
        for seed, split in itertools.product(seeds, _SEEN):
            self.data.examples(seed, split)  # here, so that the calls in flight only read it
        results: dict[int, Trained] = {}
        for programs, group in itertools.groupby(calls, key=lambda call: call[0]):
            places = [place for _, place in group]
            work = self._work(programs, curve)
            with self.runtime.clock.phase("train"):
                outcomes = self._in_flight(work, [[wanted[at] for at in place] for place in places])
            results.update(zip(itertools.chain(*places), itertools.chain(*outcomes), strict=True))
        flat = iter(results[at] for at in range(len(wanted)))
        return [list(itertools.islice(flat, len(seeds))) for _ in settings]

    def untrained(self, setting: Setting, seed: int) -> Trained:
        own = self.runtime.placement.stack([(self.lane(setting, seed), self.data.examples(seed, "train"))])
        (progress,) = unstack(self.programs(setting).start.ready()((self.data.source,), own), 1)
        return Trained(setting, seed, progress.learner.weights, progress.diagnostics, np.nan)

    def score(self, lanes: Sequence[Trained], split: Split) -> list[float]:
        """Each lane's score on its own seed's data; NaN or infinite where it diverged."""
        scores: dict[int, float] = {}
        for programs, place in self._calls([trained.setting for trained in lanes]):
            own = [
                (self.lane(lane.setting, lane.seed), self.data.examples(lane.seed, split), lane.weights)
                for lane in (lanes[at] for at in place)
            ]
            stacked = programs.scorer(split).ready()((self.data.source,), self.runtime.placement.stack(own))
            scores.update(zip(place, map(float, unstack(stacked, len(place))), strict=True))
        return [scores[at] for at in range(len(lanes))]

    def _calls(self, settings: Sequence[Setting]) -> Iterator[tuple[Programs, list[int]]]:
        """Groups lanes, by their place in `settings`, into calls of one architecture each."""
        places: dict[Programs, list[int]] = {}
        for at, setting in enumerate(settings):
            places.setdefault(self.programs(setting), []).append(at)
        size = self.runtime.placement.lanes
        for programs, group in places.items():
            for first in range(0, len(group), size):
                yield programs, group[first : first + size]

    def _in_flight(self, work: Callable, calls: list) -> list[list[Trained]]:
        threads = self.runtime.placement.threads
        if threads == 1:
            return [work(call) for call in calls]
        with ThreadPoolExecutor(threads, "lanes") as pool:
            try:
                return list(pool.map(work, calls))
            except BaseException:
                self.runtime.abandoned.set()
                raise

    def _work(self, programs: Programs, curve: bool) -> Callable[[list[tuple[Setting, int]]], list[Trained]]:
        start, advance, scorer = (
            program.ready() for program in (programs.start, programs.advance, programs.scorer("validation"))
        )
        placement, source, steps = self.runtime.placement, self.data.source, self.data.budget.steps
        points = CURVE_POINTS if curve else 1
        stops = sorted({math.ceil(steps * point / points) for point in range(1, points + 1)})

        def train_call(wanted: list[tuple[Setting, int]]) -> list[Trained]:
            lanes = placement.stack([self.lane(*lane) for lane in wanted])
            train, validation = (
                placement.stack([self.data.examples(seed, split) for _, seed in wanted]) for split in _SEEN
            )
            progress = jax.block_until_ready(start((source,), (lanes, train)))
            done, fastest, scores = 0, math.inf, {}
            for stop in stops:
                while done < stop and not self.runtime.abandoned.is_set():
                    count = min(self._chunk_steps.get(programs, FIRST_CHUNK_STEPS), stop - done)
                    span = np.array([done, done + count], np.int32)
                    began = time.perf_counter()
                    progress = jax.block_until_ready(advance((source, span), (lanes, train, progress)))
                    fastest = min(fastest, (time.perf_counter() - began) / count)
                    self._chunk_steps[programs] = max(1, int(CHUNK_SECONDS / fastest))
                    done += count
                    self.runtime.count_steps(count * len(wanted))
                if curve:
                    weights = progress.learner.weights
                    scores[stop] = np.asarray(scorer((source,), (lanes, validation, weights)))
            share = fastest / (placement.lanes * placement.threads)
            results = unstack((progress.learner.weights, progress.diagnostics, scores), len(wanted))
            return [
                Trained(*lane, weights, diagnostics, share, {step: float(v) for step, v in along.items()})
                for lane, (weights, diagnostics, along) in zip(wanted, results, strict=True)
            ]

        return train_call
