"""A command's runs in the result store.

What a run reads is known only once it has run. So, as in ccache, a note under the run's key lists the sets of
inputs that it has had, and the entry lies under that key together with the fingerprints of one set.
"""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from bench.training.cache import COMPILED, NOTE_SUFFIX, DiskCache, private_cache
from bench.training.external.arms import CommandArm
from bench.training.external.inputs import digest
from bench.training.external.metrics import Series
from bench.training.external.processes import Outcome
from bench.training.store import Store, StoredLane, decode

TRACK = "script"
MOST_SETS = 8

_NOTE_LOCK = threading.Lock()


@dataclass(frozen=True)
class Origin:
    """The batch and the attempt in which a run was made."""

    batch: str  # runs of one batch had the same data and environment, so repeating one checks them all
    attempt: str  # an experiment from its first start to its report, however often it was interrupted


@dataclass(frozen=True)
class StoredRun:
    outcome: Outcome
    sought: Sequence[str]  # the names of the metrics at that time
    origin: Origin


@dataclass(frozen=True)
class StoredRuns:
    store: Store
    notes: DiskCache | None

    @classmethod
    def open(cls, is_used: bool) -> "StoredRuns":
        return cls(Store.open(), private_cache(COMPILED)) if is_used else cls(Store(None), None)

    def find(self, arm: CommandArm, key: str) -> Iterator[StoredRun]:
        """The stored runs with this key whose inputs are unchanged, as far as the kit saw them."""
        for names in self.note(key) or []:
            read = {name: arm.inputs.fingerprint(name) for name in names}
            if lane := decode(self.store.read(_entry(key, read))):
                facts = json.loads(lane.arrays[0].tobytes())
                series = {name: Series(**each) for name, each in facts["outcome"]["series"].items()}
                outcome = Outcome(**facts["outcome"] | {"series": series, "read": read})
                yield StoredRun(outcome, facts["sought"], Origin(**facts["origin"]))

    def keep(self, arm: CommandArm, key: str, seed: int, run: StoredRun) -> None:
        if not self.notes:
            return
        series = {name: replace(each, line="") for name, each in run.outcome.series.items()}
        bare = replace(run.outcome, series=series, read={}, read_back=(), figures={})
        arrays = [np.frombuffer(json.dumps(asdict(replace(run, outcome=bare))).encode(), np.uint8)]
        names = sorted(run.outcome.read)
        with _NOTE_LOCK:
            if (sets := self.note(key) or [])[:1] != [names]:
                self.write_note(key, [names, *(each for each in sets if each != names)][:MOST_SETS])
        lane = StoredLane(idea=arm.name, track=TRACK, seed=seed, finished=True, arrays=arrays)
        self.store.write(_entry(key, run.outcome.read), lane)

    def note(self, key: str) -> list | None:
        return json.loads((self.notes and self.notes.read(key + NOTE_SUFFIX)) or "null")

    def write_note(self, key: str, content: list) -> None:
        if self.notes:
            self.notes.write(key + NOTE_SUFFIX, json.dumps(content).encode())


def _entry(key: str, read: Mapping[str, str]) -> str:
    return digest([key, sorted(read.items())])
