"""The `table` track, from a file with one example in each row."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, get_args

import numpy as np

from bench.core.errors import InputError, require_choice
from bench.core.text import quoted
from bench.core.track import Metric, Task, Track
from bench.core.warning import ResultWarning
from bench.data.arrays.columns import Column, Kind, are_codes, table_inputs
from bench.data.arrays.examples import fixed_track
from bench.data.arrays.partition import Splitting
from bench.data.arrays.splits import Ids
from bench.data.arrays.suspects import without_suspects
from bench.data.arrays.targets import Targets
from bench.data.arrays.tasks import task_of
from bench.data.arrays.validation import MOST_GUESSED_CLASSES
from bench.data.markers import Marker, Markers, as_markers
from bench.data.series.channels import read_values, value_warnings, without_markers
from bench.data.series.dates import DAY, is_date, parse_dates
from bench.data.series.options import ReadOptions, as_name, as_names, as_rows
from bench.data.tables.assembly import listed
from bench.data.tables.numbers import UNCALCULATED, is_missing, is_number
from bench.data.tables.summaries import with_summary_noted
from bench.data.tables.table import DataTable, folded

_SAMPLE = 1000  # filled cells, from all over a column, that tell what it holds
_CATEGORIES_TOO = ("none", "-")  # a gap among numbers, but an answer among words


@dataclass(frozen=True)
class Roles:
    """The columns that the user named."""

    target: str
    inputs: tuple[str, ...]  # empty for all that have no other role
    ignore: tuple[str, ...]
    categories: tuple[str, ...]
    group: tuple[str, ...]

    def spelt_as_in(self, table: DataTable) -> "Roles":
        def spelt(*names: str) -> tuple[str, ...]:
            return tuple(dict.fromkeys(table.names[table.position(name)] for name in names))

        (target,), ignore, group = spelt(self.target), spelt(*self.ignore), spelt(*self.group)
        if target in (*spelt(*self.inputs), *group):
            raise InputError(f"{target!r} is the target, so it cannot be in track.inputs or track.group.")
        offered = spelt(*self.inputs) or [name for name in table.names if name not in (*group, *table.index)]
        if not (inputs := tuple(name for name in offered if name not in (target, *ignore))):
            raise InputError(f"{table.source} has no column left to predict {target!r} from.")
        return Roles(target, inputs, ignore, spelt(*self.categories), group)


def table_track(
    path: str | os.PathLike[str],
    target: str,
    inputs: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    categories: str | Sequence[str] = (),
    group: str | Sequence[str] = (),
    task: Task | None = None,
    metric: Metric | str | None = None,
    missing: Marker | Sequence[Marker] | Mapping[str, Marker | Sequence[Marker]] = (),
    holdout: float | None = None,
    shuffle: bool = True,
    test_path: str | os.PathLike[str] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    folds: int = 8,
    positive: object = None,
    keep: str | Sequence[str] = (),
    header: bool | int | None = None,
    separator: str | None = None,
    summary_rows: int | Sequence[int] | None = None,
) -> Track:
    """Builds a track that predicts one column of a table from the others.

    Args:
        path: The file, with one example in each row.
        target: The column to predict.
        inputs: The columns that the model sees. By default, all that have no other role.
        ignore: Columns that the model does not see.
        categories: Columns whose cells are labels exactly as written, such as postal codes.
        group: The column, or columns, whose equal rows stay in one split, such as a patient's id.
        task: "classification" or "regression". By default text, or up to 20 different whole numbers, mean
            classification.
        metric: A metric's name or a `Metric`, as in `Track.from_arrays`.
        missing: Numbers or words that mark a missing value. A list applies to all columns but a target of
            classes, and a mapping to the columns that it names.
        holdout: The fraction of the rows for validation, and as much again for the test.
        shuffle: False keeps the file's order: training first, then validation, then test.
        test_path: A separate test file, with the same columns.
        sheet: The sheet to read, in a workbook that has several tables.
        decimal: The decimal mark, "." or ",", where the file is ambiguous.
        date_order: "dmy", "mdy" or "ymd", where the dates are ambiguous.
        encoding: The encoding of a text file. By default it is detected.
        folds: The number of splits that the seeds take in turn, as in `Track.from_arrays`.
        positive: The class that F1 scores. By default the rarer of two.
        keep: Columns to use as they are, though they look like a leak or an id, or seem to hold a marker.
        header: The header's row, counted from 1, or whether there is a header. By default it is detected.
        separator: The character between fields, or its name, such as "tab". By default it is detected.
        summary_rows: The file's rows that summarise the others, to leave out. Empty if there are none.
    """
    roles = Roles(
        as_name("target", target),
        as_names("inputs", inputs),
        as_names("ignore", ignore),
        as_names("categories", categories),
        as_names("group", group),
    )
    reading = ReadOptions(
        as_markers(missing, as_names("keep", keep)),
        sheet=None if sheet is None else str(sheet),
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        header=header,
        separator=separator,
        summary_rows=as_rows(summary_rows),
    )
    paths = [path] if test_path is None else [path, test_path]
    return _from_files(paths, roles, reading, task, metric, positive, holdout, folds, shuffle)


def _from_files(
    paths: Sequence[str | os.PathLike[str]],
    named: Roles,
    reading: ReadOptions,
    task: Task | None,
    metric: Metric | str | None,
    positive: object,
    holdout: float | None,
    folds: int,
    shuffle: bool,
) -> Track:
    """Builds the track. `paths` holds the data file, and then a separate test file if there is one."""
    if task is not None:
        require_choice("track.task", task, get_args(Task))
    task = task or task_of(metric)
    tables = [_opened(path, named, reading, is_test=at > 0) for at, path in enumerate(paths)]
    roles = named.spelt_as_in(tables[0])
    if _holds_classes(tables[0], roles, task, reading.missing):
        reading = replace(reading, missing=replace(reading.missing, spared=roles.target))
    tables = [without_markers(table, table.names, reading.missing) for table in tables]
    kinds: dict[str, Kind] = {
        name: "categories" if name in roles.categories else _kind_of(tables[0], name)
        for name in (*roles.inputs, roles.target)
    }
    if task == "regression":
        kinds[roles.target] = "numbers"
    elif kinds[roles.target] == "dates":
        raise InputError(f"The target {roles.target!r} holds dates. It must hold numbers or classes.")
    read = [_read(table, kinds, roles, reading) for table in tables]
    tables, parts = [table for table, _ in read], [columns for _, columns in read]
    *columns, target = (reduce(Column.followed_by, pieces) for pieces in zip(*parts, strict=True))
    main = tables[0]

    def place(at: int) -> str:
        table, row = (main, at) if at < len(main) else (tables[-1], at - len(main))
        return table.place(row, roles.target)

    targets = _targets(target, task, main.source)
    markers = reading.missing
    if targets.classes:  # of which none is an odd value
        markers = replace(markers, kept=(*markers.kept, roles.target))
    warnings = [warning for table, own in read for warning in _warnings(table, own, markers)]
    groups = _groups(
        [each for each in tables if each is main or all(map(each.has, roles.group))], roles.group
    )
    splitting = Splitting(
        len(main), len(tables) > 1, holdout, folds, shuffle, groups, place, inputs_may_recur=True
    )
    inputs, left_out = without_suspects(
        table_inputs(columns, warnings),
        targets,
        splitting,
        columns,
        [column.name for column in columns if markers.keeps(column.name)],
        lambda name: f"To use it, set {quoted(f'track.keep=[{name}]')}.",
    )
    track = fixed_track("table", inputs, targets, splitting, metric, positive, left_out)
    data: Mapping[str, Any] = track.data or {}
    unused = [name for name in main.names if name not in (*kinds, *roles.group)]
    classes = f", with the classes {listed(targets.classes, 10)}" if targets.classes else ""
    summary = [
        *(table.account for table in tables),
        f"The target is {roles.target!r}{classes}.",
        *(
            f"The marker {label!r} is one of its classes, and was read as that. Name the column to erase it."
            for label in targets.classes or ()
            if label.lower() in map(str.lower, markers.everywhere)
        ),
        *([f"Columns left out: {listed(unused)}."] if unused else []),
        *data["summary"],
    ]
    return replace(track, data={**data, "summary": summary})


def _opened(path: object, named: Roles, reading: ReadOptions, is_test: bool) -> DataTable:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the path of a file, not a {type(path).__name__}. For a frame, use Track.from_arrays."
        )
    return reading.table(path, (named.target, *named.inputs), is_test)


def _holds_classes(table: DataTable, roles: Roles, task: Task | None, markers: Markers) -> bool:
    """Whether the target holds classes. This is decided before markers are erased from it."""
    if task or roles.target in roles.categories:
        return task != "regression"
    rest = without_markers(table, [roles.target], markers)
    if _kind_of(rest, roles.target) != "numbers":
        return True
    levels = np.unique(rest.numbers(roles.target, missing_option="track.missing"))
    known = levels[~np.isnan(levels)]
    return bool(len(known) <= MOST_GUESSED_CLASSES and (known == known.round()).all())


def _is_gap(text: str) -> bool:
    return is_missing(text) or text.lower() in ("nan", "nat")


def _kind_of(table: DataTable, name: str) -> Kind:
    """A column's kind, by most of its cells. A stray word among numbers is thus an error, not a category."""
    cells = table.texts(name)
    filled = cells[cells != ""]
    counts = Counter(text for text in filled[:: 1 + len(filled) // _SAMPLE].tolist() if not _is_gap(text))
    numbers = sum(count for text, count in counts.items() if is_number(text) or text == UNCALCULATED)
    if 2 * numbers > counts.total():  # digits that a file types as text are codes
        is_typed = name in table.typed_text and all(map(str.isalnum, counts))
        return "categories" if is_typed or are_codes(counts, is_number) else "numbers"
    dates = sum(count for text, count in counts.items() if not is_number(text) and is_date(text))
    return "dates" if 2 * dates > counts.total() else "categories"


def _read(
    table: DataTable, kinds: Mapping[str, Kind], roles: Roles, reading: ReadOptions
) -> tuple[DataTable, list[Column]]:
    """The table, with a note on any row that may be a summary, and its columns."""
    numbers = {name: _numbers(table, name, reading) for name in kinds if kinds[name] == "numbers"}
    if reading.summary_rows != () and table.texts(roles.target)[-1]:  # a row without a target is unused
        table = with_summary_noted(table, numbers)

    def column(name: str, kind: Kind) -> Column:
        if kind == "categories":
            texts = table.texts(name).tolist()
            words = set() if name in table.typed_text else set(texts)
            gaps = {text for text in words if _is_gap(text) and text.lower() not in _CATEGORIES_TOO}
            labels = np.array(
                ["" if text in gaps or text in reading.missing.of(name) else text for text in texts], object
            )
            return Column(
                name,
                kind,
                labels,
                ignores_case=name not in roles.categories,
                is_declared=name in roles.categories,
            )
        return Column(name, kind, numbers[name] if kind == "numbers" else _days(table, name, reading))

    return table, [column(*each) for each in kinds.items()]


def _numbers(table: DataTable, name: str, reading: ReadOptions) -> np.ndarray:
    if all(map(_is_gap, table.texts(name))):
        return np.full(len(table), np.nan)
    try:
        return read_values(table, [name], reading.missing)[:, 0]
    except InputError as error:
        advice = " If the column holds labels, add it to track.categories." * ("not a number" in str(error))
        raise InputError(f"{error}{advice}") from None


def _days(table: DataTable, name: str, reading: ReadOptions) -> np.ndarray:
    known = np.array([not _is_gap(text) for text in table.texts(name).tolist()])
    days, rows = np.full(len(table), np.nan), np.flatnonzero(known)
    if known.any():
        cells = table.texts(name)[known]
        days[known] = parse_dates(cells, lambda at: table.place(rows[at], name), reading.date_order)[0] / DAY
    return days


def _warnings(table: DataTable, columns: Sequence[Column], markers: Markers) -> list[ResultWarning]:
    numbers = [column for column in columns if column.kind == "numbers"]
    values = np.array([column.cells for column in numbers]).reshape(-1, len(table)).T
    warnings = value_warnings(table, [column.name for column in numbers], values, markers)
    for column in columns:
        spellings: dict[str, str] = {}
        for text in dict.fromkeys(column.cells.tolist()) if column.ignores_case else ():
            if (first := spellings.setdefault(folded(text), text)) != text:
                message = (
                    f"{table.place(column.cells.tolist().index(text), column.name)}: {text!r:.60} was read "
                    f"as {first!r:.60}. If letter case matters, add the column to track.categories."
                )
                warnings.append(ResultWarning("ambiguous_input", message))
                break
    return warnings


def _targets(column: Column, task: Task | None, source: str) -> Targets:
    values, subject = column.values, f"{source}: the column {column.name!r}"
    levels, first, codes = np.unique(values, return_index=True, return_inverse=True)
    known = levels[~np.isnan(levels)]
    missing, is_whole = int(np.isnan(values).sum()), (known == known.round()).all()
    if not len(known):
        raise InputError(f"{subject} has no values.")
    if column.kind == "numbers":
        if task == "regression" or not (task or (is_whole and len(known) <= MOST_GUESSED_CLASSES)):
            if len(known) == 1:
                raise InputError(f"{subject} is {known[0]:g} in every row, so there is nothing to learn.")
            return Targets(values.astype(np.float32)[:, None], missing, name=column.name)
        names = [f"{level:.15g}" for level in known]
        order = np.arange(len(known))
    else:
        names = column.cells[first[: len(known)]].tolist()
        order = np.argsort([*map(column.key, names)])
    if len(known) < 2:
        raise InputError(f"{subject} holds fewer than two classes: every label is {names[0]!r:.60}.")
    labels = np.append(np.argsort(order), np.nan)[codes].astype(np.float32)
    return Targets(labels, missing, [names[at] for at in order], name=column.name)


def _groups(tables: Sequence[DataTable], names: Sequence[str]) -> Ids | None:
    rows: list[tuple[str, ...]] = []
    for table in tables:
        labels = [list(map(folded, table.texts(name).tolist())) for name in names]
        for name, texts in zip(names, labels, strict=True):
            if "" in texts:
                raise InputError(f"{table.place(texts.index(''), name)} is empty. Give every row its group.")
        rows += zip(*labels, strict=True)
    numbers: dict[tuple[str, ...], int] = {}
    return np.array([numbers.setdefault(row, len(numbers)) for row in rows]) if names else None
