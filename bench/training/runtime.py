"""What the arms of one run share: devices, background compilation, the clock and the progress count."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from bench.core.types import PyTree
from bench.training.placement import Placement, usable_cores

MATMUL_PRECISION = "highest"  # GPUs and TPUs otherwise round products to fewer bits than float32


@contextlib.contextmanager
def numerics(float64: bool = False) -> Iterator[None]:
    """Fixes the settings that change numbers, whatever the calling program chose for itself."""
    with (
        jax.enable_x64(float64),
        jax.default_matmul_precision(MATMUL_PRECISION),
        jax.threefry_partitionable(True),
    ):
        yield


class Stopwatch:
    """Wall-clock seconds by phase. A phase inside another counts for the inner one alone."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._open: list[str] = []

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        self._open.append(name)
        try:
            yield
        finally:
            elapsed = time.perf_counter() - began
            self.seconds[self._open.pop()] += elapsed
            if self._open:
                self.seconds[self._open[-1]] -= elapsed


class Program:
    """A function that is compiling in the background."""

    def __init__(self, lowered: jax.stages.Lowered, compiling: Future[jax.stages.Compiled], clock: Stopwatch):
        self.lowered, self._compiling, self._clock = lowered, compiling, clock

    def ready(self) -> jax.stages.Compiled:
        with self._clock.phase("compile"):
            return self._compiling.result()


class Runtime(contextlib.AbstractContextManager):
    def __init__(self, placement: Placement, on_steps: Callable[[int], None] = lambda steps: None):
        self.placement = placement
        self.clock = Stopwatch()
        self.steps = 0  # optimiser steps computed, summed over lanes
        self.abandoned = threading.Event()  # tells calls on other threads to stop
        self._on_steps, self._counting = on_steps, threading.Lock()
        self._compilers = ThreadPoolExecutor(min(usable_cores(), 8), "compile")

    def count_steps(self, steps: int) -> None:
        with self._counting:
            self.steps += steps
            self._on_steps(steps)

    def compile(self, function: Callable[..., PyTree], *arguments: PyTree, **jit_options: Any) -> Program:
        """Traces here, so that an error in a model is raised at once, and compiles on another thread."""
        with self.clock.phase("compile"):
            lowered = jax.jit(function, **jit_options).lower(*arguments)
        return Program(lowered, self._compilers.submit(lowered.compile), self.clock)

    def __exit__(self, *exception: object) -> None:
        self._compilers.shutdown(wait=False, cancel_futures=True)


def shapes_of(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)
