"""The result store: finished lanes and checkpoints by key, shared by all of a user's processes.

An entry is a line of JSON, then the bytes of the arrays that it lists. Nothing here starts JAX.
"""

import contextlib
import itertools
import json
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import filelock
import numpy as np
from pydantic import BaseModel, ConfigDict

from bench.training.cache import RESULTS, DiskCache, gigabytes_in, private_cache, section_folder

SIZE_VARIABLE = "BENCH_STORE_GB"
USUAL_BYTES = 10e9
PATIENCE_SECONDS = 120.0  # with a process that holds a claim and stores nothing
LOCK_DIGITS = 3  # keys share 4,096 locks, so that none has to be deleted while it may be held


class _Header(BaseModel):
    """What is known of a lane besides its arrays. Its numbers may be NaN or infinite."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    store_version: Literal[1] = 1
    idea: str  # this and the track are labels for people; the key alone says what an entry is
    track: str
    seed: int
    done: int = 0  # optimiser steps
    finished: bool = False
    step_seconds: float = math.inf  # the fastest chunk's time, per lane and step
    validation: dict[int, float] = {}  # scores by step


class StoredLane(_Header):
    """One lane as far as it has been trained."""

    # Weights and diagnostics, with the optimiser's state until it is finished.
    arrays: Sequence[Any] = ()


class _ListedLane(_Header):
    """An entry's line of JSON."""

    store_version: Literal[1]
    arrays: list[tuple[str, list[int]]]  # the dtype and shape of each


def encode(lane: StoredLane) -> bytes:
    header = {**dict(lane), "arrays": [[array.dtype.name, array.shape] for array in lane.arrays]}
    return b"".join([json.dumps(header).encode(), b"\n", *(array.tobytes() for array in lane.arrays)])


def decode(content: bytes | None, with_arrays: bool = True) -> StoredLane | None:
    """Decodes a stored lane. None for anything but a valid entry of this version."""
    line, _, body = (content or b"").partition(b"\n")
    try:
        # A name that came from a path may hold a lone surrogate, which pydantic's own parser refuses.
        listed = _ListedLane.model_validate(json.loads(line))
        arrays = _arrays(listed.arrays, body) if with_arrays else ()
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
    return StoredLane(**{**dict(listed), "arrays": arrays})


def _arrays(listed: Sequence[tuple[str, Sequence[int]]], body: bytes) -> list[np.ndarray]:
    sizes = [np.dtype(kind).itemsize * math.prod(shape) for kind, shape in listed]
    if sum(sizes) != len(body):
        raise ValueError("The arrays do not fill the entry.")
    spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [
        np.frombuffer(body[begin:end], kind).reshape(shape)
        for (kind, shape), (begin, end) in zip(listed, spans, strict=True)
    ]


@dataclass(frozen=True)
class Store:
    """Encoded lanes by key, within a limit on their size."""

    cache: DiskCache | None  # None on every host but the leader, and where no cache can be had
    most_bytes: float = USUAL_BYTES

    @classmethod
    def open(cls, is_leader: bool = True) -> "Store":
        most_bytes = gigabytes_in(SIZE_VARIABLE) or USUAL_BYTES
        return cls(private_cache(RESULTS) if is_leader else None, most_bytes)

    def read(self, key: str) -> bytes | None:
        return self.cache.read(key) if self.cache else None

    def write(self, key: str, lane: StoredLane) -> None:
        if self.cache:
            self.cache.write(key, encode(lane))

    @contextlib.contextmanager
    def claim(self, key: str, abandoned: threading.Event) -> Iterator[None]:
        """Waits while another process trains this lane. It only saves work: both would get one result."""
        with contextlib.ExitStack() as held:
            if self.cache:
                with contextlib.suppress(OSError, NotImplementedError):  # a file system without locks
                    _acquire(self.cache, key, abandoned, held)
            yield

    def trim(self) -> None:
        if self.cache:
            self.cache.trim(self.most_bytes)


def _acquire(cache: DiskCache, key: str, abandoned: threading.Event, held: contextlib.ExitStack) -> None:
    lock = filelock.FileLock(cache.folder / ".locks" / key[:LOCK_DIGITS])
    stored, since = cache.changed_at(key), time.monotonic()
    while not abandoned.is_set() and time.monotonic() - since < PATIENCE_SECONDS:
        with contextlib.suppress(filelock.Timeout):
            held.enter_context(lock.acquire(timeout=0.5))
            return
        if (latest := cache.changed_at(key)) != stored:
            stored, since = latest, time.monotonic()


@dataclass(frozen=True)
class StoredModel:
    """The lanes of one model on one track, under the name that first trained them."""

    track: str
    model: str
    finished: int
    checkpoints: int
    bytes: int


def stored_models() -> tuple[list[StoredModel], int]:
    """What this user's store holds, and the number of entries that cannot be read."""
    cache, damaged = DiskCache(section_folder(RESULTS)), 0
    found: dict[tuple[str, str], list[tuple[bool, int]]] = defaultdict(list)
    for key, size in cache.sizes().items():
        if lane := decode(cache.peek(key), with_arrays=False):
            found[lane.track, lane.idea].append((lane.finished, size))
        else:
            damaged += 1
    models = []
    for (track, model), lanes in sorted(found.items()):
        finished, size = map(sum, zip(*lanes, strict=True))
        models.append(StoredModel(track, model, finished, len(lanes) - finished, size))
    return models, damaged
