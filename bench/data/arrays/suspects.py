"""Columns that make a score meaningless: one that gives the target away, and a row's id."""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.warning import ResultWarning
from bench.data.arrays.columns import Column
from bench.data.arrays.copies import equal_inputs
from bench.data.arrays.inputs import Inputs
from bench.data.arrays.partition import Splitting
from bench.data.arrays.splits import Ids, example_ids
from bench.data.arrays.targets import Targets

_LEAST_ROWS, _MOST_ROWS = 20, 20_000
_LEAK = 0.03  # of the difference between two targets that are taken at random
_ID_FOUND = "row_id", "looks like a row's id, from which a model can only learn rows by heart"
_LEAK_FOUND = "target_leak", "alone predicts the target almost exactly, as one that is made from it does"
_ID = re.compile(r"(?i:(.*[\W_])?(id|index|key|no\.?|nr\.?))|.*[a-z]I[dD]")


def without_suspects(
    inputs: Inputs,
    targets: Targets,
    how: Splitting,
    columns: Sequence[Column],
    keep: Container[str],
    advice: Callable[[str], str],
) -> tuple[Inputs, list[str]]:
    """The inputs without leaking columns and ids, and the names of those. `advice` says how to keep one.

    If no other column would be left, they are what the task is about, so they stay with a warning.
    """
    rows = np.flatnonzero(
        (targets.scored.reshape(len(targets.values), -1).any(1) & inputs.complete)[: how.own]
    )
    doubted, without = [column for column in columns if column.name not in keep], inputs.without
    if without is None or not doubted or len(rows) < _LEAST_ROWS:
        return inputs, []
    found = {column.name: _ID_FOUND for column in doubted if _is_id(column, rows)}
    cases = _one_row_of_each_case(
        without(found) if 0 < len(found) < len(columns) else inputs, targets, how, rows
    )
    y = targets.values[cases].reshape(len(cases), -1)[:, 0]
    ranks = np.searchsorted(np.sort(y), y)
    for column in doubted if len(cases) >= _LEAST_ROWS else ():
        if _gives_away(column.values[cases], column.kind == "categories", ranks, bool(targets.classes)):
            found[column.name] = _LEAK_FOUND
    is_all = len(found) == len(columns)
    warnings = [
        ResultWarning(
            code,
            f"The column {name!r:.60} {cause}. "
            + ("There is no other to use." if is_all else f"It was left out. {advice(name)}"),
        )
        for name, (code, cause) in found.items()
    ]
    rest = without(found) if found and not is_all else inputs
    return replace(rest, warnings=[*warnings, *inputs.warnings]), [] if is_all else list(found)


def _one_row_of_each_case(inputs: Inputs, targets: Targets, how: Splitting, rows: Ids) -> Ids:
    """Shuffled rows without copies or a group's repeated targets, which make any column look like a leak."""
    cases = (
        equal_inputs(inputs, targets, how.inputs_may_recur)[0][rows]
        if how.groups is None
        else how.groups[rows]
    )
    _, first = np.unique(np.stack([cases, example_ids(targets.values[rows])]), axis=1, return_index=True)
    return np.random.RandomState(0).permutation(rows[first])[:_MOST_ROWS]


def _is_id(column: Column, rows: Ids) -> bool:
    values = column.values[rows]
    if column.kind == "dates" or len(np.unique(values)) < 0.95 * len(values):
        return False
    if column.kind == "categories":
        return True
    known = values[~np.isnan(values)]
    steps = np.diff(known)
    counts_rows = np.ptp(known) < 2 * len(column.values) or (steps > 0).all() or (steps < 0).all()
    return bool((known == known.round()).all() and (counts_rows or _ID.fullmatch(column.name)))


def _gives_away(values: NDArray[Any], is_categories: bool, ranks: Ids, is_labels: bool) -> bool:
    """Whether neighbours in this column have nearly the same target, as shuffled rows do not."""

    def differences(targets: Ids) -> NDArray[Any]:
        return np.diff(targets) != 0 if is_labels else np.abs(np.diff(targets))

    order = np.argsort(values, kind="stable")
    by_chance, found = differences(ranks), differences(ranks[order])
    least = differences(np.sort(ranks)).sum()  # which even a copy of the target has
    if is_categories:  # whose order means nothing
        alike = np.diff(np.nan_to_num(values[order], nan=-1)) == 0
        by_chance, found, least = by_chance[alike], found[alike], 0
    is_telling = 2 * len(found) > len(ranks) and np.count_nonzero(by_chance) >= _LEAST_ROWS / 2
    room = by_chance.sum() - least
    return bool(is_telling and room > least and found.sum() - least <= _LEAK * room)
