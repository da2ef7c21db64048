"""Compiles lowered programs, with options that suit small models and a cache between processes."""

import contextlib
import functools
import hashlib
import os
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable
from jax.stages import Compiled, Lowered

from bench.storage import Shelf

# Given to each compilation and not through XLA_FLAGS, so they also apply once JAX has started, and
# leave the user's other programs alone. docs/performance.md has what each is worth.
CPU_OPTIONS: dict[str, Any] = {
    # The older code generator and a lighter LLVM pass: kernels as fast, compiled much sooner.
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    # YNNPACK for single products only: on small sums its set-up costs more than it saves.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


def compile_program(lowered: Lowered, devices: Sequence[Any], shelf: Shelf | None) -> Compiled:
    options = _accepted_cpu_options() if devices[0].platform == "cpu" else {}
    key = _key(lowered, devices, options) if shelf else None
    if shelf is None or key is None:
        return lowered.compile(options)
    if (stored := shelf.read(key)) is not None:
        try:
            return serialize_executable.deserialize_and_load(
                stored, lowered.in_tree, lowered.out_tree, devices[0].client, devices
            )
        except Exception:  # whatever is wrong with the entry, compiling again replaces it
            pass
    compiled = lowered.compile(options)
    # Not every backend can store every program.
    with contextlib.suppress(ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
        shelf.write(key, serialize_executable.serialize(compiled)[0])
    return compiled


def on_device(device: Any) -> jax.sharding.Sharding:
    name = "make_single_device_sharding"  # newer releases deprecate the class
    return getattr(jax.sharding, name if hasattr(jax.sharding, name) else "SingleDeviceSharding")(device)


def _key(lowered: Lowered, devices: Sequence[Any], options: dict[str, Any]) -> str | None:
    """Everything that the compiled program depends on, or None where that cannot be known."""
    text = lowered.as_text()
    # Newer releases keep large constants out of the text, yet store them with the compiled program.
    constants = getattr(getattr(lowered, "_lowering", None), "const_args", None)
    # A host callback is an address in this process, which means nothing to another.
    if constants is None or "callback" in text:
        return None
    if any(jax.dtypes.issubdtype(constant.dtype, jax.dtypes.extended) for constant in constants):
        return None
    identity = [
        text,
        [hashlib.sha256(np.asarray(constant).tobytes()).hexdigest() for constant in constants],
        # The text leaves out arguments that are not used.
        jax.tree.map(lambda argument: f"{argument.dtype}{argument.shape}", lowered.args_info),
        sorted(options.items()),
        [(device.id, device.device_kind) for device in devices],
        _environment(devices[0]),
    ]
    return hashlib.sha256(repr(identity).encode()).hexdigest()


@functools.cache
def _accepted_cpu_options() -> dict[str, Any]:
    """XLA's options come and go between releases, and an unknown one is an error."""
    cpu = on_device(jax.local_devices(backend="cpu")[0])
    trivial = jax.jit(lambda x: x, in_shardings=cpu).lower(np.float32(0))

    def is_accepted(name: str, value: Any) -> bool:
        try:
            trivial.compile({name: value})
        except jax.errors.JaxRuntimeError:
            return False
        return name not in os.environ.get("XLA_FLAGS", "")

    return {name: value for name, value in CPU_OPTIONS.items() if is_accepted(name, value)}


def _environment(device: Any) -> list[str]:
    """What compiled code depends on besides its program. Hosts of a cluster may share one home folder."""
    flags = [os.environ.get(name, "") for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")]
    return [jax.__version__, jaxlib.__version__, device.client.platform_version, _processor(), *flags]


@functools.cache
def _processor() -> str:
    try:
        first = Path("/proc/cpuinfo").read_text(encoding="utf-8").split("\n\n")[0].splitlines()
    except OSError:
        return f"{platform.node()} {platform.machine()} {platform.processor()}"
    kept = ("model name", "flags", "Features", "CPU part")
    return " ".join([platform.machine(), *(line for line in first if line.startswith(kept))])
