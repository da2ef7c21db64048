"""Columns that make a score meaningless: one that gives the target away, and a row's id."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.warning import ResultWarning
from bench.data.arrays.columns import Column
from bench.data.arrays.splits import Ids

_LEAST_ROWS, _MOST_ROWS = 20, 20_000
_LEAK = 0.03  # of the difference between two targets that are taken at random
_ID = re.compile(r"(?i:(.*[\W_])?(id|index|key|no\.?|nr\.?))|.*[a-z]I[dD]")


def suspect_warnings(
    columns: Sequence[Column], y: NDArray[Any], is_labels: bool, train: Ids, remedy: str
) -> Iterator[ResultWarning]:
    """Only the training targets are looked at."""
    if len(train) < _LEAST_ROWS:
        return
    rows = np.random.RandomState(0).permutation(train)[:_MOST_ROWS]
    targets = y[rows].reshape(len(rows), -1)[:, 0]
    ranks = np.searchsorted(np.sort(targets), targets)
    for column in columns:
        subject = f"The column {column.name!r:.60}"
        if _is_id(column, train):
            message = f"{subject} looks like a row's id, from which a model can learn only the rows' order."
            if column.kind == "categories":
                message = f"{subject} differs in almost every row, as a row's id does, so it tells nothing."
            yield ResultWarning("row_id", f"{message} {remedy}")
        if _gives_away(column.values[rows], column.kind == "categories", ranks, is_labels):
            message = (
                f"{subject} alone predicts the training targets almost exactly. If it is known only after "
                f"the target, or is made from it, the scores mean nothing. {remedy}"
            )
            yield ResultWarning("target_leak", message)


def _is_id(column: Column, train: Ids) -> bool:
    values = column.values[train]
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
