"""What the arms of one run share: devices, background compilation, the store, the clock and the progress."""

import contextlib
import functools
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any, Self

import jax

from bench.core.interrupts import interruptible
from bench.core.jaxprs import contains
from bench.core.types import PyTree
from bench.training.cache import COMPILED, NOTE_SUFFIX, private_cache
from bench.training.compilation import lapack
from bench.training.compilation.compiler import (
    Unlowered,
    Use,
    compile_program,
    load_lapack,
    on_device,
    options_for,
)
from bench.training.compilation.identity import (
    Identity,
    digest,
    digest_of_arrays,
    environment_of,
    identity_of,
    recalled,
    remember,
    trace_key,
)
from bench.training.compilation.traces import Traced
from bench.training.devices import hosts
from bench.training.devices.memory import Workload, limit_of
from bench.training.devices.placement import Placement, usable_cores
from bench.training.store import Store

COMPILED_CODE_BYTES = 2**30
_MEASURING = Workload("Measuring the models")


@contextlib.contextmanager
def numerics(float64: bool = False, matmul: str = "highest") -> Iterator[None]:
    """Fixes the settings that change numbers, whatever the calling program chose for itself."""
    with (
        jax.enable_x64(float64),
        jax.default_matmul_precision(matmul),
        jax.threefry_partitionable(True),
    ):
        yield


