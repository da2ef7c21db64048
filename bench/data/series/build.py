"""From files to the track, with the account of what was read and what was left out."""

import os
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.track import Track
from bench.core.warning import ResultWarning
from bench.data.arrays.fixed import CAVEAT, SPLITS, content_hash
from bench.data.series.copies import copied_runs
from bench.data.series.forecast import forecast_track
from bench.data.series.free_run import free_run_track
from bench.data.series.options import Columns, Cutting, Reading
from bench.data.series.record import Record, quoted, read_record
from bench.data.series.stretches import Series, choose_window, split_in_time
from bench.data.series.timeline import Timeline
from bench.data.tables.reading import read_table
from bench.data.tables.table import Table

Origin: TypeAlias = tuple[str | os.PathLike[str], Columns]


def series_track(main: Origin, separate: Origin | None, reading: Reading, cutting: Cutting) -> Track:
    table = _table(main, reading)
    records = [read_record(table, main[1], reading)]
    overlaps: list[ResultWarning] = []
    if separate is not None:
        records.append(
            read_record(table if separate[0] == main[0] else _table(separate, reading), separate[1], reading)
        )
        overlaps = _require_apart(*records)
    series = split_in_time(records[0], records[1] if separate else None, cutting)
    ahead = 1 if cutting.free_run else cutting.horizon or 1
    window = choose_window(series, cutting.window, ahead)
    if np.ptp(series.rows_of("train")[:, 0]) == 0:
        raise InputError(
            f"{records[0].names[0]!r} is constant in the training rows, so there is nothing to learn."
        )
    if cutting.free_run:
        track = free_run_track(series, window, cutting.horizon)
    else:
        track = forecast_track(series, window, ahead, cutting.difference)

    missing: dict[str, int] = {}
    for record in records:
        for name, count in zip(record.names, np.isnan(record.values).sum(axis=0).tolist(), strict=True):
            missing[name] = missing.get(name, 0) + count
    left_out = _left_out(series, window + ahead)
    examples = track.data or {}
    data = {
        "rows": records[0].rows + (records[-1].rows if separate and separate[0] != main[0] else 0),
        "columns": list(dict.fromkeys(name for record in records for name in record.columns)),
        "missing": missing,
        "hash": content_hash(series.values, *(part for split in SPLITS for part in series.stretches[split])),
        "gaps": sum(record.gaps for record in records),
        "left_out": left_out,
        **examples,
        "summary": [*_in_words(records, series, cutting, missing, left_out), *examples["summary"]],
    }
    notices = [
        *(notice for record in records for notice in record.notices),
        *overlaps,
        *_drift(series, cutting),
    ]
    return replace(track, data=data, notices=tuple(dict.fromkeys(notices)), caveat=CAVEAT)


def _table(origin: Origin, reading: Reading) -> Table:
    path, columns = origin
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the path of a file, not a {type(path).__name__}. For arrays, use Track.from_arrays."
        )
    expected = (*columns.measured, *(columns.time or ()), *columns.group)
    return read_table(user_path(path), expected, sheet=reading.sheet, decimal=reading.decimal)


def _require_apart(record: Record, test: Record) -> list[ResultWarning]:
    """Refuses a test record that mostly repeats the training record, and warns of a lesser overlap."""
    if len(record.names) != len(test.names):
        raise InputError(
            f"The test columns {quoted(test.names)} do not match {quoted(record.names)} one by one."
        )
    own, other = record.values[:, 0], test.values[:, 0]
    if record.timeline.dated and test.timeline.dated:
        shared = np.isin(test.timeline.times + 1j * other, record.timeline.times + 1j * own).mean() > 0.5
    else:  # one record is the start or the end of the other
        rows = min(len(own), len(other))
        ends = (slice(rows), slice(-rows, None))
        shared = any(np.array_equal(own[end], other[end], equal_nan=True) for end in ends)
    copied, runs, length = copied_runs(own, other)
    if shared or 2 * copied > runs:
        raise InputError(
            f"The test record, {test.names[0]!r} of {test.source}, repeats the training record. Give other "
            "data, or no separate test, so that the last rows are held out."
        )
    doubts = _overlap_in_time(record.timeline, test.timeline)
    if copied:
        doubts.append(
            f"{copied:,} of the {runs:,} runs of {length} rows in {test.names[0]!r} of {test.source} are in "
            "the training record too, so they may not be new."
        )
    return [ResultWarning("test_overlaps", " ".join(doubts))] if doubts else []


def _overlap_in_time(own: Timeline, test: Timeline) -> list[str]:
    if not (own.dated and test.dated) or test.times.min() > own.times.max():
        return []
    if shared := np.isin(test.times, own.times).sum():
        return [f"{shared:,} test rows share their time with the training record, so they may not be new."]
    return ["The test record starts before the training record ends, so the model learns from its future."]


def _left_out(series: Series, length: int) -> dict[str, int]:
    """Counts of rows that are in no example, by reason."""
    later = series.splits == len(SPLITS)
    return {
        "incomplete": int((np.isnan(series.values).any(axis=1) & ~later).sum()),
        "short_stretches": sum(int(rows[rows < length].sum()) for _, rows in series.stretches.values()),
        "later_folds": int(later.sum()),
    }


def _in_words(
    records: list[Record], series: Series, cutting: Cutting, missing: dict[str, int], left_out: dict[str, int]
) -> list[str]:
    target, *inputs = records[0].names
    others = f" and {quoted(inputs)}" if inputs else ""
    sentences = [
        *records[0].summary,
        f"The target is {target!r}; the inputs are its past{others}.",
    ]
    for test in records[1:]:
        if test.source == records[0].source:  # whose first account would call the test columns unused
            sentences = [sentence for sentence in sentences if not sentence.startswith("Columns not used")]
        else:
            sentences += test.summary
        sentences.append(f"The test record is {quoted(test.names)} of {test.source}.")
    if counts := [f"{count:,} in {name!r}" for name, count in missing.items() if count]:
        sentences.append(f"Missing values: {', '.join(counts)}.")
    reasons = {
        "incomplete": "with a missing value",
        "short_stretches": "in stretches too short for one example",
        "later_folds": "after this fold's test block",
    }
    sentences += [f"Rows left out {reasons[why]}: {count:,}." for why, count in left_out.items() if count]
    train, validation, held_out = np.bincount(series.splits, minlength=len(SPLITS))[: len(SPLITS)]
    fold = f", for fold {cutting.fold} of {cutting.folds}" if cutting.folds > 1 else ""
    sentences.append(
        f"In time order{fold}, {train:,} rows train, {validation:,} validate and {held_out:,} test."
    )
    return sentences


def _drift(series: Series, cutting: Cutting) -> list[ResultWarning]:
    """Judged on validation rows, since nothing may be chosen by looking at the test."""
    train, validation = series.rows_of("train")[:, 0], series.rows_of("validation")[:, 0]
    outside = np.mean((validation < train.min()) | (validation > train.max()))
    if cutting.difference or outside < 0.25:
        return []
    advice = "" if cutting.free_run else " Set track.difference=true to predict changes instead."
    message = f"{outside:.0%} of the validation targets lie outside the range that the model trains on."
    return [ResultWarning("trend", message + advice)]
