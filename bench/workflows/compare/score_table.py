"""Takes two arms' scores out of a wide table (a column per arm) or a long one (a row per run)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.core.errors import InputError
from bench.core.text import plain
from bench.core.warning import ResultWarning
from bench.data.tables.assembly import note
from bench.data.tables.json_table import KEY_COLUMN
from bench.data.tables.lower_header import without_repeated_header
from bench.data.tables.numbers import is_missing
from bench.data.tables.summaries import Mask, without_named_summaries, without_rows
from bench.data.tables.table import DataTable, folded
from bench.workflows.compare.conditions import Condition, rows_where
from bench.workflows.compare.directions import directions_by_task
from bench.workflows.compare.doubts import Doubt
from bench.workflows.compare.positions import require_runs
from bench.workflows.compare.scores import MAX_RUNS, ArmScores, seed_label
from bench.workflows.compare.status import (
    speaks_of,
    status_cells,
    status_doubt,
    with_failures_as_nan,
    zero_doubt,
)
from bench.workflows.compare.summary_rows import plain_summaries, summary_doubts
from bench.workflows.compare.units import require_one_unit, without_units

_SEED_NAMES = ("seed", "seeds", "random_seed", "random seed", "config.seed", KEY_COLUMN)


@dataclass(frozen=True)
class ScoreColumns:
    baseline: str  # a column of a wide table, or a value in a long table's `arm` column
    idea: str
    arm: str | None = None
    score: str | None = None
    seed: str | None = None
    task: str | None = None

    def __post_init__(self) -> None:
        if (self.arm is None) != (self.score is None):
            raise InputError("A long table needs both --arm and --score; a wide table needs neither.")

    @property
    def arms(self) -> tuple[str, str]:
        return self.baseline, self.idea

    @property
    def scores(self) -> list[str]:
        """The column of each arm's scores."""
        return [self.score or name for name in self.arms]

    def names(self) -> list[str]:
        scores = self.arms if self.arm is None else (self.arm, self.score)
        return [name for name in (*scores, self.seed, self.task) if name is not None]


@dataclass(frozen=True)
class RowChoices:
    """What the user said about the rows."""

    where: Sequence[Condition] = ()
    summary_rows: Sequence[int] = ()
    failed: Sequence[Condition] = ()
    no_more_summaries: bool = False  # beyond these and the plainly labelled ones
    no_more_failures: bool = False


@dataclass(frozen=True)
class Runs:
    """The rows of each arm as they stand, and the doubts about them."""

    table: DataTable  # for its account of what was read
    columns: ScoreColumns
    paired: bool
    parts: Sequence[DataTable]  # the baseline's rows, and the idea's
    directions: Mapping[str, bool]  # whether higher is better, by the task's folded name
    doubts: Sequence[Doubt]
    warnings: Sequence[ResultWarning]

    def higher_is_better(self, task: str) -> bool:
        """Whether a higher score is better on a task. Without runs it is False, and the table is refused."""
        return self.directions.get(folded(task), False)

    def arms_by_task(self, true: Sequence[Doubt]) -> dict[str, list[ArmScores]]:
        """Each task's baseline and idea, if these doubts are true. A table without tasks has the task ""."""
        runs, tasks = [], dict[str, str]()
        for arm, (name, part) in enumerate(zip(self.columns.arms, self.parts, strict=True)):
            dropped, failed = (
                [row for doubt in true if doubt.drops_rows == drops for own, row in doubt.runs if own == arm]
                for drops in (True, False)
            )
            part = part.select(~np.isin(part.rows, dropped))
            part.cells[np.isin(part.rows, failed), part.position(self.columns.scores[arm])] = "NaN"
            runs.append((name, _scores_by_task(part, name, self.columns, self.paired, tasks)))
        return {
            task: [ArmScores(name, tuple(own[key]), tuple(own[key].values())) for name, own in runs]
            for key, task in (tasks or {"": ""}).items()
        }


