"""The options for unusual values in a file: `track.missing` and `track.keep`."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import TypeAlias

from bench.core.errors import InputError
from bench.core.text import quoted
from bench.data.tables.table import DataTable, folded

Marker: TypeAlias = float | str


@dataclass(frozen=True)
class Markers:
    """The numbers and words that stand for a missing value."""

    everywhere: tuple[str, ...] = ()
    by_column: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    kept: tuple[str, ...] = ()  # columns that are to be used as they are
    spared: str | None = None  # a target of classes, exempt from `everywhere`, which could erase a class

    def of(self, name: str) -> tuple[str, ...]:
        own = (
            marker
            for key, markers in self.by_column.items()
            if folded(key) == folded(name)
            for marker in markers
        )
        return (*own, *self.everywhere * (name != self.spared))

    def numbers(self, name: str) -> list[float]:
        return [number for number in map(_as_float, self.of(name)) if number is not None]

    def words(self, name: str) -> list[str]:
        return [marker.lower() for marker in self.of(name) if _as_float(marker) is None]

    def keeps(self, name: str) -> bool:
        return folded(name) in map(folded, self.kept)

    def require_columns(self, table: DataTable) -> None:
        for name in self.by_column:
            table.position(name)

    def advice(self, name: str, marker: str) -> str:
        """Advice with the two options that declare an unusual value to be missing or real."""
        # Zero is a true value in most columns, so it is never advised for all of them.
        column = re.sub(r"([^\w.+-])", r"\\\1", name)
        missing = f"{{{column}:{marker}}}" if float(marker) == 0 or self.by_column else marker
        return (
            f"If it marks a missing value, set {quoted(f'track.missing={missing}')}. "
            f"If it is a measurement, set {quoted(f'track.keep=[{column}]')}."
        )


def as_markers(given: object, keep: tuple[str, ...]) -> Markers:
    if isinstance(given, Mapping):
        return Markers((), {str(name): _texts(own) for name, own in given.items()}, keep)
    return Markers(_texts(given), {}, keep)


def _texts(given: object) -> tuple[str, ...]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    markers = list(given) if is_several else [] if given is None else [given]  # type: ignore[call-overload]
    if not all(isinstance(marker, str | Real) for marker in markers):
        raise InputError(
            "track.missing must be a number, a word, a list of them, or a mapping from columns to those, "
            f"not {given!r:.60}."
        )
    return tuple(map(str, markers))


def _as_float(marker: str) -> float | None:
    with contextlib.suppress(ValueError):
        return float(marker)
    return None
