"""Several hosts as one run. All take the same steps, so whatever could differ is the first one's choice."""

import contextlib
import ipaddress
import os
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from bench.core.errors import InputError
from bench.training.devices.gpus import share_of_host

_ADDRESS, _COUNT, _PLACE = "JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID"


def join() -> None:
    """Waits for the other hosts. JAX finds them by itself under SLURM, Open MPI and on Cloud TPU."""
    address, count, place = os.environ.get(_ADDRESS), _whole_number(_COUNT), _whole_number(_PLACE)
    # JAX would swallow SIGTERM, and wait for a call that the kit never makes.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            address, count, place, share_of_host(), coordinator_bind_address=_interface_of(address)
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"distributed=true could not join the other hosts: {str(error).rstrip('.')}. Outside a "
            f"cluster that JAX knows, set {_ADDRESS} (host:port), {_COUNT} and {_PLACE}."
        ) from None


def are_several() -> bool:
    return jax.process_count() > 1


def is_leader() -> bool:
    return jax.process_index() == 0


def agreed(number: int) -> int:
    """The leader's number, on every host."""
    return int(multihost_utils.broadcast_one_to_all(np.int32(number))) if are_several() else int(number)


def agreed_real(number: float) -> float:
    return float(multihost_utils.broadcast_one_to_all(np.float32(number))) if are_several() else number


def agreed_bytes(content: bytes | None) -> bytes | None:
    """The leader's bytes, on every host."""
    if not are_several():
        return content
    size = agreed(len(content or b""))
    if not size:
        return None
    padded = np.zeros(1 << size.bit_length(), np.uint8)  # few sizes, since each one is compiled
    if content and is_leader():
        padded[:size] = np.frombuffer(content, np.uint8)
    return np.asarray(multihost_utils.broadcast_one_to_all(padded), np.uint8)[:size].tobytes()


def require_same(digest: str) -> None:
    """Refuses a host whose digest differs, since its lanes would pass for the leader's."""
    if are_several():
        digests = multihost_utils.process_allgather(np.frombuffer(bytes.fromhex(digest), np.uint8))
        if others := [str(place) for place, each in enumerate(digests) if (each != digests[0]).any()]:
            raise InputError(
                f"Process {', '.join(others)} would not compute what process 0 does. Every host needs "
                "the same command, code, data, libraries, XLA flags and kind of processor."
            )


@contextlib.contextmanager
def refusing_together() -> Iterator[None]:
    """Raises the leader's InputError on every host, since the others would wait for it."""
    try:
        yield
    except InputError as error:
        agreed_bytes(str(error).encode(errors="backslashreplace"))
        raise
    if refusal := agreed_bytes(None):
        raise InputError(refusal.decode())


def _whole_number(variable: str) -> int | None:
    text = os.environ.get(variable)
    if text and not (text.isascii() and text.isdecimal()):
        raise InputError(f"{variable} must be a whole number, not {text!r}.")
    return int(text) if text else None


def _interface_of(address: str | None) -> str | None:
    """Where the coordinator listens, or None for everywhere: a host's name may mean loopback to itself."""
    host = (address or "").rpartition(":")[0].strip("[]")
    try:
        return address if host == "localhost" or ipaddress.ip_address(host) else None
    except ValueError:
        return None
