"""Trains one arm at any settings and seeds. Tuning and the paired seeds both come through here."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeVar

import jax
import numpy as np

from bench.core.errors import InputError, blamed_on
from bench.core.idea import REQUIRED, Idea
from bench.core.model import Weights
from bench.core.protocol import Budget, Protocol
from bench.core.sweep import RECIPE_KEYS
from bench.core.track import Track
from bench.core.types import PyTree, Setting, Split
from bench.training import jackknife
from bench.training.compilation.identity import as_numbers
from bench.training.data import Data
from bench.training.devices import hosts
from bench.training.devices.placement import unstack
from bench.training.faults import Fault, Replay, are_finite
from bench.training.lane import Job, Lane, Unscored, start
from bench.training.predictor import track_facts
from bench.training.programs import Programs
from bench.training.resumable import ResumableTraining
from bench.training.runtime import Program, Runtime

Result = TypeVar("Result")
OnScores: TypeAlias = Callable[[Setting, int, Mapping[int, float]], None]  # a lane, and points of its curve


@dataclass(frozen=True, eq=False)
class Trained:
    """One lane's raw result."""

    setting: Setting
    seed: int
    weights: Weights
    diagnostics: np.ndarray  # a row for each step
    step_seconds: float  # the fastest chunk's time, per lane and step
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
        # A model can refuse a plain value, but not a tracer.
        idea.call("build", {**setting, **track_facts(idea, setting, track)})
    architecture = {name: value for name, value in setting.items() if name not in lane.traced}
    if batch_size := idea.training_value("batch_size", setting):
        budget = replace(budget, batch_size=batch_size)  # the epochs stay, and so do the examples seen
    return Job(idea, architecture, track, protocol, budget), lane


def _lane_for(idea: Idea, setting: Setting, seed: int) -> Lane:
    values = {**idea.defaults, **setting}
    if missing := [name for name in values if values[name] is REQUIRED and name not in idea.from_track]:
        raise InputError(
            f"{idea.name} has no value for {missing[0]}. Give it a default, or put it in `grid` or `fixed`."
        )
    return Lane(np.uint32(seed), {name: np.float32(values[name]) for name in (*RECIPE_KEYS, *idea.traced)})


