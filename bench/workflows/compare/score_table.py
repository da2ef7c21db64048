"""Takes two arms' scores out of a wide table (a column per arm) or a long one (a row per run)."""

import re
from dataclasses import dataclass, replace

import numpy as np

from bench.core.errors import InputError, unknown
from bench.core.text import plain
from bench.data.tables.assembly import note
from bench.data.tables.json_table import KEY_COLUMN
from bench.data.tables.numbers import is_missing
from bench.data.tables.table import DataTable, folded
from bench.workflows.compare.scores import ArmScores, seed_label

_SEED_NAMES = ("seed", "seeds", "random_seed", "random seed", "config.seed", KEY_COLUMN)
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|mean|average|avg|median|std|stdev|stddev|std\.? dev|sd|sem|min|max|overall)"
    r"( ?(±|\+/-) ?\w+)?[.:]?"
)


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
    table: DataTable, columns: ScoreColumns, paired: bool
) -> tuple[dict[str, list[ArmScores]], list[str]]:
    """The baseline and the idea of each task (of "" where there are no tasks), and what was left out."""
    _check_columns(table, columns)
    if columns.seed is None:
        named = (name for name in _SEED_NAMES if table.has(name) and name not in map(folded, columns.names()))
        columns = replace(columns, seed=next(named, None))
    if paired and columns.arm is not None and columns.seed is None:
        raise InputError(
            f"{table.source} has no column `seed` to pair by. Give --seed COLUMN, or --unpaired."
        )
    summaries = _summary_rows(table, columns)
    left_out = [*table.left_out, *note("a summary, not a run", table.rows[summaries].tolist())]
    table = table.select(~summaries)

    names = (columns.baseline, columns.idea)
    if columns.arm is None:  # other arms of the table may have run more seeds
        blank = (table.texts(columns.baseline) == "") & (table.texts(columns.idea) == "")
        left_out += note("neither arm has a score", table.rows[blank].tolist())
        table = table.select(~blank)
    parts = [table, table] if columns.arm is None else _rows_of_arms(table, columns.arm, names)
    runs: list[dict[str, dict[str, float]]] = []
    tasks: dict[str, str] = {}
    for name, part in zip(names, parts, strict=True):
        scores, gaps = _scores_by_task(part, name, columns, paired, tasks)
        runs.append(scores)
        left_out += note(f"no score for {plain(name)}", gaps)

    def arm(name: str, scores: dict[str, float]) -> ArmScores:
        return ArmScores(name, tuple(scores), tuple(scores.values()))

    return {
        task: [arm(name, scores.get(key, {})) for name, scores in zip(names, runs, strict=True)]
        for key, task in (tasks or {"": ""}).items()
    }, left_out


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


def _summary_rows(table: DataTable, columns: ScoreColumns) -> np.ndarray:
    """Rows such as "Mean" or "Total", which would pass for one more seed.

    Outside the seed column, the word must occur only once: "mean" may also be a way of pooling.
    """

    def is_summary(cells: list[str]) -> np.ndarray:
        return np.array([bool(_SUMMARY.fullmatch(cell.lower())) for cell in cells])

    found = np.zeros(len(table), dtype=bool)
    if columns.seed is not None:
        found = is_summary(table.texts(columns.seed).tolist())
    blanks = [table.texts(name) == "" for name in (columns.seed, columns.arm) if name is not None]
    unlabelled = np.logical_or.reduce(blanks) if blanks else np.ones(len(table), dtype=bool)
    if unlabelled.any():
        for cells in table.cells.T.tolist():
            words = is_summary(cells)
            if len({cells[index] for index in np.flatnonzero(words)}) == words.sum() < len(cells):
                found |= words & unlabelled
    return found


def _rows_of_arms(table: DataTable, column: str, names: tuple[str, str]) -> list[DataTable]:
    cells: list[str] = table.texts(column).tolist()
    if "" in cells:
        raise InputError(f"{table.place(cells.index(''), column)} is empty. Name the arm in every row.")
    if names[0] == names[1]:
        raise InputError(f"--baseline and --idea are both {names[0]!r}. Give two arms.")
    spelling = str if folded(names[0]) == folded(names[1]) else folded
    spellings = {cell: spelling(cell) for cell in set(cells)}
    parts = []
    for name in names:
        own = {cell for cell, spelled in spellings.items() if spelled == spelling(name)}
        if not own:
            raise InputError(f"{table.source}: {unknown('arm', name, map(plain, sorted(spellings)[:50]))}")
        parts.append(table.select(np.array([cell in own for cell in cells])))
    return parts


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
