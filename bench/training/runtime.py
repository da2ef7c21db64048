"""What the arms of one run share: devices, background compilation, the clock and the progress count."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from bench.compilation.compiler import compile_program, on_device
from bench.core.types import PyTree
from bench.storage import private_shelf
from bench.training.placement import Placement, usable_cores

COMPILED_CODE_BYTES = 2**30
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
    def __init__(
        self, placement: Placement, on_steps: Callable[[int], None] = lambda steps: None, cache: bool = True
    ):
        self.placement = placement
        self._shelf = private_shelf("compiled") if cache else None
        self.clock = Stopwatch()
        self.steps = 0  # optimiser steps computed, summed over lanes
        self.abandoned = threading.Event()  # tells calls on other threads to stop
        self._on_steps, self._counting = on_steps, threading.Lock()
        self._compilers = ThreadPoolExecutor(min(usable_cores(), 8), "compile")

    def count_steps(self, steps: int) -> None:
        with self._counting:
            self.steps += steps
            self._on_steps(steps)

    def compile(self, function: Callable[..., PyTree], *arguments: PyTree, device: Any = None) -> Program:
        """A program for one device, by default the first."""
        device = device or self.placement.devices[0]
        sharding = on_device(device)
        return self._submit(
            jax.jit(function, in_shardings=sharding, out_shardings=sharding), arguments, [device]
        )

    def compile_over_lanes(
        self, one_lane: Callable[..., PyTree], shared: tuple, own: tuple, step_flops: int
    ) -> Program:
        """`one_lane(*shared, *own)` as a program of `(shared, own)`, where `own` has a row for each lane."""
        placement = self.placement
        stacked = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((placement.lanes, *leaf.shape), leaf.dtype), own
        )
        jitted = jax.jit(
            placement.spread(one_lane, step_flops),
            in_shardings=(placement.everywhere, placement.by_lane),
            out_shardings=placement.by_lane,
        )
        return self._submit(jitted, (shared, stacked), placement.devices)

    def _submit(self, jitted: Any, arguments: tuple, devices: Sequence[Any]) -> Program:
        """Traces here, so that an error in a model is raised at once, and compiles on another thread."""
        with self.clock.phase("compile"):
            lowered = jitted.lower(*arguments)
        return Program(
            lowered, self._compilers.submit(compile_program, lowered, devices, self._shelf), self.clock
        )

    def __exit__(self, *exception: object) -> None:
        self._compilers.shutdown(wait=False, cancel_futures=True)
        if self._shelf:
            self._shelf.trim(COMPILED_CODE_BYTES)


def shapes_of(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)
