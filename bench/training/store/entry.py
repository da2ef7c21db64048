"""One lane in the store: a line of JSON, then the bytes of the arrays that it lists."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

STORE_VERSION = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Entry:
    idea: str  # this and the track are labels for people; the key alone says what an entry is
    track: str
    seed: int
    done: int = 0  # optimiser steps
    finished: bool = False
    step_seconds: float = math.inf  # the lane's share of its fastest chunk, per step
    validation: Mapping[int, float] = field(default_factory=dict)  # scores by step
    arrays: Sequence[np.ndarray] = ()  # weights and diagnostics; with the optimiser's state until finished


def encode(entry: Entry) -> bytes:
    header = {
        "store_version": STORE_VERSION,
        **vars(entry),
        "arrays": [[array.dtype.name, array.shape] for array in entry.arrays],
    }
    return b"".join([json.dumps(header).encode(), b"\n", *(array.tobytes() for array in entry.arrays)])


def decode(content: bytes, with_arrays: bool = True) -> Entry | None:
    """None for anything but an entry of this version."""
    line, _, body = content.partition(b"\n")
    try:
        header = json.loads(line)
        if header["store_version"] != STORE_VERSION:
            return None
        return Entry(
            idea=str(header["idea"]),
            track=str(header["track"]),
            seed=int(header["seed"]),
            done=int(header["done"]),
            finished=bool(header["finished"]),
            step_seconds=float(header["step_seconds"]),
            validation={int(step): float(score) for step, score in header["validation"].items()},
            arrays=_arrays(header["arrays"], body) if with_arrays else (),
        )
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None


def _arrays(listed: Sequence[tuple[str, Sequence[int]]], body: bytes) -> list[np.ndarray]:
    sizes = [np.dtype(kind).itemsize * math.prod(shape) for kind, shape in listed]
    if sum(sizes) != len(body):
        raise ValueError("The arrays do not fill the entry.")
    spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [
        np.frombuffer(body[begin:end], kind).reshape(shape)
        for (kind, shape), (begin, end) in zip(listed, spans, strict=True)
    ]
