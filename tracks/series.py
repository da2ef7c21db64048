"""Forecast or simulate columns of your own file: text, a workbook, Parquet or NPZ.

    python -m bench +idea=mealy track=series track.path=sales.csv track.target=units

Windows are split in time order and scaled by the training part alone. None crosses a group, a gap in
time or a missing value, and no row is a target in two splits.
"""

import os
from collections.abc import Sequence

from bench.core.track import Track
from bench.data.series.build import series_track
from bench.data.series.options import (
    ReadOptions,
    SeriesColumns,
    WindowOptions,
    as_markers,
    as_names,
    as_split,
)


def track(
    path: str | os.PathLike[str],
    target: str | Sequence[str],
    inputs: str | Sequence[str] = (),
    time: str | Sequence[str] | None = "auto",
    group: str | Sequence[str] = (),
    window: int | None = None,
    horizon: int | None = None,
    free_run: bool = False,
    difference: bool = False,
    missing: float | str | Sequence[float | str] = (),
    max_step: float = 1.5,
    holdout: float | None = None,
    folds: int = 1,
    fold: int | None = None,
    test_path: str | os.PathLike[str] | None = None,
    test_target: str | Sequence[str] | None = None,
    test_inputs: str | Sequence[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    split: Sequence[float] | None = None,
    score: str | None = None,
) -> Track:
    """Forecasting or simulation of the column `target` of the file at `path`.

    Args:
        target: A column, a list of them, or `all` for every column of numbers.
        inputs: Columns that the model sees beside the target's own past.
        time: The column, or columns such as [Date,Time], that order the rows. None keeps the file's order.
        group: The column, or columns, that tell separate series apart.
        window: Rows that the model sees; in a free run, those whose measured target sets the state.
        horizon: Rows that it predicts.
        free_run: Simulate: after the window, the model sees the inputs and never the target.
        difference: Predict the target's change from its last value, for a series with a trend.
        missing: Numbers or words that mark a missing value.
        max_step: The longest step in time, in usual steps, that is not a gap.
        holdout: The fraction of the rows for validation, and as much again for the test.
        folds, fold: Rolling origin: the test block is number `fold`, from 1, of the last `folds` blocks.
        test_path, test_target, test_inputs: A separate test record, in another file or other columns.
        sheet, decimal, date_order, encoding: Settle what a file leaves open.
        split: The rows, or fractions, for training, validation and test. A window's inputs may then reach
            back into the split before, as in the forecasting benchmarks.
        score: `rmse` in the file's units, or `standardized_mse`, which is the default for several targets.
    """
    times = None if time == "auto" else as_names("time", time)
    columns = SeriesColumns(
        as_names("target", target), as_names("inputs", inputs), times, as_names("group", group)
    )
    test_columns = columns.for_test(test_target, as_names("test_inputs", test_inputs))
    separate = test_path is not None or test_columns != columns
    return series_track(
        (path, columns),
        (path if test_path is None else test_path, test_columns) if separate else None,
        ReadOptions(
            as_markers(missing),
            max_step,
            None if sheet is None else str(sheet),
            decimal,
            date_order,
            encoding,
        ),
        WindowOptions(
            window, horizon, free_run, difference, holdout, folds, fold, separate, as_split(split), score
        ),
    )
