"""Checks that scores are in one unit. No score is ever converted."""

import re
from collections.abc import Sequence

import numpy as np

from bench.core.errors import InputError
from bench.core.text import number
from bench.core.warning import ResultWarning
from bench.data.tables.lower_header import lower_header, without_lower_header
from bench.data.tables.numbers import has_digit
from bench.data.tables.table import DataTable, folded
from bench.workflows.compare.scores import ArmScores

# Narrow, since "ViT (S)" and "ViT (B)" are names.
_UNIT = re.compile(r"[nµμum]?s|sec\w*|min\w*|h|hours?|[kKMGT]i?B|%|percent")
_IN_BRACKETS = re.compile(r"[(\[]\s*([^()\[\]]+?)\s*[)\]]$")


def require_one_unit(arms: Sequence[DataTable], scores: Sequence[str], task: str | None) -> None:
    """Refuses mixed units within a task. The reader of numbers does so for percent signs within a column."""
    first: dict[str, tuple[str, str]] = {}
    for runs, score in zip(arms, scores, strict=True):
        tasks = runs.texts(task).tolist() if task else [""] * len(runs)
        for at, (own_task, unit) in enumerate(zip(tasks, _units(runs, score), strict=True)):
            if unit is None:
                continue
            if own_task not in first:
                first[own_task] = unit, f"row {runs.rows[at]}, column {score!r}"
            other, place = first[own_task]
            if unit != other and ("%" in (unit, other) or (unit and other)):
                raise InputError(
                    f"{runs.place(at, score)}: the units are mixed. {runs.texts(score)[at]!r:.60} is "
                    f"{_in_words(unit)}, but {place} is {_in_words(other)}. Write all scores in one unit."
                )


def without_units(table: DataTable, scores: Sequence[str], seed: str | None) -> DataTable:
    """The table without a row of units under its header, which only its missing seed tells from a run."""
    if seed is None or not any(map(has_digit, table.texts(seed))):
        return table
    for at, cells in enumerate(lower_header(table)):
        one, other = (cells[table.position(score)] for score in scores)
        if one != other:
            raise InputError(
                f"{table.place(at, scores[1])}: {other!r:.60} beside {one!r:.60} suggests that the units are "
                f"mixed. Write all scores in one unit. If they are, add --summary-rows {table.rows[at]}."
            )
    return without_lower_header(table)


def scale_warnings(arms: Sequence[ArmScores], task: str) -> list[ResultWarning]:
    """Warns if the scores seem to mix fractions with percentages that have no percent sign."""
    values = np.array([value for arm in arms for value in arm.per_seed if np.isfinite(value) and value])
    small, large = values[values <= 1], values[values > 1]
    if not (len(small) and len(large)) or small.min() < 0 or large.max() > 100:
        return []
    if large.min() < 10 * small.max() or not 50 < np.median(large) / np.median(small) < 200:
        return []
    message = (
        f"Some scores{f' of {task!r}' if task else ''} are near {number(np.median(small))} and the rest near "
        f"{number(np.median(large))}. If those are fractions and percentages, write all in one unit."
    )
    return [ResultWarning("possible_units", message)]


def _units(runs: DataTable, score: str) -> list[str | None]:
    """Each row's unit, from its cell, a column of units or the header. None where there is no number."""
    column = runs.position(score)
    named = _IN_BRACKETS.search(runs.names[column])
    of_column = named[1] if named and _UNIT.fullmatch(named[1]) else ""
    beside = next((at for at, name in enumerate(runs.names) if folded(name) in ("unit", "units")), None)
    stated = [""] * len(runs) if beside is None else runs.cells[:, beside].tolist()
    return [
        ("%" if cell.endswith(("%", "％")) else unit if _UNIT.fullmatch(unit) else of_column)
        if has_digit(cell)
        else None
        for cell, unit in zip(runs.texts(score).tolist(), stated, strict=True)
    ]


def _in_words(unit: str) -> str:
    return "in percent (%)" if unit == "%" else f"in {unit!r}" if unit else "a plain number"
