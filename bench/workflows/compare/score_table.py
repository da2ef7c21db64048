"""Takes two arms' scores out of a wide table (a column per arm) or a long one (a row per run)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.core.errors import InputError
from bench.core.text import plain
from bench.core.warning import ResultWarning
from bench.data.tables.assembly import note
from bench.data.tables.json_table import KEY_COLUMN
from bench.data.tables.numbers import is_missing
from bench.data.tables.table import DataTable, folded
from bench.workflows.compare.conditions import Condition, rows_where
from bench.workflows.compare.directions import directions_by_task
from bench.workflows.compare.placeholders import placeholder_warnings
from bench.workflows.compare.scores import MAX_RUNS, ArmScores, seed_label
from bench.workflows.compare.status import failure_cells, speaks_of, with_failures_as_nan
from bench.workflows.compare.summary_rows import Mask, labelled_summaries, without_summaries
from bench.workflows.compare.units import require_one_unit, scale_warnings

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

    def names(self) -> list[str]:
        scores = (self.baseline, self.idea) if self.arm is None else (self.arm, self.score)
        return [name for name in (*scores, self.seed, self.task) if name is not None]


def arms_by_task(
    table: DataTable,
    columns: ScoreColumns,
    paired: bool,
    higher_is_better: bool | None,
    conditions: Sequence[Condition] = (),
) -> tuple[dict[str, list[ArmScores]], dict[str, bool], list[ResultWarning]]:
    """Each task's baseline and idea, whether higher is better in it, and warnings of how they were read.

    A table without tasks has the one task "".
    """
    _check_columns(table, columns)
    if columns.seed is None:
        named = (name for name in _SEED_NAMES if table.has(name) and name not in map(folded, columns.names()))
        columns = replace(columns, seed=next(named, None))
    if paired and columns.arm is not None and columns.seed is None:
        raise InputError(
            f"{table.source} has no column `seed` to pair by. Give --seed COLUMN, or --unpaired."
        )
    accepted = {
        table.position(each.column): each.named_cells(table) for each in conditions if not each.negated
    }
    table = rows_where(table, conditions)
    table = _without(table, labelled_summaries(table, columns.seed, columns.arm), "a summary, not a run")
    names = (columns.baseline, columns.idea)
    scores = [columns.score or name for name in names]
    table, masks = (
        _rows_of_wide(table, names) if columns.arm is None else _rows_of_long(table, columns.arm, names)
    )
    _require_few_runs(table, masks, names, columns.task)

    roles = set(map(table.position, columns.names()))
    others = [at for at in range(len(table.names)) if at not in roles]
    failures = failure_cells(table.select(masks[0] | masks[1]), others, accepted)
    parts, unfinished = [], []
    for name, score, mask in zip(names, scores, masks, strict=True):
        own = {at: cells for at, cells in failures.items() if columns.arm or speaks_of(table, at, name)}
        part, found = with_failures_as_nan(table.select(mask), name, score, own)
        parts.append(part)
        unfinished += found
    require_one_unit(parts, scores, columns.task)
    parts, summaries = without_summaries(parts, scores, columns.seed, columns.task)
    unsettled = [at for at in others if at not in accepted]
    directions = directions_by_task(parts, columns.score, columns.task, others, higher_is_better)
    for name, score, part in zip(names, scores, parts, strict=True):
        unfinished += placeholder_warnings(part, name, score, columns.task, unsettled, directions)

    left_out = list(table.left_out)
    runs: list[dict[str, dict[str, float]]] = []
    tasks: dict[str, str] = {}
    for name, part in zip(names, parts, strict=True):
        by_task, gaps = _scores_by_task(part, name, columns, paired, tasks)
        runs.append(by_task)
        left_out += note(f"no score for {plain(name)}", gaps)

    def arm(name: str, scores: dict[str, float]) -> ArmScores:
        return ArmScores(name, tuple(scores), tuple(scores.values()))

    arms = {
        task: [arm(name, by_task.get(key, {})) for name, by_task in zip(names, runs, strict=True)]
        for key, task in (tasks or {"": ""}).items()
    }
    warnings = [
        *(ResultWarning("encoding_guessed", text) for text in table.encoding_note),
        *(ResultWarning("left_out", text) for text in left_out),
        *summaries,
        *unfinished,
        *(warning for task, pair in arms.items() for warning in scale_warnings(pair, task)),
    ]
    # A table with no runs left has no direction, and is refused for its want of scores.
    return arms, {task: directions.get(folded(task), False) for task in arms}, warnings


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


def _without(table: DataTable, rows: Mask, reason: str) -> DataTable:
    return replace(table.select(~rows), left_out=table.left_out + note(reason, table.rows[rows].tolist()))


def _rows_of_wide(table: DataTable, names: tuple[str, str]) -> tuple[DataTable, list[Mask]]:
    """Other arms of the table may have run more seeds."""
    blank = (table.texts(names[0]) == "") & (table.texts(names[1]) == "")
    table = _without(table, blank, "neither arm has a score")
    return table, [np.ones(len(table), dtype=bool)] * 2


def _rows_of_long(table: DataTable, column: str, names: tuple[str, str]) -> tuple[DataTable, list[Mask]]:
    blank = table.texts(column) == ""
    if (
        blank.any() and not blank[0] and np.append(blank[1:], False)[~blank].all()
    ):  # as merged cells are saved
        raise InputError(f"{table.place(int(blank.argmax()), column)} is empty. Name the arm in every row.")
    if names[0] == names[1]:
        raise InputError(f"--baseline and --idea are both {names[0]!r}. Give two arms.")
    table = _without(table, blank, f"no arm in column {column!r}")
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
    """Refuses early what is far past the limit. The scores are counted exactly once they are read."""
    tasks = 1 if task is None else len(set(table.texts(task).tolist()))
    for name, mask in zip(names, masks, strict=True):
        if mask.sum() > 10 * MAX_RUNS * tasks:
            raise InputError(f"{plain(name)} has {mask.sum():,} rows; the limit is {MAX_RUNS:,} scores.")


def _scores_by_task(
    table: DataTable, arm: str, columns: ScoreColumns, paired: bool, tasks: dict[str, str]
) -> tuple[dict[str, dict[str, float]], list[int]]:
    """One arm's scores by task and seed, and its rows without one. `tasks` gathers each first spelling."""
    column = columns.score or arm
    scores: dict[str, dict[str, float]] = {}
    first_rows: dict[tuple[str, str], int] = {}
    gaps = []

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
            gaps.append(row)
            continue
        for name, label in ((columns.seed, seed_text), (columns.task, task_text)):
            if name is not None and not label:
                raise InputError(f"{table.place(index, name)} is empty. Fill it in, or remove the row.")
        task = folded(task_text)
        tasks.setdefault(task, task_text)
        own = scores.setdefault(task, {})
        seed = seed_label(seed_text) if columns.seed is not None else str(len(own))
        if (first := first_rows.setdefault((task, seed), row)) != row:
            hint = "" if columns.task else " If the rows are different tasks, give --task COLUMN."
            raise InputError(
                f"{table.source}: seed {plain(seed)} of {plain(arm)} is present twice, in rows {first} and "
                f"{row}. Each seed is one run.{hint}"
            )
        own[seed] = values[index]
    return scores, gaps
