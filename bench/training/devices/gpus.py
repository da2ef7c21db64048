"""Shares this machine's GPUs, or its TPU, out among processes, before any of them has started JAX."""

import contextlib
import itertools
import os
import pkgutil
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import filelock

VISIBLE, PLATFORMS = "CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS"
DEVICE_FILES = Path("/dev")
TPU = "tpu"  # stands for all of a host's chips, which belong to one process at a time


@dataclass(frozen=True)
class GpuPool:
    gpus: Sequence[str]  # as CUDA_VISIBLE_DEVICES names them, or TPU
    locks: Path  # a folder
    required: bool = False  # whether a job that finds no GPU must stop, where JAX would take the CPU

    @contextlib.contextmanager
    def claim(self) -> Iterator[dict[str, str]]:
        """Waits for a free device, and gives the environment that selects it."""
        first = os.environ.get(PLATFORMS, "").partition(",")[0]
        insisting = {PLATFORMS: "cuda"} if self.required and first in ("", "cpu") else {}
        wanted = () if first == "cpu" and not self.required else self.gpus
        for at, gpu in itertools.cycle(enumerate(wanted)):
            try:
                held = filelock.FileLock(self.locks / f"gpu-{at}.lock").acquire(timeout=0.1)
            except filelock.Timeout:
                continue
            with held:
                yield {} if gpu == TPU else {VISIBLE: gpu, **insisting}
                return
        yield insisting


def share_of_host() -> list[int] | None:
    """This process's GPUs under SLURM or Open MPI, where JAX would take one and leave the rest idle."""
    variables, count = os.environ, len(visible_gpus())
    # SLURM lists the tasks of each node, as in 2(x3),1. Where they differ, JAX's own choice stands.
    alike = re.fullmatch(r"(\d+)(\(x\d+\))?", variables.get("SLURM_STEP_TASKS_PER_NODE", ""))
    processes = variables.get("OMPI_COMM_WORLD_LOCAL_SIZE") or (alike and alike[1])
    place = variables.get("OMPI_COMM_WORLD_LOCAL_RANK") or variables.get("SLURM_LOCALID")
    if not (count and processes and place) or "JAX_LOCAL_DEVICE_IDS" in variables:
        return None
    if count < int(processes):  # the scheduler shows each process only its own
        return list(range(count)) if VISIBLE in variables else None
    each = count // int(processes)
    return list(range(int(place) * each, (int(place) + 1) * each))


def usable_gpus() -> list[str]:
    """The GPUs that JAX would train on."""
    plugins = find_spec("jax_plugins")
    found = pkgutil.iter_modules(plugins.submodule_search_locations) if plugins else ()
    return visible_gpus() if any("cuda" in plugin.name for plugin in found) else []


def visible_gpus() -> list[str]:
    if VISIBLE in os.environ:
        return [name for name in os.environ[VISIBLE].replace(" ", "").split(",") if name not in ("", "-1")]
    return [str(at) for at, _ in enumerate(DEVICE_FILES.glob("nvidia[0-9]*"))]


def usable_tpus() -> list[str]:
    """`[TPU]` if this machine has TPU chips and their library. Loading that would claim them."""
    chips = (file for pattern in ("accel[0-9]*", "vfio/[0-9]*") for file in DEVICE_FILES.glob(pattern))
    return [TPU] if find_spec("libtpu") and any(chips) else []
