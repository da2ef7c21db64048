"""Splits a series in time, finds its unbroken stretches of rows, and checks a separate test for leakage."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.types import Split
from bench.core.warning import ResultWarning
from bench.data.arrays.blocks import blocks_in_time
from bench.data.arrays.scaling import Scale
from bench.data.arrays.splits import SPLITS
from bench.data.series.loading import TimeSeries
from bench.data.series.options import WindowOptions
from bench.data.series.timeline import Timeline
from bench.data.tables.assembly import listed

Indices = NDArray[np.int64]

USUAL_WINDOWS = (24, 12, 6, 3, 2, 1)  # a day of hours, a year of months
_SHORTEST_RUN, _LONGEST_RUN = 8, 64
_RARE = 0.001  # the fraction of a record's runs that may recur before longer ones are needed
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Stretches(NamedTuple):
    """Sequences of consecutive complete rows that cross no split, group or gap."""

    starts: Indices
    lengths: Indices

    def fitting(self, length: int) -> Indices:
        """How many pieces of `length` rows, one row apart, each stretch holds."""
        return np.maximum(self.lengths - length + 1, 0)

    def pieces(self, counts: Indices, stride: int = 1) -> tuple[Indices, Indices]:
        """The first row of `counts` pieces in each stretch, and the rows left from there to its end."""
        offsets = stride * (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts))
        return np.repeat(self.starts, counts) + offsets, np.repeat(self.lengths, counts) - offsets


@dataclass(frozen=True, eq=False)
class SplitSeries:
    """All rows of the track, each assigned to a split."""

    values: NDArray[np.float64]  # (rows, columns), the targets first; any separate test record at the end
    splits: Indices  # for each row, its place in SPLITS, or one more for a row after this fold's test
    stretches: Mapping[Split, Stretches]
    history: Mapping[Split, Indices]  # for each stretch, the rows before it that its inputs may reach back to
    targets: int
    times: NDArray[np.float64]  # of each row, in its own record

    def reaching_back(self, window: int) -> "SplitSeries":
        """The series with each stretch extended back by up to a window, so its old first row is a target."""
        more = {split: np.minimum(self.history[split], window) for split in SPLITS}
        stretches = {
            split: Stretches(starts - more[split], lengths + more[split])
            for split, (starts, lengths) in self.stretches.items()
        }
        return replace(self, stretches=stretches)

    def scale(self) -> Scale:
        return Scale.of(self.values, (self.splits == 0) & ~np.isnan(self.values).any(axis=1))

    def blocks(self, scored: NDArray[np.integer], horizon: int) -> Indices:
        """The block of each of the `scored` test rows, and -1 for others. All groups are cut alike."""
        blocks = np.full(len(self.values), -1)
        blocks[scored] = blocks_in_time(self.times[scored], horizon)
        return blocks

    def rows_of(self, split: Split) -> NDArray[np.float64]:
        """The rows of a split that have no missing value."""
        return self.values[(self.splits == SPLITS.index(split)) & ~np.isnan(self.values).any(axis=1)]


def split_in_time(record: TimeSeries, test: TimeSeries | None, windowing: WindowOptions) -> SplitSeries:
    """Splits a series in time. All groups are cut at the same times, so none trains on another's future."""
    times = record.timeline.times
    moments = np.append(np.sort(times), np.inf)[windowing.ends(len(times))]
    values, continues, splits = record.values, record.continues, np.searchsorted(moments, times, side="right")
    if test is not None:
        values, continues = np.concatenate([values, test.values]), np.append(continues, test.continues)
        splits = np.append(splits, np.full(len(test.values), SPLITS.index("test")))
        times = np.append(times, test.timeline.times)
    complete = ~np.isnan(values).any(axis=1)
    unbroken = continues & complete & np.roll(complete, 1)
    joined = unbroken & (splits == np.roll(splits, 1))
    starts = np.flatnonzero(complete & ~joined)
    lengths = np.flatnonzero(complete & ~np.append(joined[1:], False)) + 1 - starts
    stretches = {
        split: Stretches(starts[splits[starts] == at], lengths[splits[starts] == at])
        for at, split in enumerate(SPLITS)
    }
    breaks = np.flatnonzero(~unbroken) if windowing.split else starts
    history = {
        split: own - breaks[np.searchsorted(breaks, own, side="right") - 1]
        for split, (own, _) in stretches.items()
    }
    return SplitSeries(values, splits, stretches, history, record.targets, times)


