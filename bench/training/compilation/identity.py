"""Names a lowered program by its content, so that its code and its results can be found again."""

import functools
import hashlib
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jaxlib
import numpy as np
from jax.stages import Lowered

from bench.core import jaxprs
from bench.core.types import PyTree
from bench.training.cache import NOTE_SUFFIX, DiskCache
from bench.training.compilation.traces import Traced

_FLAGS = ("XLA_FLAGS", "LIBTPU_INIT_ARGS", "NVIDIA_TF32_OVERRIDE")
_SETTINGS = (
    "jax_disable_most_optimizations",
    "jax_exec_time_optimization_effort",
    "jax_memory_fitting_effort",
    "jax_optimization_level",
    "jax_memory_fitting_level",
)
_CALLED = re.compile(r'custom_call @"?([\w.$-]+)|call_target_name = "([^"]+)"')
_SYMBOL = re.compile(r'(?<!custom_call )@("[^"]*"|[\w.$-]+)')
_RESULT_NAME = re.compile(r'jax\.result_info = "[^"]*"')
# What these do is fixed by jaxlib's version. Any other target is code that the text does not show.
_OWN_TARGET = re.compile(
    r"(lapack|blas|cu|cusolver|cublas|cusparse|cudnn|hip|hipsolver)_\w+|(mhlo|xla\.sdy|stablehlo)\.[\w.]+"
    r"|AllocateBuffer|Sharding|SPMD\w+|ApproxTopK|Eigh|Qr|LuDecomposition|ProductOfElementaryHouseholderReflectors"
)

# The code that makes a program of a trace. It is read now, since its files may change while this one runs.
_BUILDERS = [
    hashlib.sha256(path.read_bytes()).hexdigest()
    for path in (Path(jaxprs.__file__), *sorted(Path(__file__).parents[1].rglob("[a-z]*.py")))
]


@dataclass(frozen=True)
class Identity:
    """A program's keys. Each is None where it cannot be known for sure, and the work is then done again."""

    code: str | None = None  # the same for programs that compile to the same executable
    results: str | None = None  # the same for programs that give the same numbers for the same arguments
    calls_lapack: bool = False


class _Content(NamedTuple):
    """What a lowered program computes, wherever it runs."""

    text: str
    constants: str  # their digest
    is_pure: bool  # False where it calls code that the text does not show, or draws from a hidden state


def identity_of(lowered: Lowered, devices: Sequence[Any], options: Mapping[str, Any]) -> Identity:
    """The keys of a program's compiled code and of its results.

    It must be jitted with `keep_unused`, or the text does not say which arguments it reads.
    """
    if (content := _content_of(lowered)) is None:
        return Identity()
    key = digest(
        content.text,
        content.constants,
        jax.tree.map(lambda argument: f"{argument.dtype}{argument.shape}", lowered.args_info),
        sorted(options.items()),
        [device.device_kind for device in devices],
        environment_of(devices[0]),
    )
    is_local = all(device.process_index == jax.process_index() for device in devices)
    return Identity(
        code=digest(key, [device.id for device in devices]) if is_local else None,
        results=key if content.is_pure else None,
        calls_lapack="lapack_" in content.text,
    )


def program_hash(
    function: Callable[..., PyTree], *argument_shapes: PyTree, cache: DiskCache | None = None
) -> str | None:
    """16 hex digits for what a function computes, or None where its lowered text cannot show that.

    Devices, flags and the names of functions and results do not count. JAX's version may, and so do the
    settings that `numerics` fixes.
    """
    traced = jax.jit(function, keep_unused=True).trace(*argument_shapes)
    key = trace_key([Traced(traced.jaxpr, traced.out_info)], "hash")
    if known := recalled(cache, key):
        return str(known)
    try:
        content = _content_of(traced.lower(lowering_platforms=("cpu",)))
    except (NotImplementedError, ValueError):  # a kernel that only an accelerator runs
        return None
    if content is None or not content.is_pure:
        return None
    found = digest(without_names(content.text), content.constants)[:16]
    remember(cache, key, found)
    return found


def trace_key(traces: Sequence[Traced], *facts: object) -> str | None:
    """The key for what is learnt by lowering a program built from these traces and facts alone."""
    digests = [each.digest for each in traces]
    settings = sorted((name, str(value)) for name, value in jax.config.values.items())
    versions = _BUILDERS, jax.__version__, jaxlib.__version__
    return digest(digests, facts, settings, versions) + NOTE_SUFFIX if all(digests) else None


def recalled(cache: DiskCache | None, key: str | None) -> Any:
    return json.loads((cache and key and cache.read(key)) or "null")


def remember(cache: DiskCache | None, key: str | None, value: object) -> None:
    if cache and key:
        cache.write(key, json.dumps(value).encode())


def _content_of(lowered: Lowered) -> _Content | None:
    text = lowered.as_text()
    # Newer releases keep large constants out of the text, yet store them with the compiled program.
    constants = getattr(getattr(lowered, "_lowering", None), "const_args", None)
    targets = {one or other for one, other in _CALLED.findall(text)}
    # A host callback is an address in this process, which means nothing to another.
    if constants is None or any("callback" in target for target in targets) or "is_host_transfer" in text:
        return None
    is_pure = all(map(_OWN_TARGET.fullmatch, targets)) and "stablehlo.rng " not in text
    return _Content(text, digest_of_arrays(list(constants)), is_pure)


def without_names(text: str) -> str:
    """The program's text, with functions numbered in the order of their first mention."""
    numbers: dict[str, int] = {}
    text = _RESULT_NAME.sub("", text)
    return _SYMBOL.sub(lambda name: f"@{numbers.setdefault(name[0], len(numbers))}", text)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def digest_of_arrays(tree: PyTree) -> str:
    hashed = hashlib.sha256()
    for path, leaf in jax.tree.leaves_with_path(as_numbers(tree)):
        array = np.asarray(leaf)
        hashed.update(f"{jax.tree_util.keystr(path)} {array.dtype} {array.shape}".encode())
        hashed.update(array.tobytes())
    return hashed.hexdigest()


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_numbers(tree: PyTree) -> PyTree:
    """The tree with each random key, which NumPy cannot hold, replaced by its bits."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, tree)


def environment_of(device: Any) -> list[object]:
    """What code and numbers depend on besides the program. Hosts of a cluster may share one home folder."""
    return [
        jax.__version__,
        jaxlib.__version__,
        device.client.platform_version,
        _processor(),
        *(os.environ.get(name, "") for name in _FLAGS),
        *(str(getattr(jax.config, name, None)) for name in _SETTINGS),
    ]


@functools.cache
def _processor() -> str:
    """The processor's model and features. The host's name is left out, since a network may change it."""
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    try:
        first = Path("/proc/cpuinfo").read_text(encoding="utf-8").split("\n\n")[0].splitlines()
    except OSError:
        return f"{platform.machine()} {platform.processor()}"
    kept = ("model name", "flags", "Features", "CPU part")
    return " ".join([platform.machine(), *(line for line in first if line.startswith(kept))])
