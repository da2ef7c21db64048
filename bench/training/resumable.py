"""Takes the lanes of one architecture to their last step, from wherever the store has them."""

import contextlib
import itertools
import math
import queue
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from bench.core.judge import checks_in
from bench.core.model import Weights
from bench.core.types import PyTree, Split
from bench.training.compilation.identity import as_numbers, digest, digest_of_arrays, is_key
from bench.training.data import Data
from bench.training.devices import hosts
from bench.training.devices.placement import unstack
from bench.training.lane import Lane, Progress
from bench.training.programs import Programs
from bench.training.runtime import Runtime
from bench.training.store import StoredLane, decode

CHUNK_SECONDS = 0.7  # a jitted call cannot be interrupted, so Ctrl-C and the progress bar wait for it
CHECKPOINT_SECONDS = 20.0
TIMED_CHUNKS = 4
RELAY_SECONDS = 0.1  # the longest that a score from another thread waits to be told
_SEEN: tuple[Split, ...] = ("train", "validation")


@dataclass(frozen=True, eq=False)
class LaneState:
    """A lane, and how far it has come."""

    place: int  # among the lanes that were asked for
    lane: Lane
    key: str  # of the whole run
    stored: StoredLane


class _CallState(NamedTuple):
    """A call's lanes between two chunks. It is replaced whole, so an interrupt never finds it half made."""

    done: int
    progress: Progress
    scores: Mapping[int, jax.Array]
    fastest: float = math.inf  # seconds for one step of the call


