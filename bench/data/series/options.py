"""The options of the `series` track, checked before the file is opened."""

import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from bench.core.errors import InputError, require_choice, require_count, require_number, require_switch
from bench.core.files import user_path
from bench.data.arrays.splits import require_holdout
from bench.data.markers import Markers
from bench.data.series.dates import DATE_ORDERS
from bench.data.tables.lower_header import with_lower_names, without_lower_header, without_repeated_header
from bench.data.tables.reading import read_table
from bench.data.tables.summaries import without_footer, without_named_summaries
from bench.data.tables.table import DataTable

ALL = "all"  # as the target, every column of numbers
SCORES = ("rmse", "standardized_mse")
LONGEST = 8192  # rows of a window, and of a horizon


@dataclass(frozen=True)
class SeriesColumns:
    """The columns of the file that the track uses."""

    targets: tuple[str, ...]
    inputs: tuple[str, ...]
    time: tuple[str, ...] | None  # None: to be found
    group: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.targets:
            raise InputError("track.target must name a column, a list of columns, or be all.")

    @property
    def asks_for_all(self) -> bool:
        return tuple(map(str.lower, self.targets)) == (ALL,)

    @property
    def named(self) -> tuple[str, ...]:
        targets = () if self.asks_for_all else self.targets
        return (*targets, *self.inputs, *(self.time or ()), *self.group)

    def for_test(self, target: object, inputs: tuple[str, ...]) -> "SeriesColumns":
        if target is None and not inputs:
            return self
        if target is None or len(inputs) != len(self.inputs):
            raise InputError(
                "Test columns stand in for the training columns one by one: give track.test_target, and "
                f"as many track.test_inputs as track.inputs ({len(self.inputs)})."
            )
        return replace(self, targets=as_names("test_target", target), inputs=inputs)


@dataclass(frozen=True)
class ReadOptions:
    """How cells become values and times."""

    missing: Markers
    max_step: float = 1.5
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header: bool | int | None = None
    separator: str | None = None
    summary_rows: tuple[int, ...] | None = None  # empty where the user says that there are none

    def __post_init__(self) -> None:
        require_number("track.max_step", self.max_step)
        if self.max_step < 1:
            raise InputError(f"track.max_step counts usual steps, so it is at least 1, not {self.max_step}.")
        if self.date_order is not None:
            require_choice("track.date_order", self.date_order, DATE_ORDERS)

    def table(self, path: str | os.PathLike[str], expected: Sequence[str], is_test: bool) -> DataTable:
        """Reads the file's rows of data. `summary_rows` does not apply to a test file."""
        table = read_table(
            user_path(path),
            expected,
            sheet=self.sheet,
            decimal=self.decimal,
            encoding=self.encoding,
            header=self.header,
            separator=self.separator,
        )
        table = without_named_summaries(with_lower_names(table), () if is_test else self.summary_rows or ())
        return without_footer(without_lower_header(without_repeated_header(table)))


@dataclass(frozen=True)
class WindowOptions:
    """How the rows are divided into splits and windows."""

    window: int | None
    horizon: int | None
    free_run: bool
    difference: bool
    holdout: float | None
    folds: int
    fold: int | None
    separate_test: bool
    split: tuple[float, ...] = ()  # rows, or fractions of them, for training, validation and test
    score: str | None = None

    def __post_init__(self) -> None:
        if self.score is not None:
            require_choice("track.score", self.score, SCORES)
        if self.split and (self.holdout is not None or self.folds != 1 or self.separate_test):
            raise InputError(
                "track.split sets all three splits, so it cannot go with track.holdout, track.folds or a "
                "separate test record."
            )
        for name in ("window", "horizon"):
            if (rows := getattr(self, name)) is not None:
                require_count(f"track.{name}", rows)
                if rows > LONGEST:
                    raise InputError(f"track.{name}={rows} is above the limit of {LONGEST:,} rows.")
        require_switch("track.free_run", self.free_run)
        require_switch("track.difference", self.difference)
        if self.free_run and self.difference:
            raise InputError("track.difference needs the last measured value, which a free run lacks.")
        require_count("track.folds", self.folds)
        if self.fold is not None:
            require_count("track.fold", self.fold)
        if (self.fold is None and self.folds > 1) or (self.fold or 1) > self.folds:
            raise InputError(
                f"Each fold is one experiment: with track.folds={self.folds}, set track.fold "
                f"to a number from 1 to {self.folds}."
            )
        if self.folds > 1 and self.separate_test:
            raise InputError("track.folds moves the test block, so it cannot go with a separate test record.")
        if self.holdout is not None:
            require_holdout("track.holdout", self.holdout, blocks=1 if self.separate_test else self.folds + 1)

    def ends(self, rows: int) -> list[int]:
        """The row counts at which the training, validation and test splits end."""
        if not self.split:
            return [round(end * rows) for end in self._fractions]
        if self.split[0] < 1:  # rounded as the forecasting benchmarks do: validation takes what is left
            train, test, used = (int(rows * round(part, 9)) for part in (*self.split[::2], sum(self.split)))
            return [train, used - test, used]
        if sum(self.split) > rows:
            raise InputError(f"track.split adds up to {sum(self.split):,} rows, but there are only {rows:,}.")
        return list(itertools.accumulate(map(int, self.split)))

    @property
    def _fractions(self) -> tuple[float, float, float]:
        fraction = self.holdout or min(0.15, 0.6 / (self.folds + 1))
        if self.separate_test:
            return 1 - fraction, 1, 1
        end = 1 - (self.folds - (self.fold or 1)) * fraction
        return end - 2 * fraction, end - fraction, end


def as_name(option: str, given: object) -> str:
    """A column's name as text, since the command line turns a name such as 2024 into a number."""
    if not isinstance(given, str | Real) or given == "":
        raise InputError(f"track.{option} must name one column, not {given!r:.60}.")
    return str(given)


def as_names(option: str, given: object) -> tuple[str, ...]:
    return tuple(as_name(option, name) for name in _listed(given))


def as_rows(given: object) -> tuple[int, ...] | None:
    if not all(isinstance(row, Integral) and not isinstance(row, bool) for row in _listed(given)):
        raise InputError(
            f"track.summary_rows must be a list of rows, such as [81,82] or [], not {given!r:.60}."
        )
    return None if given is None else tuple(map(int, _listed(given)))


def as_split(given: object) -> tuple[float, ...]:
    parts = _listed(given)
    if len(parts) == 3 and all(isinstance(part, Real) and not isinstance(part, bool) for part in parts):
        in_rows = all(isinstance(part, Integral) and int(part) >= 1 for part in parts)
        if in_rows or (all(0 < part < 1 for part in parts) and round(sum(parts), 9) <= 1):
            return tuple(parts)
    if given is None:
        return ()
    raise InputError(
        "track.split must be the rows for training, validation and test, such as [8640,2880,2880], or "
        f"fractions that add up to at most 1, such as [0.7,0.1,0.2]. It is {given!r:.60}."
    )


def _listed(given: object) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