def choose_window(series: SplitSeries, given: int | None, ahead: int) -> int:
    """The given window, or else the longest usual one that keeps half the examples of every split."""

    def counts(window: int) -> Indices:
        stretches = series.reaching_back(window).stretches
        return np.array([stretches[split].fitting(window + ahead).sum() for split in SPLITS])

    window = given or next(each for each in USUAL_WINDOWS if (2 * counts(each) >= counts(1)).all())
    if not counts(window).all():
        at = int(counts(window).argmin())
        longest = series.reaching_back(window).stretches[SPLITS[at]].lengths.max(initial=0)
        raise InputError(
            f"One example needs {window + ahead:,} consecutive rows, but the {SPLITS[at]} split has "
            f"{(series.splits == at).sum():,} rows, and at most {longest:,} "
            "in one group without a gap or a missing value. Lower track.window or track.horizon, raise "
            "track.holdout, track.split or track.max_step, or leave out an input that is often missing."
        )
    return window


def check_leakage(record: TimeSeries, test: TimeSeries) -> list[ResultWarning]:
    """Refuses a test record that mostly repeats the training record, and warns of a lesser overlap."""
    if (len(record.names), record.targets) != (len(test.names), test.targets):
        raise InputError(
            f"The test columns {listed(test.names)} do not match {listed(record.names)} one by one."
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
    overlaps = _overlap_in_time(record.timeline, test.timeline)
    if copied:
        overlaps.append(
            f"{copied:,} of the {runs:,} runs of {length} rows in {test.names[0]!r} of {test.source} are in "
            "the training record too, so they may not be new."
        )
    return [ResultWarning("test_overlaps", " ".join(overlaps))] if overlaps else []


def _overlap_in_time(own: Timeline, test: Timeline) -> list[str]:
    if not (own.dated and test.dated) or test.times.min() > own.times.max():
        return []
    if shared := np.isin(test.times, own.times).sum():
        return [f"{shared:,} test rows share their time with the training record, so they may not be new."]
    return ["The test record starts before the training record ends, so the model learns from its future."]


def copied_runs(own: NDArray[np.float64], test: NDArray[np.float64]) -> tuple[int, int, int]:
    """Counts the test's non-constant subsequences that are also in `own`. Returns that, all, and the length.

    Few levels or an exact period repeat short subsequences without any copying. So they grow until `own`
    seldom repeats them, and one that it still repeats is no evidence.
    """
    own, test = own[~np.isnan(own)], test[~np.isnan(test)]
    shorter, length = min(len(own), len(test)), _SHORTEST_RUN
    if shorter < length:
        return 0, 0, length
    while True:
        known, counts = np.unique(_runs(own, length), return_counts=True)
        if counts[counts > 1].sum() <= _RARE * counts.sum() or 2 * length > min(_LONGEST_RUN, shorter):
            break
        length *= 2
    runs, once = np.sort(_runs(test, length)), known[counts == 1]
    copied = np.searchsorted(runs, once, side="right") - np.searchsorted(runs, once)
    return int(copied.sum()), len(runs), length


def _runs(values: NDArray[np.float64], length: int) -> NDArray[np.uint64]:
    """A hash of each non-constant subsequence of `length` values, which is a power of two."""
    hashes, covered = values.view(np.uint64), 1
    while covered < length:
        mixed = (hashes ^ (hashes >> np.uint64(32))) * _MIXER + np.uint64(covered)
        hashes = ((mixed ^ (mixed >> np.uint64(29))) * _MIXER)[:-covered] + hashes[covered:]
        covered *= 2
    changes = np.append(0, np.cumsum(np.diff(values) != 0))
    return hashes[changes[length - 1 :] > changes[: 1 - length]]
