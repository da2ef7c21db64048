"""A file's rows in time order, group by group, with the places where the series breaks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.warning import ResultWarning
from bench.data.series.channels import all_channels, read_values, value_warnings, without_markers
from bench.data.series.dates import DAY
from bench.data.series.local_time import with_repeated_hours
from bench.data.series.options import ALL, ReadOptions, SeriesColumns
from bench.data.series.orientation import (
    ask_for_the_time,
    falling_columns,
    falling_warning,
    require_series_in_columns,
)
from bench.data.series.timeline import Timeline, find_time, gaps, past_midnight, read_time
from bench.data.tables.assembly import listed, note
from bench.data.tables.summaries import with_summary_noted
from bench.data.tables.table import DataTable, folded


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """The measured columns of one file, sorted by group and time."""

    source: str
    rows: int  # that were read, repeated ones included
    names: tuple[str, ...]  # of the measured columns, the targets first
    targets: int  # how many
    columns: tuple[str, ...]  # all that are used
    values: NDArray[np.float64]  # (rows, measured columns)
    timeline: Timeline  # without a time column, the fraction of its group that lies before a row
    continues: NDArray[np.bool_]  # whether a row follows the one before it, in one group and with no gap
    gaps: int
    summary: tuple[str, ...]
    warnings: tuple[ResultWarning, ...]


def load_series(table: DataTable, columns: SeriesColumns, reading: ReadOptions) -> TimeSeries:
    inputs, group = _as_spelt(table, columns.inputs), _as_spelt(table, columns.group)
    every_channel = columns.asks_for_all and not table.has(ALL)
    named = () if every_channel else columns.targets
    guessed = columns.time is None
    time = find_time(table, (*named, *group)) if columns.time is None else _as_spelt(table, columns.time)
    if guessed and not time:
        require_series_in_columns(table)
    targets = _as_spelt(table, named)
    measured = [name for name in table.names if name not in (*time, *group)] if every_channel else targets
    table = without_markers(table, (*measured, *inputs), reading.missing)
    targets = targets or all_channels(table, (*time, *group, *inputs))
    names = tuple(dict.fromkeys((*targets, *inputs)))
    values = read_values(table, names, reading.missing)
    if not time and reading.summary_rows != ():  # a row that has a time of its own is data
        table = with_summary_noted(table, dict(zip(names, values.T, strict=True)))
    rows, groups = len(table), _groups(table, group)
    warnings = value_warnings(table, names, values, reading.missing)
    # A target that was asked for by name is a measurement, whichever way it runs.
    unexplained = [name for name in table.names if name not in (*time, *group, *_as_spelt(table, named))]
    # With a time column, the times tell whether anything is missing at an empty row.
    empty = [] if time else [row for row in table.empty_rows if table.rows[0] < row < table.rows[-1]]
    rows += len(empty)
    summary = [table.account, *note("only empty cells, which count as missing values", empty)]
    if unused := [name for name in table.names if name not in (*names, *time, *group)]:
        summary.append(f"Columns not used: {listed(unused)}.")
    if group:
        summary.append(f"There are {groups.max() + 1:,} groups by {listed(group)}.")
        warnings += _stray_labels(table, group[-1], groups)

    order, put_back = np.argsort(groups, kind="stable"), list[int]()
    if time:
        timeline = _timeline(table, time, reading, guessed)
        if timeline.clock:
            timeline = replace(timeline, times=past_midnight(timeline.times, groups))
            summary += ["The times of day pass midnight."] * bool(timeline.times.max() > DAY)
        elif timeline.dated and not timeline.utc:
            times, put_back = with_repeated_hours(timeline.times, groups, values)
            timeline = replace(timeline, times=times)
        how = _direction(table, time, timeline, order, groups, guessed)
        order = np.lexsort((timeline.times, groups))
        if guessed and not timeline.dated:
            falling = falling_columns(table, unexplained, order, groups)
            warnings += [falling_warning(name, time) for name in falling[:1]]
        repeated = _repeats(table, time, order, timeline.times, groups, values)
        summary += [
            f"Time is {listed(time)}{how}.",
            *note("a row again", table.rows[order[repeated]].tolist()),
        ]
        order = order[~repeated]
        timeline, values, groups = timeline.select(order), values[order], groups[order]
    else:
        falling = falling_columns(table, unexplained, order, groups) if guessed else []
        if unused := [name for name in falling if name not in inputs]:
            raise ask_for_the_time(table, unused[0])
        warnings += [falling_warning(name, time) for name in falling[:1]]
        summary.append("No time column is used: rows count as evenly spaced, the oldest first.")
        values, groups = _with_empty_rows(values[order], groups[order], table.rows[order], empty)
        sizes = np.bincount(groups)
        before = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        timeline = Timeline(before / np.repeat(sizes, sizes), dated=False)
    same_group = np.diff(groups) == 0
    is_gap = gaps(timeline, groups, reading.max_step) if time else np.zeros_like(same_group)
    if put_back:
        is_gap |= np.isin(order[1:], put_back)
        summary.append(
            "The clocks go back, so an hour repeats. Its rows keep the file's order, and the series breaks "
            f"before row {listed(sorted(table.rows[put_back].tolist()), 8)}."
        )
    if is_gap.any():
        first = table.rows[order[1:][is_gap][0]]
        summary.append(f"Gaps in time: {is_gap.sum():,}, the first before row {first}.")
    return TimeSeries(
        source=table.source,
        rows=rows,
        names=names,
        targets=len(targets),
        columns=tuple(dict.fromkeys((*names, *time, *group))),
        values=values,
        timeline=timeline,
        continues=np.append(False, same_group & ~is_gap),
        gaps=int(is_gap.sum()),
        summary=tuple(summary),
        warnings=tuple(warnings),
    )


def _as_spelt(table: DataTable, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(table.names[table.position(name)] for name in names))


def _groups(table: DataTable, names: tuple[str, ...]) -> NDArray[np.int64]:
    """Each row's group, numbered by sorted label, so that the order of the rows does not matter."""
    groups = np.zeros(len(table), np.int64)
    for name in names:
        texts = table.texts(name).tolist()
        labels = {text: folded(text) for text in set(texts)}
        if "" in labels:
            raise InputError(f"{table.place(texts.index(''), name)} is empty. Give every row its group.")
        numbers = {label: at for at, label in enumerate(sorted(set(labels.values())))}
        combined = groups * len(numbers) + np.array([numbers[labels[text]] for text in texts])
        groups = np.unique(combined, return_inverse=True)[1]
    return groups


