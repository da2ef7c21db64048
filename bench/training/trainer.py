"""Trains one arm at any settings and seeds. Tuning and the paired seeds both come through here."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class Trained:
    """One lane's raw result."""

    setting: Setting
    seed: int
    weights: Weights
    diagnostics: np.ndarray  # a row for each step
    step_seconds: float  # this lane's share of the fastest chunk, per step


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

    def train(self, settings: Sequence[Setting], seeds: Sequence[int]) -> list[list[Trained]]:
        """Trains every setting on every seed: a list of seeds' results for each setting."""
        wanted = list(itertools.product(settings, seeds))
        calls = list(self._calls([setting for setting, _ in wanted]))
        for programs, _ in calls:
            programs.prepare()
        for seed in seeds:
            self.data.examples(seed, "train")
        results: dict[int, Trained] = {}
        for programs, group in itertools.groupby(calls, key=lambda call: call[0]):
            places = [place for _, place in group]
            work = self._work(programs)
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

    def _work(self, programs: Programs) -> Callable[[list[tuple[Setting, int]]], list[Trained]]:
        start, advance = programs.start.ready(), programs.advance.ready()
        placement, source, steps = self.runtime.placement, self.data.source, self.data.budget.steps

        def train_call(wanted: list[tuple[Setting, int]]) -> list[Trained]:
            own = placement.stack(
                [(self.lane(*lane), self.data.examples(lane[1], "train")) for lane in wanted]
            )
            progress = jax.block_until_ready(start((source,), own))
            done, fastest = 0, np.inf
            while done < steps and not self.runtime.abandoned.is_set():
                count = min(self._chunk_steps.get(programs, FIRST_CHUNK_STEPS), steps - done)
                span = np.array([done, done + count], np.int32)
                began = time.perf_counter()
                progress = jax.block_until_ready(advance((source, span), (*own, progress)))
                fastest = min(fastest, (time.perf_counter() - began) / count)
                self._chunk_steps[programs] = max(1, int(CHUNK_SECONDS / fastest))
                done += count
                self.runtime.count_steps(count * len(wanted))
            share = fastest / (placement.lanes * placement.threads)
            results = unstack((progress.learner.weights, progress.diagnostics), len(wanted))
            return [
                Trained(*lane, weights, diagnostics, share)
                for lane, (weights, diagnostics) in zip(wanted, results, strict=True)
            ]

        return train_call
