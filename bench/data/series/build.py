"""Builds the `series` track from files, with a summary of what was read and what was left out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from bench.core.errors import InputError
from bench.core.track import Track
from bench.core.warning import ResultWarning
from bench.data.arrays.splits import ONE_SPLIT, SPLITS, content_hash
from bench.data.markers import Marker, as_markers
from bench.data.series.forecast import forecast_track
from bench.data.series.free_run import free_run_track
from bench.data.series.loading import TimeSeries, load_series
from bench.data.series.options import (
    ReadOptions,
    SeriesColumns,
    WindowOptions,
    as_names,
    as_rows,
    as_split,
)
from bench.data.series.scoring import Scoring
from bench.data.series.splits import SplitSeries, check_leakage, choose_window, split_in_time
from bench.data.tables.assembly import listed
from bench.data.tables.table import DataTable

Origin: TypeAlias = tuple[str | os.PathLike[str], SeriesColumns]


def series_track(
    path: str | os.PathLike[str],
    target: str | Sequence[str],
    inputs: str | Sequence[str] = (),
    time: str | Sequence[str] | None = "auto",
    group: str | Sequence[str] = (),
    window: int | None = None,
    horizon: int | None = None,
    free_run: bool = False,
    difference: bool = False,
    missing: Marker | Sequence[Marker] | Mapping[str, Marker | Sequence[Marker]] = (),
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
    keep: str | Sequence[str] = (),
    header: bool | int | None = None,
    separator: str | None = None,
    summary_rows: int | Sequence[int] | None = None,
) -> Track:
    """Builds a track that forecasts or simulates columns of a time series.

    Args:
        path: The file, with one time step in each row.
        target: A column, a list of them, or `all` for every column of numbers.
        inputs: Columns that the model sees beside the target's own past.
        time: The column, or columns such as [Date,Time], that order the rows. None keeps the file's order.
        group: The column, or columns, that tell separate series apart.
        window: How many rows the model sees. In a free run, the rows whose measured target sets the state.
        horizon: How many rows the model predicts.
        free_run: Whether to simulate: after the window, the model sees the inputs and never the target.
        difference: Whether to predict the target's change from its last value, for a series with a trend.
        missing: Numbers or words that mark a missing value: a list for all columns, or a mapping by column.
        max_step: The longest step in time that is not a gap, as a multiple of the usual step.
        holdout: The fraction of the rows for validation, and as much again for the test.
        folds: The number of test blocks at the end of the series, for rolling-origin evaluation.
        fold: Which of those blocks is the test, counted from 1.
        test_path: A file with a separate test record.
        test_target: The target's column in a separate test record, if it differs from `target`.
        test_inputs: The input columns of that record, one for each of `inputs`.
        sheet: The sheet to read, in a workbook that has several tables.
        decimal: The decimal mark, "." or ",", where the file is ambiguous.
        date_order: "dmy", "mdy" or "ymd", where the dates are ambiguous.
        encoding: The encoding of a text file. By default it is detected.
        split: The rows, or fractions, for training, validation and test. A window's inputs may then reach
            back into the split before, as in the forecasting benchmarks.
        score: `rmse` in the file's units, or `standardized_mse`, which is the default for several targets.
        keep: Columns whose values are all measurements, though one looks like a marker.
        header: The header's row, counted from 1, or whether there is a header. By default it is detected.
        separator: The character between fields, or its name, such as "tab". By default it is detected.
        summary_rows: The file's rows that summarise the others, to leave out. Empty if there are none.
    """
    times = None if time == "auto" else as_names("time", time)
    columns = SeriesColumns(
        as_names("target", target), as_names("inputs", inputs), times, as_names("group", group)
    )
    test_columns = columns.for_test(test_target, as_names("test_inputs", test_inputs))
    separate = test_path is not None or test_columns != columns
    return _from_files(
        (path, columns),
        (path if test_path is None else test_path, test_columns) if separate else None,
        ReadOptions(
            as_markers(missing, as_names("keep", keep)),
            max_step,
            None if sheet is None else str(sheet),
            decimal,
            date_order,
            encoding,
            header,
            separator,
            as_rows(summary_rows),
        ),
        WindowOptions(
            window, horizon, free_run, difference, holdout, folds, fold, separate, as_split(split), score
        ),
    )


def _from_files(
    main: Origin, separate: Origin | None, reading: ReadOptions, windowing: WindowOptions
) -> Track:
    table = _table(main, reading)
    records = [load_series(table, main[1], reading)]
    overlaps: list[ResultWarning] = []
    if separate is not None:
        records.append(
            load_series(
                table if separate[0] == main[0] else _table(separate, reading, True), separate[1], reading
            )
        )
        overlaps = check_leakage(*records)
    series = split_in_time(records[0], records[1] if separate else None, windowing)
    ahead = 1 if windowing.free_run else windowing.horizon or 1
    window = choose_window(series, windowing.window, ahead)
    left_out = _left_out(series, window, ahead)
    series, targets = series.reaching_back(window), records[0].names[: series.targets]
    if not np.ptp(series.rows_of("train")[:, : series.targets], axis=0).any():
        raise InputError(f"{listed(targets)} is constant in the training rows, so there is nothing to learn.")
    if windowing.free_run and series.targets > 1:
        raise InputError(f"A free run simulates one target, and track.target gives {listed(targets, 5)}.")
    score = windowing.score or ("rmse" if series.targets == 1 else "standardized_mse")
    scoring = Scoring(score == "standardized_mse", bool(windowing.split) or score == "standardized_mse")
    if windowing.free_run:
        track = free_run_track(series, window, windowing.horizon, scoring)
    else:
        track = forecast_track(series, window, ahead, windowing.difference, scoring)

    missing: dict[str, int] = {}
    for record in records:
        for name, count in zip(record.names, np.isnan(record.values).sum(axis=0).tolist(), strict=True):
            missing[name] = missing.get(name, 0) + count
    examples = track.data or {}
    data = {
        "rows": records[0].rows + (records[-1].rows if separate and separate[0] != main[0] else 0),
        "columns": list(dict.fromkeys(name for record in records for name in record.columns)),
        "missing": missing,
        "hash": content_hash(series.values, *(part for split in SPLITS for part in series.stretches[split])),
        "gaps": sum(record.gaps for record in records),
        "left_out": left_out,
        "folds": 1,
        **examples,
        "summary": [*_in_words(records, series, windowing, missing, left_out), *examples["summary"]],
    }
    warnings = [
        *(warning for record in records for warning in record.warnings),
        *overlaps,
        *_drift(series, windowing),
    ]
    return replace(track, data=data, notices=tuple(dict.fromkeys(warnings)), caveat=ONE_SPLIT)


def _table(origin: Origin, reading: ReadOptions, is_test: bool = False) -> DataTable:
    path, columns = origin
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the path of a file, not a {type(path).__name__}. For arrays, use Track.from_arrays."
        )
    return reading.table(path, columns.named, is_test)


def _left_out(series: SplitSeries, window: int, ahead: int) -> dict[str, int]:
    """Counts of rows that are in no example, by reason."""
    later = series.splits == len(SPLITS)
    reach = series.reaching_back(window).stretches
    short = [own[reach[split].lengths < window + ahead] for split, (_, own) in series.stretches.items()]
    return {
        "incomplete": int((np.isnan(series.values).any(axis=1) & ~later).sum()),
        "short_stretches": sum(int(rows.sum()) for rows in short),
        "later_folds": int(later.sum()),
    }


def _in_words(
    records: list[TimeSeries],
    series: SplitSeries,
    windowing: WindowOptions,
    missing: dict[str, int],
    left_out: dict[str, int],
) -> list[str]:
    targets, inputs = records[0].names[: series.targets], records[0].names[series.targets :]
    others = f" and {listed(inputs)}" if inputs else ""
    sentences = [
        *records[0].summary,
        f"The target is {listed(targets)}; the inputs are its past{others}."
        if series.targets == 1
        else f"The {series.targets:,} targets are {listed(targets)}; the inputs are their past{others}.",
    ]
    for test in records[1:]:
        if test.source == records[0].source:  # whose first account would call the test columns unused
            sentences = [sentence for sentence in sentences if not sentence.startswith("Columns not used")]
        else:
            sentences += test.summary
        sentences.append(f"The test record is {listed(test.names)} of {test.source}.")
    if counts := [f"{count:,} in {name!r}" for name, count in missing.items() if count]:
        sentences.append(f"Missing values: {', '.join(counts[:20])}{' and more' * (len(counts) > 20)}.")
    reasons = {
        "incomplete": "with a missing value",
        "short_stretches": "in stretches too short for one example",
        "later_folds": "after the test rows" if windowing.split else "after this fold's test block",
    }
    sentences += [f"Rows left out {reasons[why]}: {count:,}." for why, count in left_out.items() if count]
    train, validation, held_out = np.bincount(series.splits, minlength=len(SPLITS))[: len(SPLITS)]
    fold = f", for fold {windowing.fold} of {windowing.folds}" if windowing.folds > 1 else ""
    sentences.append(
        f"In time order{fold}, {train:,} rows train, {validation:,} validate and {held_out:,} test."
    )
    if windowing.split:
        sentences.append("A window's inputs may reach back into the split before; its targets may not.")
    return sentences


def _drift(series: SplitSeries, windowing: WindowOptions) -> list[ResultWarning]:
    """Warns of a trend. It looks at validation rows, since nothing may be chosen by looking at the test."""
    train, validation = (series.rows_of(split)[:, : series.targets] for split in SPLITS[:2])
    outside = np.mean((validation < train.min(axis=0)) | (validation > train.max(axis=0)))
    if windowing.difference or outside < 0.25:
        return []
    advice = "" if windowing.free_run else " Set track.difference=true to predict changes instead."
    message = f"{outside:.0%} of the validation targets lie outside the range that the model trains on."
    return [ResultWarning("trend", message + advice)]