def read_runs(
    table: DataTable, columns: ScoreColumns, paired: bool, higher_is_better: bool | None, choices: RowChoices
) -> Runs:
    _check_columns(table, columns)
    if columns.seed is None:
        named = (name for name in _SEED_NAMES if table.has(name) and name not in map(folded, columns.names()))
        columns = replace(columns, seed=next(named, None))
    if paired and columns.arm is not None and columns.seed is None:
        raise InputError(
            f"{table.source} has no column `seed` to pair by. Give --seed COLUMN, or --unpaired."
        )
    whole, roles = table, set(map(table.position, columns.names()))
    others = [at for at in range(len(table.names)) if at not in roles]
    accepted = {
        table.position(each.column): each.named_cells(table) for each in choices.where if not each.negated
    }
    table = without_repeated_header(without_named_summaries(table, choices.summary_rows))
    table = rows_where(without_units(table, columns.scores, columns.seed), choices.where)
    table, masks = (
        _rows_of_wide(table, columns.arms)
        if columns.arm is None
        else _rows_of_long(table, columns.arm, columns.arms)
    )
    _require_few_runs(table, masks, columns.arms, columns.task)
    groups = (runs for mask in masks for runs in _by_task(table.select(mask), columns.task).values())
    summaries = [
        row for runs in groups for row in plain_summaries(runs, columns.seed, others, columns.arm is None)
    ]
    parts = [table.select(mask & ~np.isin(table.rows, summaries)) for mask in masks]
    left_out = without_rows(table, summaries, "a summary, not a run").left_out
    parts, warnings, failures = _with_statuses(parts, whole, columns, others, accepted, choices.failed)
    require_one_unit(parts, columns.scores, columns.task)

    by_task, odd_rows = [_by_task(part, columns.task) for part in parts], []
    for arms in ([own[task] for own in by_task] for task in by_task[0] if task in by_task[1]):
        odd_rows += (found := summary_doubts(arms, columns.scores, columns.seed, others))
        doubted = [row for doubt in found for _, row in doubt.runs]
        for arm, runs in enumerate(arms):
            failures += zero_doubt(runs, arm, columns.scores[arm], list(accepted))
            if columns.seed is None:
                require_runs(runs.select(~np.isin(runs.rows, doubted)), others, columns.arm is None)
    doubts = odd_rows * (not choices.no_more_summaries) + failures * (not choices.no_more_failures)
    for name, score, part in zip(columns.arms, columns.scores, parts, strict=True):
        gaps = [
            row for row, text in zip(part.rows.tolist(), part.texts(score), strict=True) if is_missing(text)
        ]
        left_out += note(f"no score for {plain(name)}", gaps)
    directions = directions_by_task(parts, columns.score, columns.task, others, higher_is_better)
    return Runs(replace(whole, left_out=left_out), columns, paired, parts, directions, doubts, warnings)


def _with_statuses(
    parts: Sequence[DataTable],
    whole: DataTable,
    columns: ScoreColumns,
    others: Sequence[int],
    accepted: Mapping[int, set[str]],
    failed: Sequence[Condition],
) -> tuple[list[DataTable], list[ResultWarning], list[Doubt]]:
    """Each arm's rows with NaN for a run that surely failed, the warnings of that, and the doubts."""
    both = whole.select(np.isin(whole.rows, np.concatenate([part.rows for part in parts])))
    found = {at: status_cells(both, at, accepted.get(at, ())) for at in others}
    believed = defaultdict(set, {at: cells for at, (cells, _) in found.items() if cells})
    for condition in failed:
        named, cells = condition.named_cells(whole), set(whole.texts(condition.column).tolist())
        believed[whole.position(condition.column)] |= cells - named if condition.negated else named

    def subjects(column: int) -> list[int]:
        own = [arm for arm, score in enumerate(columns.scores) if whole.position(score) == column]
        return own or [
            arm for arm, name in enumerate(columns.arms) if columns.arm or speaks_of(whole, column, name)
        ]

    marked, warnings = [], []
    for arm, part in enumerate(parts):
        own = {at: cells for at, cells in believed.items() if arm in subjects(at)}
        part, said = with_failures_as_nan(part, columns.arms[arm], columns.scores[arm], own)
        marked.append(part)
        warnings += said
    doubts = [
        doubt
        for at, (_, doubted) in found.items()
        for cells in filter(None, doubted)
        for doubt in status_doubt(
            {arm: (marked[arm], columns.scores[arm]) for arm in subjects(at)}, at, cells
        )
    ]
    return marked, warnings, doubts


def _by_task(runs: DataTable, task: str | None) -> dict[str, DataTable]:
    keys = np.array(list(map(folded, runs.texts(task).tolist())) if task else [""] * len(runs))
    return {key: runs.select(keys == key) for key in dict.fromkeys(keys.tolist())}


