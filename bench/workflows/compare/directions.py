"""The direction of each task's scores in a table, whose tasks may have different metrics."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bench.core.direction import direction_of, directions_mentioned, higher_is_better
from bench.core.errors import InputError
from bench.core.text import plain, quoted
from bench.core.verdict import direction
from bench.data.tables.table import DataTable, folded

_METRIC_COLUMNS = ("metric", "metrics", "metric_name", "metric name", "measure")


def directions_by_task(
    arms: Sequence[DataTable], score: str | None, task: str | None, others: Sequence[int], given: bool | None
) -> dict[str, bool]:
    """Whether higher is better, by the task's folded name.

    A metric is named by the `score` column, or by the cells of a column such as `metric`. A wide table has no
    `score`: its headers name arms, which may well be called after their training losses.
    """
    table = arms[0]
    columns = [*others, *([table.position(task)] if task else [])]
    cells = {table.names[at]: _cells_by_task(arms, task, at) for at in columns}
    tasks = list(_cells_by_task(arms, task, 0))
    column = next((name for name in cells if folded(name) in _METRIC_COLUMNS), None)
    metrics = _metrics(table, column, cells[column]) if column else {}
    if score is not None and direction_of(score) is not None:
        found = dict.fromkeys(tasks, higher_is_better(score, given))
        cells = {column: cells[column]} if column else {}
    else:
        names = sorted(set(metrics.values()))
        if column and len(names) > 1 and (unclear := [name for name in names if direction_of(name) is None]):
            raise InputError(
                f"{table.source} has several metrics in column {column!r}, and the name {unclear[0]!r:.60} "
                f"does not tell whether higher or lower is better. {_one_at_a_time(column, unclear[0])}"
            )
        found = {each: higher_is_better(metrics.get(each, score), given) for each in tasks}
    for name, by_task in cells.items():
        if name == column or len(set(map(frozenset, by_task.values()))) > 1:
            _require_no_contrary(table, name, by_task, found, is_metric=name == column)
    return found


def _cells_by_task(arms: Sequence[DataTable], task: str | None, column: int) -> dict[str, set[str]]:
    cells = defaultdict[str, set[str]](set)
    for runs in arms:
        tasks = runs.texts(task).tolist() if task else [""] * len(runs)
        for own, cell in dict.fromkeys(zip(tasks, runs.cells[:, column].tolist(), strict=True)):
            cells[folded(own)].add(cell)
    return cells


def _metrics(table: DataTable, column: str, cells: Mapping[str, set[str]]) -> dict[str, str]:
    """Each task's metric. It is empty if the column holds something else, such as each arm's distance."""
    named = {task: {folded(cell): cell for cell in sorted(own) if cell} for task, own in cells.items()}
    for own in named.values():
        if len(own) > 1 and any(map(directions_mentioned, own.values())):
            first, second, *_ = own.values()
            raise InputError(
                f"{table.source} mixes {first!r:.60} and {second!r:.60} in column {column!r}. Give "
                f"--task {quoted(plain(column))}, or --where {quoted(plain(f'{column}={first}'))}."
            )
    if any(len(own) > 1 for own in named.values()):
        return {}
    return {task: next(iter(own.values()), "") for task, own in named.items() if any(named.values())}


def _require_no_contrary(
    table: DataTable, column: str, cells: Mapping[str, set[str]], found: Mapping[str, bool], is_metric: bool
) -> None:
    """Refuses a task that a column describes by a metric of the other direction, as in `ptb_perplexity`."""
    for task, own in cells.items():
        cell, is_higher = min(own), found[task]
        said = {direction_of(cell)} if is_metric else directions_mentioned(cell)
        if len(own) == 1 and said == {not is_higher}:
            raise InputError(
                f"{table.source} has {cell!r:.60} in column {column!r}, which suggests that "
                f"{direction(not is_higher)} in those rows, and they would be read the other way. "
                + ("Correct the misleading name." if is_metric else _one_at_a_time(column, cell))
            )


def _one_at_a_time(column: str, cell: str) -> str:
    return (
        f"Compare those rows on their own, with --where {quoted(plain(f'{column}={cell}'))} and "
        "--higher-is-better or --lower-is-better."
    )