class Trainer:
    """Trains and scores one idea, with a set of programs for each architecture."""

    def __init__(
        self,
        idea: Idea,
        protocol: Protocol,
        data: Data,
        runtime: Runtime,
        curve_decides: bool = False,
        arms: Sequence[tuple[Idea, Setting]] = (),
    ):
        """`arms` are the experiment's idea and baseline, each at any one of its settings."""
        self._arms = arms
        self.idea, self.protocol, self.data, self.runtime = idea, protocol, data, runtime
        self._curve_decides = curve_decides  # as under a target, and not only its last point
        self._architectures: list[Programs] = []

    def programs(self, setting: Setting) -> Programs:
        """The programs for a setting, shared by all that differ from it only in traced values."""
        job, lane = job_for(self.idea, setting, self.data.track, self.protocol, self.data.budget)
        for programs in self._architectures:
            if programs.job.architecture == job.architecture:
                return programs
        # An idea's own optimiser cannot be flattened, and under a target that gap in time could decide.
        job = replace(job, may_flatten=not self._curve_decides)
        with blamed_on(self.idea.name):
            self._architectures.append(
                Programs(
                    job, lane, self.data, self.runtime, self._curve_decides, lambda: self._an_arm_averages
                )
            )
        return self._architectures[-1]

    @functools.cached_property
    def _an_arm_averages(self) -> bool:
        """Whether an arm of the experiment is scored at other weights than those that train."""

        def averages(idea: Idea, setting: Setting) -> bool:
            job, lane = job_for(idea, setting, self.data.track, self.protocol, self.data.budget)
            with blamed_on(idea.name):
                first = jax.eval_shape(
                    functools.partial(start, job), self.data.source, lane, self.data.shapes("train")
                )
            return isinstance(first.learner.optimizer, Unscored)

        return any(itertools.starmap(averages, self._arms))

    def lane(self, setting: Setting, seed: int) -> Lane:
        return _lane_for(self.idea, setting, seed)

    def train(
        self,
        settings: Sequence[Setting],
        seeds: Sequence[int],
        curve: bool = False,
        on_scores: OnScores | None = None,
    ) -> list[list[Trained]]:
        """Trains every setting on every seed: a list of seeds' results for each setting."""
        flat = iter(self.train_lanes(list(itertools.product(settings, seeds)), curve, on_scores))
        return [list(itertools.islice(flat, len(seeds))) for _ in settings]

    def train_lanes(
        self,
        wanted: Sequence[tuple[Setting, int]],
        curve: bool = False,
        on_scores: OnScores | None = None,
        share: float = 1.0,
    ) -> list[Trained]:
        """Trains each setting on the seed beside it. `on_scores` may hear of a point more than once.

        With a `share` below 1, lanes pause at the first point of their curve past that share of the steps.
        Asked for whole, they go on from there.
        """
        for setting, _ in wanted:
            self.programs(setting).prepare()  # so that one compiles while another trains

        def train(programs: Programs, own: list[tuple[Setting, int]]) -> list[Trained]:
            listeners = [functools.partial(on_scores, *lane) for lane in own] if on_scores else []
            training = ResumableTraining(programs, self.data, self.runtime, curve, listeners, share)
            finished = training.finish([self.lane(*lane) for lane in own])
            return [
                Trained(*lane, *training.result_of(stored), stored.step_seconds, dict(stored.validation))
                for lane, stored in zip(own, finished, strict=True)
            ]

        return self._by_architecture(train, wanted, [setting for setting, _ in wanted])

    def release_short_runs(self) -> None:
        """Frees the paused lanes, each of which holds its optimiser's state."""
        for programs in self._architectures:
            programs.paused.clear()

    def step_seconds(self, setting: Setting, seeds: Sequence[int]) -> float:
        """A lane's time for one of the protocol's steps, now. A stored one was taken under another load."""
        programs = self.programs(setting)

        def measure() -> float:
            lanes = [self.lane(setting, seed) for seed in seeds[: programs.placement.lanes]]
            with self.runtime.clock.phase("train"):
                return ResumableTraining(programs, self.data, self.runtime, curve=False).step_seconds(lanes)

        return programs.steps_per_batch * hosts.agreed_real(_within_memory(programs, measure))

    def untrained(self, setting: Setting, seed: int) -> Trained:
        programs = self.programs(setting)
        own = [(self.lane(setting, seed), self.data.examples(seed, "train"))]
        (progress,) = _within_memory(programs, lambda: self._call(programs, programs.start, own))
        return Trained(setting, seed, progress.learner.weights, progress.diagnostics, np.nan)

    def score(self, lanes: Sequence[Trained], split: Split) -> list[float]:
        """Each lane's score on its own seed's data; NaN or infinite where it diverged."""
        metric = self.data.track.metric
        # No program shows a metric in NumPy, so no stored score of one may decide anything.
        if split == "validation" and not metric.in_numpy and all(lane.validation for lane in lanes):
            return [lane.validation[max(lane.validation)] for lane in lanes]  # the end of its curve

        def score(programs: Programs, own: list[Trained]) -> list[float]:
            arguments = [
                (self.lane(lane.setting, lane.seed), self.data.examples(lane.seed, split), lane.weights)
                for lane in own
            ]
            program = programs.scorer(split)

            def measure() -> list[float]:
                return list(map(metric.value, self._call(programs, program, arguments)))

            if metric.in_numpy:
                return measure()
            data = np.array([self.data.digest(lane.seed, split) for lane in own])
            trained = [(lane, weights) for lane, _, weights in arguments]
            return self.runtime.measured(program, (data, trained), measure)

        return self._by_architecture(score, lanes, [lane.setting for lane in lanes])

    def without_each_block(self, lanes: Sequence[Trained]) -> list[list[float]]:
        """Each lane's test score without each block of its examples, on a track that has blocks."""
        track = self.data.track

        def score(programs: Programs, own: list[Trained]) -> list[list[float]]:
            examples = [self.data.examples(lane.seed, "test") for lane in own]
            blocks = [jackknife.blocks_of(track, each) for each in examples]
            arguments = [
                (self.lane(lane.setting, lane.seed), *data, lane.weights)
                for lane, *data in zip(own, examples, blocks, strict=True)
            ]
            results = self._call(programs, programs.jackknife(blocks[0]), arguments)
            return [jackknife.scores_of(track.metric, *each) for each in zip(results, blocks, strict=True)]

        return self._by_architecture(score, lanes, [lane.setting for lane in lanes])

    def first_fault(self, lane: Trained) -> Fault | None:
        """The first bad step of a lane that diverged, and the parameter that caused it.

        None, at no cost, for a lane whose training ended with finite weights and diagnostics, even if it
        scores NaN on other data. Any other is trained again up to that step, by the same programs.
        """
        if are_finite(lane.weights.params) and np.isfinite(lane.diagnostics[-1]).all():
            return None
        programs, own = self.programs(lane.setting), self.lane(lane.setting, lane.seed)
        with self.runtime.clock.phase("train"):
            return _within_memory(
                programs, lambda: Replay(programs, self.data, own, lane.diagnostics).first_fault()
            )

    def _by_architecture(
        self, work: Callable[[Programs, list], list[Result]], items: Sequence, settings: Sequence[Setting]
    ) -> list[Result]:
        """Gives `work` each architecture's items together. The results are in the order of `items`."""
        groups: dict[Programs, list[int]] = {}
        for at, setting in enumerate(settings):
            groups.setdefault(self.programs(setting), []).append(at)
        results: dict[int, Result] = {}
        for programs, places in groups.items():
            done = _within_memory(programs, functools.partial(work, programs, [items[at] for at in places]))
            results.update(zip(places, done, strict=True))
        return [results[at] for at in range(len(items))]

    def _call(self, programs: Programs, program: Program, own: list[PyTree]) -> list[PyTree]:
        """A program's result for each lane, in as many calls as that takes."""
        placement, results = programs.placement, []
        for first in range(0, len(own), placement.lanes):
            lanes = own[first : first + placement.lanes]
            stacked = program.ready()((self.data.source_on(placement),), placement.stack(lanes))
            results += unstack(as_numbers(stacked), len(lanes))
        return results


def _within_memory(programs: Programs, work: Callable[[], Result]) -> Result:
    """Repeats the work with fewer lanes in a call for as long as it runs out of memory."""
    while True:
        programs.fit()
        try:
            return work()
        except Exception as error:
            programs.shrink_after(error)
