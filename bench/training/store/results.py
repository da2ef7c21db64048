"""The result store: finished lanes and checkpoints by key, shared by all of a user's processes."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import filelock

from bench.training.devices import hosts
from bench.training.store.cache import RESULTS, DiskCache, gigabytes_in, private_shelf
from bench.training.store.entry import Entry, decode, encode

SIZE_VARIABLE = "BENCH_STORE_GB"
USUAL_BYTES = 10e9
PATIENCE_SECONDS = 120.0  # with a process that holds a claim and stores nothing
LOCK_DIGITS = 3  # keys share 4,096 locks, so that none has to be deleted while it may be held


@dataclass(frozen=True)
class Store:
    shelf: DiskCache | None  # None on every host but the leader, and where no cache can be had
    most_bytes: float = USUAL_BYTES

    @classmethod
    def open(cls) -> "Store":
        most_bytes = gigabytes_in(SIZE_VARIABLE) or USUAL_BYTES
        return cls(private_shelf(RESULTS) if hosts.is_leader() else None, most_bytes)

    def read(self, key: str) -> Entry | None:
        content = hosts.agreed_bytes(self.shelf.read(key) if self.shelf else None)
        return None if content is None else decode(content)

    def write(self, key: str, entry: Entry) -> None:
        if self.shelf:
            self.shelf.write(key, encode(entry))

    @contextlib.contextmanager
    def claim(self, key: str, abandoned: threading.Event) -> Iterator[None]:
        """Waits while another process trains this lane. It only saves work: both would get one result."""
        with contextlib.ExitStack() as held:
            # Other hosts would time out waiting for the leader.
            if self.shelf and not hosts.are_several():
                with contextlib.suppress(OSError, NotImplementedError):  # a file system without locks
                    _acquire(self.shelf, key, abandoned, held)
            yield

    def trim(self) -> None:
        if self.shelf:
            self.shelf.trim(self.most_bytes)


def _acquire(shelf: DiskCache, key: str, abandoned: threading.Event, held: contextlib.ExitStack) -> None:
    lock = filelock.FileLock(shelf.folder / ".locks" / key[:LOCK_DIGITS])
    stored, since = shelf.changed_at(key), time.monotonic()
    while not abandoned.is_set() and time.monotonic() - since < PATIENCE_SECONDS:
        with contextlib.suppress(filelock.Timeout):
            held.enter_context(lock.acquire(timeout=0.5))
            return
        if (latest := shelf.changed_at(key)) != stored:
            stored, since = latest, time.monotonic()
