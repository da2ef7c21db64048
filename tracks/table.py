"""Classify or predict a column of your own file, which has one example in each row.

    python -m bench +idea=mine.py track=table track.path=loans.csv track.target=default

Every other column is an input: numbers, dates or categories, with or without gaps. The report says how
each was read, and warns of one that gives the target away or is a row's id.
"""

import os
from collections.abc import Sequence

from bench.core.track import Metric, Task, Track
from bench.data.series.options import ReadOptions, as_markers, as_name, as_names
from bench.data.table_track import Roles, table_track


def track(
    path: str | os.PathLike[str],
    target: str,
    inputs: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    categories: str | Sequence[str] = (),
    group: str | Sequence[str] = (),
    task: Task | None = None,
    metric: Metric | str | None = None,
    missing: float | str | Sequence[float | str] = (),
    holdout: float = 0.15,
    shuffle: bool = True,
    test_path: str | os.PathLike[str] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
) -> Track:
    """Prediction of the column `target` of the file at `path`.

    Args:
        inputs: The columns that the model sees. By default, all that have no other role.
        ignore: Columns that it does not see.
        categories: Columns whose cells are labels exactly as written, such as postal codes.
        group: The column, or columns, whose equal rows stay in one split, such as a patient's id.
        task: By default text, or up to 20 different whole numbers, mean classification.
        metric: As in `Track.from_arrays`.
        missing: Numbers or words that mark a missing value.
        holdout: The fraction of the rows for validation, and as much again for the test.
        shuffle: False keeps the file's order: training first, then validation, then test.
        test_path: A separate test file, with the same columns.
        sheet, decimal, date_order, encoding: Settle what a file leaves open.
    """
    roles = Roles(
        as_name("target", target),
        as_names("inputs", inputs),
        as_names("ignore", ignore),
        as_names("categories", categories),
        as_names("group", group),
    )
    reading = ReadOptions(
        as_markers(missing),
        sheet=None if sheet is None else str(sheet),
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
    )
    paths = [path] if test_path is None else [path, test_path]
    return table_track(paths, roles, reading, task, metric, holdout, shuffle)
