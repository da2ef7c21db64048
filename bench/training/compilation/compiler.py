"""Compiles lowered programs, with options that suit small models and a cache between processes."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import jax
import numpy as np
from jax.experimental import serialize_executable
from jax.stages import Compiled, Lowered

from bench.training.cache import DiskCache
from bench.training.devices.placement import host_device

# Given to each compilation and not through XLA_FLAGS, so they also apply once JAX has started, and
# leave the user's other programs alone.
CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # kernels as fast, compiled sooner
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # each core has lanes of its own
    # YNNPACK for single products only: on small sums its set-up costs more than it saves.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
Use: TypeAlias = Literal["training", "measuring", "starting"]  # from the most work to the least
# The older code generator compiles sooner, but runs some kernels that work in place without vectors.
_SOONER: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False}
UNOPTIMISED = _SOONER | {"xla_backend_optimization_level": 0}  # for a program that runs for milliseconds
_BY_USE = {"training": {}, "measuring": _SOONER, "starting": UNOPTIMISED}


@dataclass(frozen=True)
class Unlowered:
    """A stand-in for a program whose code is stored. It is lowered only if that code does not load."""

    lower: Callable[[], Lowered]
    in_tree: Any
    out_tree: Any

    def compile(self, options: dict[str, Any]) -> Compiled:
        return self.lower().compile(options)


def options_for(platform: str, deterministic: bool, use: Use = "training") -> dict[str, Any]:
    """The compiler's options. Only a GPU must be asked to repeat its results."""
    if platform == "cpu":
        return accepted_options(**CPU_OPTIONS | _BY_USE[use])
    if platform != "gpu":
        return {}
    # To repeat itself XLA gives up autotuning, and its one tiling for Triton does not fit every product.
    products = accepted_options(xla_gpu_enable_triton_gemm=False) if deterministic else {}
    return {"xla_gpu_deterministic_ops": deterministic, **products}


def compile_program(
    lowered: Lowered | Unlowered,
    devices: Sequence[Any],
    options: dict[str, Any],
    cache: DiskCache | None,
    key: str | None,
) -> Compiled:
    if cache is None or key is None:
        return lowered.compile(options)
    if (stored := cache.read(key)) is not None:
        try:
            return serialize_executable.deserialize_and_load(
                stored, lowered.in_tree, lowered.out_tree, devices[0].client, devices
            )
        except Exception:  # whatever is wrong with the entry, compiling again replaces it
            pass
    compiled = lowered.compile(options)
    # Not every backend can store every program.
    with contextlib.suppress(ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
        cache.write(key, serialize_executable.serialize(compiled)[0])
    return compiled


@functools.cache
def load_lapack() -> None:
    """Loads LAPACK, as JAX does on lowering a factorisation. Stored code would crash without it."""
    jax.jit(jax.lax.linalg.cholesky).trace(np.eye(2, dtype=np.float32)).lower(lowering_platforms=("cpu",))


def on_device(device: Any) -> jax.sharding.Sharding:
    name = "make_single_device_sharding"  # newer releases deprecate the class
    return getattr(jax.sharding, name if hasattr(jax.sharding, name) else "SingleDeviceSharding")(device)


@functools.cache
def accepted_options(**options: Any) -> dict[str, Any]:
    """The options that XLA knows and XLA_FLAGS does not set. They vary, and an unknown one is an error."""
    trivial = jax.jit(lambda x: x, in_shardings=on_device(host_device())).lower(np.float32(0))

    def is_accepted(name: str, value: Any) -> bool:
        try:
            trivial.compile({name: value})
        except jax.errors.JaxRuntimeError:
            return False
        return name not in os.environ.get("XLA_FLAGS", "")

    return {name: value for name, value in options.items() if is_accepted(name, value)}
