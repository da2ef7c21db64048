"""Checks that rows without seeds are separate runs, and not a training curve or a list of cases."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.text import plain, quoted
from bench.data.tables.numbers import any_reading
from bench.data.tables.table import DataTable, folded

_RUN_NAME = re.compile(
    r"seed|random|rng|run|trial|fold|rep(eat|lic|etit|\b)|pair|split|name|\b(id|no|nr)\b|#"
)
_PROGRESS_NAME = re.compile(r"(step|epoch|iter|iteration|episode|update|checkpoint|ckpt|token|frame)s?\b")
_LEAST_ROWS = 3


def require_runs(runs: DataTable, columns: Sequence[int], is_wide: bool) -> None:
    """Refuses the rows of one arm and task if one of these columns makes them a curve, or a list of cases."""
    for column in columns if len(runs) >= _LEAST_ROWS else ():
        name, cells = runs.names[column], runs.cells[:, column].tolist()
        words = folded(name).replace("_", " ")
        is_progress = _PROGRESS_NAME.search(words) or (is_wide and re.search(r"time\b", words))
        labels_rows = is_wide and column == 0 and not _RUN_NAME.search(words)
        if (is_progress and _is_curve(cells)) or (labels_rows and _are_cases(cells, name in runs.index)):
            raise InputError(
                f"{runs.source} has no column of seeds, and its column {name!r} says what the rows are: "
                f"{', '.join(repr(cell[:30]) for cell in cells[:3])} and so on. The points of one curve "
                "are not separate runs, and give no verdict: save one row for each run. If the rows are "
                f"independent runs, add --seed {quoted(plain(name))}."
            )


def _values(cells: Sequence[str]) -> NDArray[np.float64]:
    return np.array(list(map(any_reading, cells)), float)


def _is_ordered(values: NDArray[np.float64]) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def _is_curve(cells: Sequence[str]) -> bool:
    """Whether the cells rise or fall throughout, or go through the same values several times."""
    counts = Counter(cells).values()
    return _is_ordered(_values(cells)) or (len(counts) >= _LEAST_ROWS and min(counts) == max(counts) > 1)


def _are_cases(cells: Sequence[str], is_index: bool) -> bool:
    """Whether the cells were chosen to tell the rows apart, and are neither scores nor a count of runs."""
    values, text = _values(cells), folded(re.sub(r"[\d_]+", " ", cells[0]))
    if _PROGRESS_NAME.search(text):
        return len(set(cells)) > 1
    numbers = [re.sub(r"\D", "", cell).lstrip("0") or "0" for cell in cells]
    if any(numbers == [str(start + at) for at in range(len(cells))] for start in (0, 1)):
        return bool((values % 1 > 0).any())
    if np.isnan(values).all():
        return len(set(cells)) == len(cells) and not (is_index or _RUN_NAME.search(text))
    with np.errstate(all="ignore"):
        steps = (np.diff(values), np.diff(np.log(values)))
        is_even = any(np.allclose(each, each[0], rtol=1e-6, atol=0) for each in steps)
        return _is_ordered(values) and (is_even or (not is_index and bool((values % 1 == 0).all())))
