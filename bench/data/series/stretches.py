"""Splits a record in time, and finds the unbroken stretches of rows from which examples are cut."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.types import Split
from bench.data.arrays.fixed import SPLITS
from bench.data.series.options import Cutting
from bench.data.series.record import Record

Indices = NDArray[np.int64]

USUAL_WINDOWS = (24, 12, 6, 3, 2, 1)  # a day of hours, a year of months


class Stretches(NamedTuple):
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
class Series:
    values: NDArray[np.float64]  # (rows, columns), the target first; any separate test record at the end
    splits: Indices  # for each row, its place in SPLITS, or one more for a row after this fold's test
    stretches: Mapping[Split, Stretches]

    def rows_of(self, split: Split) -> NDArray[np.float64]:
        """Those that have all their values."""
        return self.values[(self.splits == SPLITS.index(split)) & ~np.isnan(self.values).any(axis=1)]


def split_in_time(record: Record, test: Record | None, cutting: Cutting) -> Series:
    """All groups are cut at the same moments, so that none trains on another's future."""
    times = record.timeline.times
    moments = np.append(np.sort(times), np.inf)[[round(end * len(times)) for end in cutting.ends]]
    values, continues, splits = record.values, record.continues, np.searchsorted(moments, times, side="right")
    if test is not None:
        values, continues = np.concatenate([values, test.values]), np.append(continues, test.continues)
        splits = np.append(splits, np.full(len(test.values), SPLITS.index("test")))
    complete = ~np.isnan(values).any(axis=1)
    joined = continues & complete & np.roll(complete, 1) & (splits == np.roll(splits, 1))
    starts = np.flatnonzero(complete & ~joined)
    lengths = np.flatnonzero(complete & ~np.append(joined[1:], False)) + 1 - starts
    stretches = {
        split: Stretches(starts[splits[starts] == at], lengths[splits[starts] == at])
        for at, split in enumerate(SPLITS)
    }
    return Series(values, splits, stretches)


def choose_window(series: Series, given: int | None, ahead: int) -> int:
    """Unless it is given, the longest usual window that keeps half the examples of every split."""

    def counts(window: int) -> Indices:
        return np.array([series.stretches[split].fitting(window + ahead).sum() for split in SPLITS])

    window = given or next(each for each in USUAL_WINDOWS if (2 * counts(each) >= counts(1)).all())
    if not counts(window).all():
        at = int(counts(window).argmin())
        longest = series.stretches[SPLITS[at]].lengths.max(initial=0)
        raise InputError(
            f"One example needs {window + ahead:,} consecutive rows, but the {SPLITS[at]} split has "
            f"{(series.splits == at).sum():,} rows, and at most {longest:,} "
            "in one group without a gap or a missing value. Lower track.window or track.horizon, raise "
            "track.holdout or track.max_step, or leave out an input that is often missing."
        )
    return window
