"""What this user's cache holds, and how it is emptied. It starts no JAX."""

from collections import defaultdict
from dataclasses import dataclass

from bench.core.errors import InputError
from bench.training.store.cache import COMPILED, RESULTS, DiskCache, shelf_folder
from bench.training.store.entry import decode


@dataclass(frozen=True)
class Holding:
    """The lanes of one model on one track, under the name that first trained them."""

    track: str
    model: str
    finished: int
    checkpoints: int
    bytes: int


def holdings() -> tuple[list[Holding], int]:
    """With the number of entries that cannot be read."""
    shelf, damaged = DiskCache(shelf_folder(RESULTS)), 0
    found: dict[tuple[str, str], list[tuple[bool, int]]] = defaultdict(list)
    for key, size in _sizes(shelf).items():
        if entry := decode(shelf.peek(key) or b"", with_arrays=False):
            found[entry.track, entry.idea].append((entry.finished, size))
        else:
            damaged += 1
    held = []
    for (track, model), lanes in sorted(found.items()):
        finished = sum(is_finished for is_finished, _ in lanes)
        held.append(Holding(track, model, finished, len(lanes) - finished, sum(size for _, size in lanes)))
    return held, damaged


def totals(name: str) -> tuple[int, int]:
    """A shelf's entries and their bytes."""
    sizes = _sizes(DiskCache(shelf_folder(name)))
    return len(sizes), sum(sizes.values())


def clear() -> int:
    """Removes only the kit's own files, and gives their bytes. A run in progress just computes again."""
    freed = 0
    for name in (RESULTS, COMPILED):
        for path, status in DiskCache(shelf_folder(name)).files().items():
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"Cannot remove {path}: {error.strerror}.") from None
            freed += status.st_size
    return freed


def _sizes(shelf: DiskCache) -> dict[str, int]:
    return {
        path.name: status.st_size for path, status in shelf.files().items() if not path.name.startswith(".")
    }
