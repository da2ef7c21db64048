"""The compiled programs of one architecture, and what they cost."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from bench.core.errors import TooLarge, is_exhaustion
from bench.core.judge import CHECKS
from bench.core.types import PyTree, Split
from bench.training import lane
from bench.training.compilation import kernels
from bench.training.compilation.compiler import Use
from bench.training.compilation.flops import Cost, cost_of
from bench.training.compilation.traces import Traced, trace
from bench.training.data import Data, batch_at
from bench.training.devices import hosts
from bench.training.devices.memory import Workload, bytes_of, most_bytes
from bench.training.fixed_weights import count_fixed_weights, count_floats
from bench.training.hooks import frozen_in
from bench.training.jackknife import without_each_block
from bench.training.lane import Job, Lane
from bench.training.runtime import LaneFunction, Program, Runtime, shapes_of
from bench.training.statistics import has_statistics, with_own_statistics
from bench.training.store import StoredLane

CURVE_POINTS = 8
FIRST_CHUNK_STEPS = 2
CHUNK_STEPS, CHUNK_FLOPS = 256, 10**13  # on an accelerator, each meant to keep a chunk under a second
MARGIN = 4  # on the bound that takes no compilation, for the compiler's own copies
_STEP_NUMBER = jax.ShapeDtypeStruct((), np.int32)
_SPAN = jax.ShapeDtypeStruct((2,), np.int32)


class Programs:
    """The programs that start, advance and score the lanes of one architecture.

    Each starts compiling when it is first named, so sizing a model up compiles nothing.
    """

    def __init__(
        self,
        job: Job,
        any_lane: Lane,
        data: Data,
        runtime: Runtime,
        curve_decides: bool,
        another_arm_averages: Callable[[], bool],
    ):
        self._another_arm_averages = another_arm_averages
        self.job, self._data, self._runtime, self.curve_decides = job, data, runtime, curve_decides
        self.curve_points = CHECKS if curve_decides else CURVE_POINTS
        self.lane = shapes_of(any_lane)
        self.chunk_steps = FIRST_CHUNK_STEPS  # of the next chunk, as timed on the last
        self._workload = Workload(
            f"Training {job.idea.name} on {job.track.name}, even one seed at a time,",
            "protocol.batch_size, track.length or the model's width",
        )
        self.paused: dict[str, StoredLane] = {}  # by key, the short runs that may yet be finished
        self._scorers: list[tuple[PyTree, Program]] = []
        self._source, examples = shapes_of(data.source), data.shapes("train")
        with runtime.clock.phase("compile"):
            self.first = trace(functools.partial(lane.start, job), self._source, self.lane, examples)
            self.progress: lane.Progress = shapes_of(self.first.results)
            self._batch = trace(self._first_batch, self._source, examples)
            arguments = (self.progress.learner, self.lane, shapes_of(self._batch.results), _STEP_NUMBER)
            self.step = trace(functools.partial(lane.step, job), *arguments)
        self.placement = runtime.placement.for_step(self.step_flops)  # smaller where memory is short

    @functools.cached_property
    def _step_cost(self) -> Cost:
        return cost_of(self.step.jaxpr)

    @property
    def step_flops(self) -> int:
        """Forward pass, backward pass and optimiser, for one batch of one lane."""
        return self._step_cost.flops

    @property
    def steps_per_batch(self) -> float:
        """How many of its steps stand for one of the protocol's: 1, unless it has a batch size of its own."""
        return self.job.budget.steps / self._data.budget.steps

    @property
    def batch_flops(self) -> int:
        """The FLOPs per protocol step, so that batch sizes compare, with a share of `init`."""
        return round(self.step_flops * self.steps_per_batch + self._init_flops / self._data.budget.steps)

    @functools.cached_property
    def _init_flops(self) -> int:
        if self.job.idea.init is None:
            return 0
        hook = functools.partial(lane.initialised, self.job)
        return cost_of(trace(hook, self.lane, self.progress.learner.weights.params).jaxpr).flops

    @property
    def flops_are_exact(self) -> bool:
        """False where `step_flops` misses work: a loop of unknown length, a callback or a kernel."""
        return self._step_cost.is_exact

    @property
    def even_chunk(self) -> int | None:
        """The steps of every chunk on an accelerator. They nearly divide those between points of a curve."""
        if not self.placement.is_accelerator:
            return None
        between_points = math.ceil(self.job.budget.steps / self.curve_points)
        most = min(CHUNK_STEPS, CHUNK_FLOPS // (self.placement.per_device * max(self.step_flops, 1)) + 1)
        return math.ceil(between_points / math.ceil(between_points / most))

    @functools.cached_property
    def start(self) -> Program:
        return self._compile_traced(self.first, self._data.shapes("train"), use="starting")

    @functools.cached_property
    def advance(self) -> Program:
        shared, own = (self._source, _SPAN), (self.lane, self._data.shapes("train"), self.progress)
        shapes, traces = (shared, own, self.progress), (self.step, self._batch)
        if length := self.even_chunk:
            evenly = functools.partial(lane.advance_evenly, self.job, self.step, length)
            return self._compile(LaneFunction(lambda: evenly, *shapes, traces, (self.job.budget, length)))

        def advancing() -> Callable[..., PyTree]:
            rewritten = kernels.for_cpu(self.step.jaxpr)
            return functools.partial(lane.advance, self.job, replace(self.step, jaxpr=rewritten))

        return self._compile(LaneFunction(advancing, *shapes, traces, self.job.budget))

    @functools.cached_property
    def statistics(self) -> Program | None:
        """The program that takes the model's state anew before it is scored, where that is needed.

        Fresh statistics are better than running ones even without an average, so all arms get them or none.
        """
        learner = self.progress.learner
        if not has_statistics(learner.weights):
            return None
        if not (isinstance(learner.optimizer, lane.Unscored) or self._another_arm_averages()):
            return None
        own = self._data.shapes("train"), learner.weights
        with self._runtime.clock.phase("compile"):
            traced = trace(functools.partial(with_own_statistics, self.job), self._source, self.lane, *own)
        return self._compile_traced(traced, *own)

    def scorer(self, split: Split) -> Program:
        """The program that scores a split. Splits of one shape share it."""
        return self._scoring(lane.evaluate, self._data.shapes(split))

    def jackknife(self, blocks: PyTree) -> Program:
        """The program that scores the test split without each of its blocks."""
        return self._scoring(without_each_block, self._data.shapes("test"), shapes_of(blocks))

    def _scoring(self, function: Callable[..., PyTree], *examples: PyTree) -> Program:
        for known, program in self._scorers:
            if known == (function, examples):
                return program
        own = *examples, self.progress.learner.weights
        with self._runtime.clock.phase("compile"):
            traced = trace(functools.partial(function, self.job), self._source, self.lane, *own)
        self._scorers.append(((function, examples), self._compile_traced(traced, *own)))
        return self._scorers[-1][1]

    def prepare(self) -> tuple[Program, ...]:
        return self.advance, self.start, self.scorer("validation")

    def fit(self) -> None:
        """Puts fewer lanes in a call until it fits in memory, and refuses a model that cannot."""
        while not hosts.agreed(self._surely_fits()):
            try:
                needed = hosts.agreed_real(self._needed_bytes())
            except Exception as error:  # a TPU's compiler refuses by itself
                self.shrink_after(error)
                continue
            limit = hosts.agreed_real(self._runtime.memory_limit)
            if needed <= limit or not self._shrink():
                self._workload.require(int(needed), limit)
                return

    def shrink_after(self, error: Exception) -> None:
        """Shrinks the calls after memory ran out against every estimate. Raises any other error."""
        if isinstance(error, TooLarge) or not is_exhaustion(error) or self.placement.spans_hosts:
            raise error
        if not self._shrink():
            raise TooLarge(
                f"{self._workload.task} ran out of memory. Lower {self._workload.sizes}."
            ) from error

    def _shrink(self) -> bool:
        if (smaller := self.placement.smaller()) is None:
            return False
        self.placement, self._scorers = smaller, []
        for program in ("start", "advance", "statistics"):
            vars(self).pop(program, None)
        return True

    def _surely_fits(self) -> bool:
        """Spares a small model the wait for its compiler."""
        copies = self.placement.per_device * self.placement.sharing_memory
        return MARGIN * copies * self._most_bytes <= self._runtime.memory_limit

    @functools.cached_property
    def _most_bytes(self) -> int:
        held = self._data.source, self._data.shapes("train"), self._data.shapes("validation"), self.progress
        return most_bytes(self.step.jaxpr.jaxpr) + bytes_of(held)

    def _needed_bytes(self) -> int:
        return self.placement.sharing_memory * max(program.memory_bytes() or 0 for program in self.prepare())

    @property
    def parameters(self) -> int:
        """The trained parameters, with those of the track's encoder and head. A complex one counts as two."""
        leaves = jax.tree.leaves(self.progress.learner.weights.params)
        return sum(map(count_floats, leaves)) - self._frozen_parameters

    @property
    def _frozen_parameters(self) -> int:
        params = self.progress.learner.weights.params
        frozen = jax.tree.leaves(frozen_in(self.job.idea, params))
        return sum(map(count_floats, itertools.compress(jax.tree.leaves(params), frozen)))

    @functools.cached_property
    def fixed_weights(self) -> int:
        """The number of the model's weights that neither the optimiser nor the model itself updates."""
        weights, x = self.progress.learner.weights, self._batch.results.x
        return self._frozen_parameters + count_fixed_weights(self.job, self.lane, weights, x)

    @property
    def memory_bytes(self) -> int | None:
        """What the compiled training call needs on one device, where the backend tells."""
        return self.advance.memory_bytes()

    def _first_batch(self, source: PyTree, examples: PyTree) -> PyTree:
        budget = self.job.budget
        order = jnp.arange(budget.n_train)
        return batch_at(self.job.track, source, examples, order, jnp.int32(0), budget.batch_size)

    def _compile_traced(self, traced: Traced, *own: PyTree, use: Use = "training") -> Program:
        shapes = (self._source,), (self.lane, *own), traced.results
        return self._compile(LaneFunction(lambda: traced, *shapes, [traced], use=use))

    def _compile(self, one_lane: LaneFunction) -> Program:
        return self._runtime.compile_over_lanes(one_lane, self.placement, self._workload)