class ResumableTraining:
    """Trains lanes in chunks, with checkpoints.

    Each lane's listener, if any, gets points of its curve, stored or new, on the caller's thread.
    """

    def __init__(
        self,
        programs: Programs,
        data: Data,
        runtime: Runtime,
        curve: bool,
        listeners: Sequence[Callable[[Mapping[int, float]], None]] = (),
        share: float = 1.0,
    ):
        self._listeners, self._untold = listeners, queue.SimpleQueue[tuple[int, Mapping[int, float]]]()
        self._programs, self._data, self._runtime, self._curve = programs, data, runtime, curve
        self._placement, self._steps = programs.placement, programs.job.budget.steps
        self._source = data.source_on(self._placement)
        # With a batch size of its own, a lane is checked after as many examples as with the protocol's.
        usual = data.budget.steps
        checks = checks_in(usual, programs.curve_points if curve else 1)
        self._stops = sorted({max(1, check * self._steps // usual) for check in checks})
        self._last = next(stop for stop in self._stops if stop >= share * self._steps)
        self._advance, self._start, self._scorer = programs.prepare()
        self._statistics = programs.statistics
        used = [self._start, self._advance, self._statistics, self._scorer if curve else None]
        self._identities = [program.identity.results for program in used if program]
        hosts.require_same(digest(self._identities, runtime.store is None))
        # No program shows a metric in NumPy, so a stored curve could be that of another metric.
        could_be_stale = curve and programs.curve_decides and data.track.metric.in_numpy
        self._store = runtime.store if all(self._identities) and not could_be_stale else None
        if runtime.store and not all(self._identities):
            warnings.warn(
                f"{programs.job.idea.name} is not stored, so it cannot resume or be reused: its program "
                "calls code that the store cannot see, such as a callback, jax.debug.print or a "
                "custom kernel.",
                stacklevel=1,
            )

    def finish(self, lanes: Sequence[Lane]) -> list[StoredLane]:
        """Each lane at its last step. Only what the store lacks is trained."""
        states = list(itertools.starmap(self._look_up, enumerate(lanes)))
        results = {state: state.stored for state in states}
        self._relay()
        if calls := list(self._calls(states)):
            for program in filter(None, (self._start, self._advance, self._statistics, self._scorer)):
                program.ready()  # so that the wait counts as compilation
            with self._runtime.clock.phase("train"):
                for finished in self._in_flight(calls):
                    results |= finished
        self._relay()
        self._programs.paused |= {state.key: own for state, own in results.items() if not own.finished}
        return list(results.values())

    def result_of(self, stored: StoredLane) -> tuple[Weights, np.ndarray]:
        """A lane's weights and diagnostics."""
        whole = self._programs.progress
        if stored.finished:
            return jax.tree.unflatten(jax.tree.structure(_kept(whole)), stored.arrays)
        return _kept(jax.tree.unflatten(jax.tree.structure(whole), stored.arrays))

    def step_seconds(self, lanes: Sequence[Lane]) -> float:
        """The time of one lane's step, measured now."""
        *_, current = itertools.islice(self._chunks(lanes, self._begin(lanes)), TIMED_CHUNKS)
        return self._per_lane(current)

    def _look_up(self, place: int, lane: Lane) -> LaneState:
        job, seed = self._programs.job, int(lane.seed)
        untrained = StoredLane(idea=job.idea.name, track=job.track.name, seed=seed)
        # This also makes the data, so that the calls in flight only read it.
        data = [self._data.digest(seed, split) for split in (_SEEN if self._curve else _SEEN[:1])]
        key = digest(self._identities, digest_of_arrays(lane), data, self._stops)
        hosts.require_same(key)
        paused = self._programs.paused.pop(key, untrained) if self._last == self._steps else untrained
        return self._caught_up(LaneState(place, lane, key, paused))

    def _entry(self, state: LaneState) -> str:
        """The lane's key in the store. A short run has its own, which the whole run does not replace."""
        return state.key if self._last == self._steps else digest(state.key, self._last)

    def _calls(self, states: Sequence[LaneState]) -> Iterator[list[LaneState]]:
        """The unfinished lanes in calls. Those of one call are at one step."""
        waiting = sorted((each for each in states if each.stored.done < self._last), key=_done)
        for _, level in itertools.groupby(waiting, key=_done):
            while call := list(itertools.islice(level, self._placement.lanes)):
                yield call

    def _in_flight(self, calls: list[list[LaneState]]) -> list[dict[LaneState, StoredLane]]:
        if self._placement.threads == 1:
            return list(map(self._finish_call, calls))
        try:
            with ThreadPoolExecutor(self._placement.threads, "lanes") as pool:
                try:
                    return list(map(self._awaited, [pool.submit(self._finish_call, call) for call in calls]))
                except BaseException:
                    self._runtime.abandoned.set()
                    pool.shutdown(wait=False, cancel_futures=True)
                    raise
        except Exception:
            self._runtime.abandoned.clear()  # every call has ended, and a smaller one may follow
            raise

    def _awaited(self, call: Future[dict[LaneState, StoredLane]]) -> dict[LaneState, StoredLane]:
        while self._listeners and not call.done():
            wait([call], RELAY_SECONDS)
            self._relay()
        return call.result()

    def _relay(self) -> None:
        while self._listeners and not self._untold.empty():
            place, scores = self._untold.get()
            self._listeners[place](scores)

    def _tell(self, call: Sequence[LaneState], current: _CallState) -> None:
        """Reports scores. Several hosts wait for the next save, since reading a score takes them all."""
        if not self._listeners or current.done not in current.scores or hosts.are_several():
            return
        for state, score in zip(call, unstack(current.scores[current.done], len(call)), strict=True):
            self._untold.put((state.place, {current.done: self._data.track.metric.value(score)}))
        if self._placement.threads == 1:
            self._relay()

    def _finish_call(self, call: Sequence[LaneState]) -> dict[LaneState, StoredLane]:
        store, abandoned = self._store, self._runtime.abandoned
        is_alone = not hosts.are_several()  # other hosts would time out while the leader waits
        with store.claim(self._entry(call[0]), abandoned) if store and is_alone else contextlib.nullcontext():
            states = list(map(self._caught_up, call))  # another process may have got there first
            results = {state: state.stored for state in states}
            for rest in self._calls(states):
                results.update(zip(rest, self._train(rest), strict=True))
        return dict(zip(call, results.values(), strict=True))

    def _caught_up(self, state: LaneState) -> LaneState:
        stored = decode(hosts.agreed_bytes(self._store.read(self._entry(state)))) if self._store else None
        if stored is None or stored.done <= state.stored.done or not self._fits(stored):
            return state
        self._runtime.count_reused(stored.done - state.stored.done)
        self._untold.put((state.place, stored.validation))
        return replace(state, stored=stored)

    def _fits(self, stored: StoredLane) -> bool:
        whole = self._programs.progress
        expected = jax.tree.leaves(_kept(whole) if stored.finished else whole)
        return len(expected) == len(stored.arrays) and all(
            is_key(leaf) or (leaf.shape, leaf.dtype) == (array.shape, array.dtype)
            for leaf, array in zip(expected, stored.arrays, strict=True)
        )

    def _train(self, call: Sequence[LaneState]) -> list[StoredLane]:
        lanes = [state.lane for state in call]
        first = current = self._resume(call) if call[0].stored.done else self._begin(lanes)
        saved_at = time.monotonic()
        try:
            for current in self._chunks(lanes, first):
                if self._runtime.abandoned.is_set():
                    raise KeyboardInterrupt  # as on the thread that was interrupted
                self._tell(call, current)
                is_due = time.monotonic() - saved_at > CHECKPOINT_SECONDS and current.done < self._last
                if self._store and hosts.agreed(is_due):
                    self._save(call, current)
                    saved_at = time.monotonic()
            return self._save(call, current)
        except KeyboardInterrupt:
            # Saving takes every host, and the others may not have been interrupted.
            if self._store and current is not first and not hosts.are_several():
                self._save(call, current)
            raise

    def _begin(self, lanes: Sequence[Lane]) -> _CallState:
        own = self._placement.stack(list(lanes)), self._examples(lanes, "train")
        return _CallState(0, jax.block_until_ready(self._start.ready()((self._source,), own)), {})

    def _resume(self, call: Sequence[LaneState]) -> _CallState:
        shapes, structure = jax.tree.flatten(self._programs.progress)
        stacked = self._placement.stack([list(state.stored.arrays) for state in call])
        leaves = [
            _as_keys(leaf, shape.dtype) if is_key(shape) else leaf
            for leaf, shape in zip(stacked, shapes, strict=True)
        ]
        return _CallState(call[0].stored.done, jax.tree.unflatten(structure, leaves), {})

    def _chunks(self, lanes: Sequence[Lane], current: _CallState) -> Iterator[_CallState]:
        programs, placement = self._programs, self._placement
        stacked, train = placement.stack(list(lanes)), self._examples(lanes, "train")
        validation = self._examples(lanes, "validation") if self._curve else None
        done, progress, scores, fastest = current
        for stop in self._stops:
            while done < stop <= self._last:
                count = min(programs.even_chunk or hosts.agreed(programs.chunk_steps), stop - done)
                shared = self._source, placement.put(np.array([done, done + count], np.int32))
                began = time.perf_counter()
                progress = jax.block_until_ready(self._advance.ready()(shared, (stacked, train, progress)))
                fastest = min(fastest, (time.perf_counter() - began) / count)
                programs.chunk_steps = max(1, int(CHUNK_SECONDS / fastest))
                done += count
                weights = progress.learner.weights
                if self._statistics and done == stop:
                    own = stacked, train, weights
                    weights = jax.block_until_ready(self._statistics.ready()((self._source,), own))
                    if done == self._steps:  # until then, training goes on with its own statistics
                        progress = progress._replace(learner=progress.learner._replace(weights=weights))
                if self._curve and done == stop:
                    own = stacked, validation, weights
                    scores = {**scores, stop: self._scorer.ready()((self._source,), own)}
                self._runtime.count_steps(count * len(lanes))
                yield _CallState(done, progress, scores, fastest)

    def _save(self, call: Sequence[LaneState], current: _CallState) -> list[StoredLane]:
        finished, value = current.done == self._steps, self._data.track.metric.value
        kept = as_numbers(_kept(current.progress) if finished else current.progress)
        results = [
            StoredLane(
                idea=state.stored.idea,
                track=state.stored.track,
                seed=state.stored.seed,
                done=current.done,
                finished=finished,
                step_seconds=min(state.stored.step_seconds, self._per_lane(current)),
                validation={**state.stored.validation, **{step: value(v) for step, v in scores.items()}},
                arrays=jax.tree.leaves(arrays),
            )
            for state, (arrays, scores) in zip(call, unstack((kept, current.scores), len(call)), strict=True)
        ]
        for state, stored in zip(call, results, strict=True):
            self._untold.put((state.place, stored.validation))
            if self._store:
                self._store.write(self._entry(state), stored)
        return results

    def _examples(self, lanes: Sequence[Lane], split: Split) -> PyTree:
        return self._placement.stack([self._data.examples(int(lane.seed), split) for lane in lanes])

    def _per_lane(self, current: _CallState) -> float:
        return current.fastest / (self._placement.lanes * self._placement.threads)


def _done(state: LaneState) -> int:
    return state.stored.done


def _kept(progress: Progress) -> tuple[Weights, PyTree]:
    return progress.learner.weights, progress.diagnostics


def _as_keys(bits: jax.Array, dtype: PyTree) -> jax.Array:
    return jax.random.wrap_key_data(bits, impl=dtype._impl)
