"""How much memory there is, how much a program needs, and the refusal where the two do not meet."""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import psutil
from jax.extend.core import Jaxpr, jaxprs_in_params

from bench.core.errors import TooLarge
from bench.core.text import readable_size
from bench.core.types import PyTree
from bench.training.cache import gigabytes_in

LIMIT_VARIABLE = "BENCH_MEMORY_GB"
USABLE = 0.8  # the rest is for the compiler, Python and the results
_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Workload:
    """What memory is wanted for, in the words of a refusal."""

    task: str
    sizes: str = "track.length or the model's width"  # the settings that make it smaller

    def require(self, needed: int, limit: float) -> None:
        if needed > limit:
            raise TooLarge(
                f"{self.task} needs about {readable_size(needed)} of memory, and {readable_size(limit)} "
                f"can be used. Lower {self.sizes}.",
                needed,
            )


def limit_of(device: Any) -> float:
    """Bytes that the programs on a device may take. CPU devices share theirs."""
    # The variable is for the devices that train. Beside a GPU, it says nothing of the host.
    if (chosen := gigabytes_in(LIMIT_VARIABLE)) and device.platform == jax.default_backend():
        return chosen
    if device.platform == "cpu":
        return limit_of_host()
    return USABLE * (device.memory_stats() or {}).get("bytes_limit", math.inf)


def limit_of_host() -> float:
    """Usable bytes of the host: of those installed, not free, so that a run is laid out alike each time."""
    return USABLE * min([psutil.virtual_memory().total, *_quotas()])


def _quotas() -> list[int]:
    """The limits of this process's control groups. A container or a SLURM job sees its whole host."""
    files, quotas = [_GROUPS / "memory.max"], []
    with contextlib.suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text(encoding="utf-8").splitlines():
            _, controllers, group = line.split(":", 2)
            for above in (Path(group), *Path(group).parents):
                if not controllers:
                    files.append(_GROUPS / above.relative_to("/") / "memory.max")
                elif "memory" in controllers.split(","):
                    files.append(_GROUPS / "memory" / above.relative_to("/") / "memory.limit_in_bytes")
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            quotas.append(int(file.read_text(encoding="utf-8")))
    return quotas


def bytes_of(shapes: PyTree) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def most_bytes(jaxpr: Jaxpr) -> int:
    """What a program would need if it never freed anything: a bound that takes no compilation."""
    values = [var.aval for equation in jaxpr.eqns for var in equation.outvars]
    inner = (most_bytes(each) for equation in jaxpr.eqns for each in jaxprs_in_params(equation.params))
    return bytes_of([value for value in values if hasattr(value, "shape")]) + sum(inner)
