"""Places lanes on cores or devices, in calls of one fixed size."""

import contextlib
import functools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bench.core.errors import InputError
from bench.core.types import PyTree

LANES_PER_CALL = 8  # the paired seeds
# On a GPU or TPU, a small model's time goes to starting kernels, which all lanes of a call share.
ACCELERATOR_LANES = 64  # a whole round of tuning, on up to 16 seeds
SATURATING_FLOPS = 50e9  # in a step of one device; from there on, a padded lane costs its full time
MOST_CPU_DEVICES = 32  # the default protocol never has more lanes ready at once
# Tiny lanes share the cost of starting each kernel; larger ones would push each other out of the cache.
CACHED_FLOPS = 8_000_000  # in a step of one core
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True)
class Placement:
    """The devices of a run, and how many lanes go to them at once."""

    devices: tuple[Any, ...]
    lanes: int  # in one call; a short call is padded, so that one compiled program serves all
    threads: int = 1  # calls in flight

    @property
    def local_devices(self) -> tuple[Any, ...]:
        return tuple(device for device in self.devices if device.process_index == jax.process_index())

    @property
    def spans_hosts(self) -> bool:
        return len(self.local_devices) < len(self.devices)

    @property
    def per_device(self) -> int:
        return self.lanes // len(self.devices)

    @property
    def sharing_memory(self) -> int:
        """How many copies of a program run at once in one memory."""
        return self.threads * (1 if self.is_accelerator else len(self.local_devices))

    @property
    def is_accelerator(self) -> bool:
        return self.devices[0].platform != "cpu"

    def for_step(self, step_flops: int) -> "Placement":
        """The placement with no more lanes in a call than fill an accelerator, or fit a core's cache."""
        work = self.per_device * step_flops
        if self.is_accelerator:
            is_too_much = self.lanes > LANES_PER_CALL and work > SATURATING_FLOPS
        else:
            is_too_much = self.per_device > 1 and work > CACHED_FLOPS
        smaller = self.smaller() if is_too_much else None
        return smaller.for_step(step_flops) if smaller else self

    def smaller(self) -> "Placement | None":
        """The next smaller placement: fewer lanes on each device, and then fewer CPU cores."""
        if self.per_device > 1:
            return replace(self, lanes=self.per_device // 2 * len(self.devices))
        if self.threads > 1:
            return replace(self, threads=self.threads // 2)
        if self.sharing_memory > 1 and not self.spans_hosts:
            half = len(self.devices) // 2
            return replace(self, devices=self.devices[:half], lanes=half)
        return None

    @property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), ("lanes",))

    @property
    def by_lane(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("lanes"))

    @property
    def everywhere(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    def spread(
        self,
        one_lane: Callable[..., PyTree],
        rewrite: Callable[..., Any] = lambda same: same,
    ) -> Callable[[tuple, tuple], PyTree]:
        """From `one_lane(*shared, *own)` to a function of `(shared, own)`, with a lane axis on `own`.

        `rewrite` is given the function that each device runs.
        """

        def on_device(shared: tuple, own: tuple) -> PyTree:
            if self.per_device > 1:
                return jax.vmap(functools.partial(one_lane, *shared))(*own)
            # A `vmap` over one lane would trace the whole step again, and add an axis to every kernel.
            results = one_lane(*shared, *jax.tree.map(lambda leaf: leaf.squeeze(0), own))
            return jax.tree.map(lambda leaf: jax.lax.expand_dims(leaf, [0]), results)

        specs = (PartitionSpec(), PartitionSpec("lanes"))
        return jax.shard_map(
            rewrite(on_device), mesh=self.mesh, in_specs=specs, out_specs=specs[1], check_vma=False
        )

    def stack(self, lanes: list[PyTree]) -> PyTree:
        padded = lanes + lanes[-1:] * (self.lanes - len(lanes))
        return self._place(jax.tree.map(lambda *leaves: np.stack(leaves), *padded), self.by_lane)

    def put(self, shared: PyTree) -> PyTree:
        """A copy on every device."""
        return self._place(shared, self.everywhere)

    def _place(self, tree: PyTree, sharding: NamedSharding) -> PyTree:
        if not self.spans_hosts:
            return jax.device_put(tree, sharding)
        # Each host has the whole, and hands its own devices their part.
        return jax.tree.map(
            lambda leaf: jax.make_array_from_callback(np.shape(leaf), sharding, np.asarray(leaf).__getitem__),
            tree,
        )


def unstack(stacked: PyTree, count: int) -> list[PyTree]:
    is_here = all(leaf.is_fully_addressable for leaf in jax.tree.leaves(stacked))
    on_host = jax.device_get(stacked) if is_here else multihost_utils.process_allgather(stacked, tiled=True)
    return [jax.tree.map(functools.partial(np.take, indices=lane, axis=0), on_host) for lane in range(count)]


def usable_cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container sees all of its host's cores, however few it may use.
    with contextlib.suppress(OSError, ValueError):
        quota, period = CPU_QUOTA.read_text().split()
        return min(visible, math.ceil(int(quota) / int(period)))
    return visible


def ask_for_one_device_per_core() -> None:
    """Asks JAX for a CPU device per core, since a plain vmap leaves cores idle.

    The user's own choice stands, and so does a backend that has started.
    """
    # Signatures are measured on the CPU, which JAX_PLATFORMS=cuda would hide.
    if (platforms := jax.config.jax_platforms) and "cpu" not in platforms.split(","):  # type: ignore[attr-defined]
        jax.config.update("jax_platforms", f"{platforms},cpu")
    chosen = jax.config.jax_num_cpu_devices > 0  # type: ignore[attr-defined]
    if not chosen and "xla_force_host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", min(usable_cores(), MOST_CPU_DEVICES))


def host_device() -> Any:
    """The CPU, or else the first device: a JAX that started under JAX_PLATFORMS=cuda has no CPU backend."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


def choose_placement() -> Placement:
    ask_for_one_device_per_core()
    asked = (jax.config.jax_platforms or "cpu").split(",")[0]  # type: ignore[attr-defined]
    try:
        devices, cause = tuple(jax.devices()), "JAX finds only the CPU."
    except RuntimeError as error:
        devices, cause = (), str(error)
    if not devices or (asked != "cpu" and devices[0].platform == "cpu"):
        raise InputError(
            f"JAX_PLATFORMS asks for {asked}, which cannot be used. {cause} Check the driver and "
            "CUDA_VISIBLE_DEVICES, or set JAX_PLATFORMS=cpu to train on the CPU."
        )
    return placement_on(devices)


def placement_on(devices: tuple[Any, ...]) -> Placement:
    if devices[0].platform != "cpu":
        per_device = math.ceil(ACCELERATOR_LANES / len(devices))
        return Placement(devices, per_device * len(devices))
    per_device = math.ceil(LANES_PER_CALL / len(devices))
    if len(devices) > 1:
        return Placement(devices, per_device * len(devices))
    # With one CPU device, as where JAX had already started, separate calls keep the cores busy.
    threads = min(usable_cores(), MOST_CPU_DEVICES)
    return Placement(devices, math.ceil(LANES_PER_CALL / threads), threads=threads)
