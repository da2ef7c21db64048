"""Finds where a lane that diverged first went wrong, by replaying it with the programs that trained it.

Which parameters are NaN says little, since one NaN activation spoils most gradients, and clipping the rest.
So the bad step is taken again with one parameter at a time put back, to see which one it turns on.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import jax
import numpy as np

from bench.core.types import PyTree
from bench.training.data import Data
from bench.training.devices import hosts
from bench.training.devices.placement import unstack
from bench.training.hooks import paths_of
from bench.training.lane import Lane, Progress, Unscored
from bench.training.programs import Programs

# Both are multiples of the first size, or of 1 if that is less.
ORDINARY = 30  # the most for a loss or a weight that has not blown up
ORDINARY_GRADIENT = 1e6  # which is rightly large near the edge of a root's domain
LEAST_POSITIVE = 0.01

Leaves: TypeAlias = Sequence[np.ndarray]


@dataclass(frozen=True)
class Fault:
    """Where training diverged."""

    step: int  # the first bad one, counted from 1
    parameter: str | None  # such as `model/Dense_0/kernel`; None where no one parameter is to blame


def are_finite(params: PyTree) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params))


class Replay:
    """One lane, trained again from its start. All lanes of a call are copies of it."""

    def __init__(self, programs: Programs, data: Data, lane: Lane, diagnostics: np.ndarray):
        self._programs, self._placement, self._diagnostics = programs, programs.placement, diagnostics
        self._source = data.source_on(self._placement)
        self._own = self._placement.stack([(lane, data.examples(int(lane.seed), "train"))])
        self._paths = paths_of(programs.progress.learner.weights.params)

    def first_fault(self) -> Fault | None:
        # A bad step that training recovered from, as under `optax.apply_if_finite`, is not the cause.
        sound = int(np.flatnonzero(np.isfinite(self._diagnostics).all(1)).max(initial=-1)) + 1
        first = self._programs.start.ready()((self._source,), self._own)
        previous = self._advanced(first, 0, sound - 1)
        current = self._advanced(previous, max(sound - 1, 0), sound)
        if self._spoiled(current):  # by a hook, which no diagnostic shows
            return self._first_spoiled(first, current, sound)
        if sound == len(self._diagnostics):
            return None
        if np.isfinite(self._diagnostics[sound, :2]).all():  # the optimiser spoiled a finite gradient
            return Fault(sound + 1, _only(self._spoiled(self._advanced(current, sound, sound + 1))))
        return Fault(sound + 1, self._cause(current, sound, self._params(previous), self._params(first)))

    def _first_spoiled(self, sound: Progress, spoiled: Progress, done: int) -> Fault:
        """Bisects between the start and `done` steps for the first weights that are not finite."""
        low, high = 0, done
        while high - low > 1:
            middle = (low + high) // 2
            if self._spoiled(progress := self._advanced(sound, low, middle)):
                spoiled, high = progress, middle
            else:
                sound, low = progress, middle
        return Fault(max(high, 1), _only(self._spoiled(spoiled)))

    def _cause(self, progress: Progress, number: int, previous: Leaves, first: Leaves) -> str | None:
        """The parameter whose value makes step `number` fail, where the loss or its gradient is not finite.

        Each is put back to its value a step earlier; failing that to its first value; and failing that it
        is made positive, for one that was outside the domain of a root or a logarithm from the start.
        """
        now, places = self._params(progress), range(len(self._paths))
        positive = [(np.abs(leaf) + LEAST_POSITIVE).astype(leaf.dtype) for leaf in now]
        # Where others have blown up too, the one that carries the overflow is not its cause.
        blown_up = {at for at in places if _size(now[at]) > ORDINARY * max(_size(first[at]), 1)}
        for good in (previous, first, positive) if number else (positive,):
            cures = self._are_sound(progress, number, [_mixed(now, good, [at]) for at in places])
            if sum(cures) == 1 and blown_up <= {cures.index(True)}:
                return self._paths[cures.index(True)]
            if any(cures) or blown_up:
                continue
            # Several may each be enough, as where every layer has the same fault. The first is named.
            alone = self._are_sound(progress, number, [_mixed(good, now, [at]) for at in places])
            causes = [at for at in places if not alone[at]]
            if causes and any(alone) and all(self._are_sound(progress, number, [_mixed(now, good, causes)])):
                return self._paths[causes[0]]
        return None

    def _are_sound(self, progress: Progress, number: int, candidates: Sequence[Leaves]) -> list[bool]:
        """Whether step `number` has an ordinary loss and gradient, for each set of parameters."""
        learner, placement = progress.learner, self._placement
        structure, rows = jax.tree.structure(learner.weights.params), []
        for at in range(0, len(candidates), placement.lanes):
            some = candidates[at : at + placement.lanes]
            params = placement.stack([jax.tree.unflatten(structure, leaves) for leaves in some])
            if isinstance(learner.optimizer, Unscored):
                tried = learner._replace(optimizer=learner.optimizer._replace(params=params))
            else:
                tried = learner._replace(weights=learner.weights._replace(params=params))
            stepped = self._advanced(progress._replace(learner=tried), number, number + 1)
            rows += [own[number, :2] for own in unstack(stepped.diagnostics, len(some))]
        # Merely finite would not do: on the edge of an overflow, any parameter may tip it.
        first = np.maximum(np.abs(self._diagnostics[0, :2].astype(float)), 1)
        bounds = first * (ORDINARY, ORDINARY_GRADIENT) if np.isfinite(first).all() else np.inf
        return [bool((np.abs(row) < bounds).all()) for row in rows]

    def _advanced(self, progress: Progress, done: int, stop: int) -> Progress:
        programs = self._programs
        while done < stop:
            count = min(programs.even_chunk or hosts.agreed(programs.chunk_steps), stop - done)
            shared = self._source, self._placement.put(np.array([done, done + count], np.int32))
            progress = jax.block_until_ready(programs.advance.ready()(shared, (*self._own, progress)))
            done += count
        return progress

    def _params(self, progress: Progress) -> Leaves:
        """The parameters that train."""
        learner = progress.learner
        holder = learner.optimizer if isinstance(learner.optimizer, Unscored) else learner.weights
        return unstack(jax.tree.leaves(holder.params), 1)[0]

    def _spoiled(self, progress: Progress) -> list[str]:
        """The paths that are not finite among the parameters that train, or else among the scored ones."""
        scored = unstack(jax.tree.leaves(progress.learner.weights.params), 1)[0]
        for leaves in (self._params(progress), scored):
            if paths := list(itertools.compress(self._paths, [not are_finite(leaf) for leaf in leaves])):
                return paths
        return []


def _mixed(leaves: Leaves, others: Leaves, places: Collection[int]) -> Leaves:
    return [others[at] if at in places else leaf for at, leaf in enumerate(leaves)]


def _only(paths: Sequence[str]) -> str | None:
    return paths[0] if len(paths) == 1 else None


def _size(leaf: np.ndarray) -> float:
    return float(np.abs(leaf).max(initial=0))
