"""A score of exactly 0 among very different ones, which is what many scripts log for a run that crashed.

This needs no word for a failure, so it holds in any language.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.text import plain, quoted
from bench.core.warning import ResultWarning
from bench.data.tables.assembly import listed
from bench.data.tables.table import DataTable, folded

_LEAST_OTHERS = 3
_DEVIATIONS = 5  # of the other runs, between their mean and 0


def placeholder_warnings(
    runs: DataTable,
    arm: str,
    score: str,
    task: str | None,
    columns: Sequence[int],
    directions: Mapping[str, bool],
) -> Iterator[ResultWarning]:
    """A 0 that would be the arm's best score is refused, if one of `columns` sets its row apart too.

    `directions` tells whether higher is better, by the task's folded name.
    """
    values = runs.numbers(score)
    tasks = np.array(list(map(folded, runs.texts(task).tolist()))) if task else np.full(len(runs), "")
    for own_task in np.unique(tasks[values == 0]):
        zero, rest = (
            (tasks == own_task) & rows for rows in (values == 0, np.isfinite(values) & (values != 0))
        )
        if not _far_from_zero(values[rest]):
            continue
        if (values[rest][0] < 0) == directions[own_task]:
            _require_like_the_rest(runs, score, zero, rest, columns)
        rows = runs.rows[zero].tolist()
        yield ResultWarning(
            "likely_marker",
            f"{plain(arm)} scores exactly 0 in {'rows' if len(rows) > 1 else 'row'} {listed(rows, 8)}, far "
            "from its other runs. That was read as a score. If the run did not finish, write NaN for it.",
        )


def _far_from_zero(values: NDArray[np.float64]) -> bool:
    """Scores without a spread are more likely a count or a flag."""
    with np.errstate(over="ignore", invalid="ignore"):
        return len(values) >= _LEAST_OTHERS and 0 < _DEVIATIONS * values.std(ddof=1) < abs(values.mean())


def _require_like_the_rest(
    runs: DataTable, score: str, zero: NDArray[np.bool_], rest: NDArray[np.bool_], columns: Sequence[int]
) -> None:
    for column in columns:
        usual, own = (set(runs.cells[rows, column].tolist()) for rows in (rest, zero))
        if len(usual) == 1 and not usual & own:
            name, at = runs.names[column], int(zero.argmax())
            condition = quoted(plain(f"{name}={','.join(sorted(usual | own))}"))
            raise InputError(
                f"{runs.place(at, score)}: the score is exactly 0, far from the arm's others, and {name!r} "
                f"is {runs.cells[at, column]!r:.60}, unlike theirs. If the run did not finish, write NaN for "
                f"its score. If the 0 is real, add --where {condition}."
            )