def _with_empty_rows(
    values: NDArray[np.float64], groups: NDArray[np.int64], rows: NDArray[np.int64], empty: Sequence[int]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Values and groups, with NaN where empty rows lie between two rows of a group."""
    counts = np.where(np.diff(groups) == 0, np.diff(np.searchsorted(empty, rows)), 0)
    if groups.any():  # whose rows they were is unknown, and one is enough to break each group
        counts = np.minimum(counts, 1)
    before = np.repeat(np.arange(1, len(rows)), counts)
    return np.insert(values, before, np.nan, axis=0), np.insert(groups, before, groups[before])


def _stray_labels(table: DataTable, name: str, groups: NDArray[np.int64]) -> list[ResultWarning]:
    """Warns of a group with one row among long groups, which is likely a typing error in its label."""
    sizes = np.bincount(groups)[groups]
    if sizes.min() > 1 or np.median(sizes) < 10:
        return []
    at = int(sizes.argmin())
    label = table.texts(name)[at]
    message = f"{table.place(at, name)}: no other row is in the group {label!r:.60}. Is it misspelt?"
    return [ResultWarning("stray_group", message)]


def _timeline(table: DataTable, time: tuple[str, ...], reading: ReadOptions, guessed: bool) -> Timeline:
    try:
        return read_time(table, time, reading.date_order)
    except InputError as error:
        if guessed and "date_order" not in str(error):
            raise InputError(
                f"{error} If this is not the time, set track.time to a column or to null."
            ) from None
        raise


def _direction(
    table: DataTable,
    time: tuple[str, ...],
    timeline: Timeline,
    order: NDArray[np.intp],
    groups: NDArray[np.int64],
    guessed: bool,
) -> str:
    """Says in words how the rows were ordered. A time column that was only guessed never shuffles them."""
    steps = np.where(np.diff(groups[order]) == 0, np.diff(timeline.times[order]), 0)
    if (steps >= 0).all():
        return ""
    if (steps <= 0).all():
        return "; the file has the newest row first"
    if timeline.clock or (guessed and not timeline.dated):  # a clock does not tell the day
        remedy = "a date and a time, such as [Date,Time]" if timeline.clock else "this column to sort by it"
        raise InputError(
            f"{table.place(order[1 + (steps < 0).argmax()], time[0])}: the time goes back. "
            f"Set track.group if another series starts here, track.time to {remedy}, "
            "or track.time=null for the file's order."
        )
    return "; the rows were sorted by it"


def _repeats(
    table: DataTable,
    time: tuple[str, ...],
    order: NDArray[np.intp],
    times: NDArray[np.float64],
    groups: NDArray[np.int64],
    values: NDArray[np.float64],
) -> NDArray[np.bool_]:
    """A mask of the sorted rows that repeat the one before. Different values at one time are refused."""
    repeated = np.append(False, (np.diff(times[order]) == 0) & (np.diff(groups[order]) == 0))
    later, earlier = order[repeated], order[np.roll(repeated, -1)]
    differs = ~np.isclose(values[later], values[earlier], rtol=0, atol=0, equal_nan=True).all(axis=1)
    if differs.any():
        at = differs.argmax()
        raise InputError(
            f"{table.place(later[at], time[0])}: row {table.rows[earlier[at]]} has the same time and other "
            "values. Set track.group if the file holds several series, track.time to all the columns that "
            "make up the time, such as [Date,Time], or track.time=null for the file's order. If the clocks "
            "went back, write offsets, as in 2024-10-27 02:00+01:00."
        )
    return repeated
