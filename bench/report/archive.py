"""A report's arrays, by name, as `trained.npz` holds them. Nothing here needs JAX or pickle."""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from bench.core.errors import InputError
from bench.core.text import plain
from bench.report.record import RunRecord

STAMP = "report"
CURVES, WEIGHTS, PREDICTIONS = "curves", "weights", "predictions"
SEED_WEIGHTS = "seed_weights"  # in place of WEIGHTS, where the seeds chose different architectures
TARGETS, SCORED = "samples/targets", "samples/scored"
MOST_SAMPLES = 64  # test examples whose targets and predictions are kept


@dataclass(frozen=True, eq=False)
class Archive:
    """A report's arrays. Curves and weights have a row for each seed, in the order of `protocol.seeds`."""

    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    absence: str = "it was made without them"  # why there are no arrays, where there are none

    def under(self, role: str, part: str) -> dict[str, np.ndarray]:
        prefix = f"{role}/{part}/"
        return {
            name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)
        }

    def require(self, role: str, part: str) -> dict[str, np.ndarray]:
        if found := self.under(role, part):
            return found
        raise InputError(f"This report has no {part}: {self.absence}.")

    def weights(self, role: str, row: int) -> dict[str, np.ndarray]:
        own = self.under(role, f"{SEED_WEIGHTS}/{row}")
        arrays = own or {path: rows[row] for path, rows in self.require(role, WEIGHTS).items()}
        return {path: np.array(array) for path, array in arrays.items()}

    def to_bytes(self, record: RunRecord) -> bytes:
        buffer = io.BytesIO()
        arrays: dict[str, Any] = {STAMP: np.array(_stamp(record)), **self.arrays}
        np.savez(buffer, **arrays)
        return buffer.getvalue()


def weight_arrays(role: str, rows: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """An arm's weights on each seed, under their names in the archive."""
    shapes = [{path: array.shape for path, array in row.items()} for row in rows]
    if shapes.count(shapes[0]) == len(rows):
        return {f"{role}/{WEIGHTS}/{path}": np.stack([row[path] for row in rows]) for path in rows[0]}
    return {f"{role}/{SEED_WEIGHTS}/{at}/{path}": row[path] for at, row in enumerate(rows) for path in row}


def read_archive(path: Path, record: RunRecord) -> Archive:
    """Reads a report's arrays. It never raises, since the scores are worth reading without them."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if str(stored[STAMP]) != _stamp(record):
                return Archive(absence=f"{plain(path)} belongs to another run")
            arrays = {name: stored[name] for name in stored.files if name != STAMP}
        if not all(array.dtype.kind in "biufc" for array in arrays.values()):
            raise ValueError("it holds something other than numbers")
    except FileNotFoundError:
        return Archive(absence=f"{plain(path)} is not there")
    except Exception as error:  # zipfile, zlib and NumPy each have errors of their own for damage
        return Archive(absence=f"{plain(path)} cannot be read ({plain(error):.200})")
    return Archive(arrays)


def nested(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Turns `{"a/b": x}` into `{"a": {"b": x}}`."""
    tree: dict[str, Any] = {}
    for name, array in arrays.items():
        *parents, last = map(unquote, name.split("/"))
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = array
    return tree


def _stamp(record: RunRecord) -> str:
    """A hash that ties the arrays to one result, so that another report's file is not taken for its own."""
    result = [record.provenance.experiment, record.seeds, [arm.per_seed for arm in record.arms.values()]]
    return hashlib.sha256(json.dumps(result).encode()).hexdigest()[:16]