class Stopwatch:
    """Wall-clock seconds by phase. A phase inside another counts for the inner one alone."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._open: list[str] = []
        self._thread = threading.get_ident()

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        if threading.get_ident() != self._thread:  # its time is inside a phase of the owner's
            yield
            return
        began = time.perf_counter()
        self._open.append(name)
        try:
            yield
        finally:
            elapsed = time.perf_counter() - began
            self.seconds[self._open.pop()] += elapsed
            if self._open:
                self.seconds[self._open[-1]] -= elapsed


@dataclass(frozen=True, eq=False)
class Program:
    """A function that is compiling in the background."""

    results: PyTree  # their shapes
    identity: Identity
    compiling: Future[jax.stages.Compiled]
    clock: Stopwatch
    workload: Workload
    memory_limit: float

    def ready(self) -> jax.stages.Compiled:
        """The compiled program. One that would run out of memory is refused."""
        self.workload.require(self.memory_bytes() or 0, self.memory_limit)
        return self.compiling.result()

    def memory_bytes(self) -> int | None:
        """What a call needs on one device, where the backend tells."""
        return self._memory_bytes

    @functools.cached_property
    def _memory_bytes(self) -> int | None:
        with self.clock.phase("compile"):
            memory = self.compiling.result().memory_analysis()
        if memory is None:
            return None
        return memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes


@dataclass(frozen=True)
class LaneFunction:
    """A function of `(*shared, *own)` for one lane. `make` is called only if its code is not stored."""

    make: Callable[[], Callable[..., PyTree]]
    shared: tuple  # shapes, like the next two
    own: tuple
    results: PyTree
    traces: Sequence[Traced]  # of all in it that is not the code of this package
    facts: object = None  # whatever else it depends on
    use: Use = "training"


@dataclass(frozen=True)
class _Draft:
    """A program before it is lowered."""

    lower: Callable[[], jax.stages.Lowered]
    arguments: tuple
    results: PyTree
    traces: Sequence[Traced]
    facts: object = None
    use: Use = "measuring"

    @property
    def shapes(self) -> PyTree:
        return jax.tree.map(lambda leaf: str(jax.typeof(leaf)), (self.arguments, self.results))

    def unlowered(self) -> Any:
        settings = jax.config.values

        def lower() -> jax.stages.Lowered:  # on another thread, which has settings of its own
            with numerics(settings["jax_enable_x64"], settings["jax_default_matmul_precision"]):
                return self.lower()

        return Unlowered(lower, *map(jax.tree.structure, ((self.arguments, {}), self.results)))


class Runtime(contextlib.AbstractContextManager):
    """Compiles programs and counts steps for one run, and sees that no Ctrl-C is lost.

    On exit it trims the caches.
    """

    def __init__(
        self,
        placement: Placement,
        on_steps: Callable[[int], None] = lambda steps: None,
        cache: bool = True,
        *,
        keep_results: bool = False,
        deterministic: bool = True,
    ):
        """`cache` is for compiled code. With `keep_results`, lanes also go to and come from the store."""
        self.placement, self._deterministic = placement, deterministic
        self._code_cache = private_cache(COMPILED) if cache else None
        self.store = Store.open(hosts.is_leader()) if keep_results else None
        self.memory_limit = limit_of(placement.local_devices[0])
        self.clock = Stopwatch()
        self.steps = 0  # optimiser steps computed, summed over lanes
        self.reused_steps = 0  # those taken from the store
        self.abandoned = threading.Event()  # tells calls on other threads to stop
        self._on_steps, self._counting = on_steps, threading.Lock()
        self._compilers = ThreadPoolExecutor(min(usable_cores(), 8), "compile")
        self._exits = contextlib.ExitStack()

    def count_steps(self, steps: int) -> None:
        with self._counting:
            self.steps += steps
            self._on_steps(steps)

    def count_reused(self, steps: int) -> None:
        with self._counting:
            self.reused_steps += steps
            self._on_steps(steps)

    def compile(
        self,
        function: Callable[..., PyTree],
        *arguments: PyTree,
        device: Any = None,
        workload: Workload = _MEASURING,
    ) -> Program:
        """A program for one device, by default this host's first."""
        device = device or self.placement.local_devices[0]
        sharding = on_device(device)
        jitted = jax.jit(function, in_shardings=sharding, out_shardings=sharding, keep_unused=True)
        with self.clock.phase("compile"):
            traced = jitted.trace(*arguments)
        results = shapes_of(traced.out_info)
        draft = _Draft(traced.lower, arguments, results, [Traced(traced.jaxpr, results)])
        return self._submit(draft, [device], workload, limit_of(device))

    def compile_over_lanes(self, one_lane: LaneFunction, placement: Placement, workload: Workload) -> Program:
        """A program of `(shared, own)`, where `own` has a row for each lane."""

        def stacked(tree: PyTree) -> PyTree:
            return jax.tree.map(
                lambda leaf: jax.ShapeDtypeStruct((placement.lanes, *leaf.shape), leaf.dtype), tree
            )

        calls_lapack = any(contains(each.jaxpr.jaxpr, lapack.PRIMITIVES) for each in one_lane.traces)
        rewrite = [lapack.one_matrix_at_a_time] if calls_lapack and not placement.is_accelerator else []

        def lower() -> jax.stages.Lowered:
            return jax.jit(
                placement.spread(one_lane.make(), *rewrite),
                in_shardings=(placement.everywhere, placement.by_lane),
                out_shardings=placement.by_lane,
                keep_unused=True,
            ).lower(*arguments)

        arguments, facts = (one_lane.shared, stacked(one_lane.own)), (one_lane.facts, placement)
        draft = _Draft(lower, arguments, stacked(one_lane.results), one_lane.traces, facts, one_lane.use)
        return self._submit(draft, placement.devices, workload, self.memory_limit)

    def measured(self, program: Program, inputs: PyTree, measure: Callable[[], Any]) -> Any:
        """`measure()`: what the program gives for these inputs, as JSON values. The cache may have it."""
        cache = self._code_cache if self.store and not hosts.are_several() else None
        if not (cache and program.identity.results):
            return measure()
        key = digest(program.identity.results, digest_of_arrays(inputs)) + NOTE_SUFFIX
        if (found := recalled(cache, key)) is None:
            remember(cache, key, found := measure())
        return found

    def _submit(self, draft: _Draft, devices: Sequence[Any], workload: Workload, limit: float) -> Program:
        """Lowers here, so that an error in a model is raised at once, and compiles on another thread."""
        cache = self._code_cache
        with self.clock.phase("compile"):
            options = options_for(devices[0].platform, self._deterministic, draft.use)
            where = [(device.id, device.device_kind) for device in devices], environment_of(devices[0])
            key = (
                trace_key(draft.traces, draft.shapes, draft.facts, options, where, self.store is None)
                if cache
                else None
            )
            known = Identity(**recalled(cache, key) or {})
            # An impure program is lowered anyway, since that may load the code that it calls.
            is_stored = cache and known.code and known.results and cache.changed_at(known.code)
            lowered = draft.unlowered() if is_stored else draft.lower()
            identity = known if is_stored else identity_of(lowered, devices, options)
            if identity.calls_lapack:
                load_lapack()
            compiling = self._compilers.submit(
                compile_program, lowered, devices, options, cache, identity.code
            )
            if not is_stored:
                remember(cache, key, asdict(identity))
        return Program(draft.results, identity, compiling, self.clock, workload, limit)

    def __enter__(self) -> Self:
        self._exits.enter_context(interruptible())
        self._exits.callback(self._close)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._exits.__exit__(*exception)

    def _close(self) -> None:
        self._compilers.shutdown(wait=False, cancel_futures=True)
        if self._code_cache:
            self._code_cache.trim(COMPILED_CODE_BYTES)
        if self.store and self.steps:
            self.store.trim()


def shapes_of(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)
