"""`--where`: the rows of a table that take part."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.core.errors import InputError
from bench.core.text import plain
from bench.data.tables.assembly import note
from bench.data.tables.table import DataTable, folded


@dataclass(frozen=True)
class Condition:
    column: str
    value: str  # or several, between commas
    negated: bool = False

    @staticmethod
    def parse(text: str, option: str = "--where") -> "Condition":
        column, equals, value = text.partition("=")
        name = column.removesuffix("!").strip()
        if not equals or not name or name[-1] in "<>":
            raise InputError(f"{option} takes COLUMN=VALUE or COLUMN!=VALUE, not {text!r:.60}.")
        return Condition(name, value.removeprefix("=").strip(), column.endswith("!"))

    def __str__(self) -> str:
        return plain(f"{self.column}{'!=' if self.negated else '='}{self.value}")

    def named_cells(self, table: DataTable) -> set[str]:
        """The column's cells that match the condition's values. Unless it is negated, each must occur."""
        cells = {cell: _meaning(cell) for cell in set(table.texts(self.column).tolist())}
        values = [self.value] if _meaning(self.value) in cells.values() else self.value.split(",")
        for value in values:
            if not self.negated and _meaning(value) not in cells.values():
                raise table.unknown(f"value of {plain(self.column)}", value, sorted(cells)[:50])
        meanings = set(map(_meaning, values))
        return {cell for cell, meaning in cells.items() if meaning in meanings}


def rows_where(table: DataTable, conditions: Sequence[Condition]) -> DataTable:
    keep, left_out = np.ones(len(table), dtype=bool), table.left_out
    for condition in conditions:
        named = condition.named_cells(table)
        holds = (
            np.array([cell in named for cell in table.texts(condition.column).tolist()]) != condition.negated
        )
        left_out += note(f"--where {condition}", table.rows[keep & ~holds].tolist())
        keep &= holds
    if not keep.any():
        raise InputError(f"{table.source} has no row with {' and '.join(map(str, conditions))}.")
    return replace(table.select(keep), left_out=left_out) if conditions else table


def _meaning(text: str) -> str | float:
    """A cell's value whatever its spelling: 0.001, 0,001 and 1e-3 are equal, as are DONE and Done."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return folded(text)
    return number if math.isfinite(number) and abs(number) < 2**53 and "_" not in text else folded(text)