def _check_columns(table: DataTable, columns: ScoreColumns) -> None:
    if columns.arm is None and not table.has(columns.baseline):
        for name, cells in zip(table.names, table.cells[:1000].T.tolist(), strict=True):
            if folded(columns.baseline) in map(folded, cells):
                raise InputError(
                    f"{table.source} has {columns.baseline!r} as a value in column {name!r}, not a column. "
                    f"For a table with one row per run, add --arm {name!r} --score COLUMN."
                )
    positions = [table.position(name) for name in columns.names()]
    for position in positions:
        if positions.count(position) > 1:
            raise InputError(f"Column {table.names[position]!r} is given for two roles. Each needs its own.")


def _rows_of_wide(table: DataTable, names: tuple[str, str]) -> tuple[DataTable, list[Mask]]:
    """The rows in which either arm has a score, since other arms of the table may have run more seeds."""
    blank = (table.texts(names[0]) == "") & (table.texts(names[1]) == "")
    table = without_rows(table, table.rows[blank].tolist(), "neither arm has a score")
    return table, [np.ones(len(table), dtype=bool)] * 2


def _rows_of_long(table: DataTable, column: str, names: tuple[str, str]) -> tuple[DataTable, list[Mask]]:
    blank = table.texts(column) == ""
    if (
        blank.any() and not blank[0] and np.append(blank[1:], False)[~blank].all()
    ):  # as merged cells are saved
        raise InputError(f"{table.place(int(blank.argmax()), column)} is empty. Name the arm in every row.")
    if names[0] == names[1]:
        raise InputError(f"--baseline and --idea are both {names[0]!r}. Give two arms.")
    table = without_rows(table, table.rows[blank].tolist(), f"no arm in column {column!r}")
    cells: list[str] = table.texts(column).tolist()
    spelling = str if folded(names[0]) == folded(names[1]) else folded
    spellings = {cell: spelling(cell) for cell in set(cells)}
    masks = []
    for name in names:
        own = {cell for cell, spelled in spellings.items() if spelled == spelling(name)}
        if not own:
            raise table.unknown("arm", name, sorted(spellings)[:50])
        masks.append(np.array([cell in own for cell in cells]))
    return table, masks


def _require_few_runs(table: DataTable, masks: list[Mask], names: tuple[str, str], task: str | None) -> None:
    """Refuses a table with far too many rows, before it is parsed. Scores are counted exactly later."""
    tasks = 1 if task is None else len(set(table.texts(task).tolist()))
    for name, mask in zip(names, masks, strict=True):
        if mask.sum() > 10 * MAX_RUNS * tasks:
            raise InputError(f"{plain(name)} has {mask.sum():,} rows; the limit is {MAX_RUNS:,} scores.")


def _scores_by_task(
    table: DataTable, arm: str, columns: ScoreColumns, paired: bool, tasks: dict[str, str]
) -> dict[str, dict[str, float]]:
    """One arm's scores by task and seed. `tasks` collects the first spelling of each task's name."""
    column = columns.score or arm
    scores = defaultdict[str, dict[str, float]](dict)
    first_rows: dict[tuple[str, str], int] = {}

    def labels(name: str | None) -> list[str]:
        return [""] * len(table) if name is None else table.texts(name).tolist()

    values = table.numbers(column).tolist()
    cells = zip(table.rows.tolist(), labels(column), labels(columns.seed), labels(columns.task), strict=True)
    for index, (row, text, seed_text, task_text) in enumerate(cells):
        if is_missing(text):
            if paired:
                which = f"seed {plain(seed_text)} of" if seed_text else "a run of"
                raise InputError(
                    f"{table.place(index, column)}: {which} {plain(arm)} has no score. Fill it in (NaN for "
                    "a run that diverged), remove that seed from both arms, or use --unpaired."
                )
            continue
        for name, label in ((columns.seed, seed_text), (columns.task, task_text)):
            if name is not None and not label:
                raise InputError(
                    f"{table.place(index, name)} is empty. Fill it in, or if the row is no run, add "
                    f"--summary-rows {row}."
                )
        task = folded(task_text)
        tasks.setdefault(task, task_text)
        own = scores[task]
        seed = seed_label(seed_text) if columns.seed is not None else str(len(own))
        if (first := first_rows.setdefault((task, seed), row)) != row:
            hint = "" if columns.task else " If the rows are different tasks, give --task COLUMN."
            raise InputError(
                f"{table.source}: seed {plain(seed)} of {plain(arm)} is present twice, in rows {first} and "
                f"{row}. Each seed is one run.{hint}"
            )
        own[seed] = values[index]
    return scores
