"""The verdict on a table of scores."""

from collections.abc import Sequence
from dataclasses import replace

from bench.core.text import plain
from bench.core.warning import ResultWarning
from bench.workflows.compare.compare import Compared, ComparedTasks, Question, compare_arms, compare_tasks
from bench.workflows.compare.doubts import Doubt, assumptions
from bench.workflows.compare.score_table import Runs
from bench.workflows.compare.units import scale_warnings


def compare_table(runs: Runs, margin: float | None, effect: float | None) -> Compared | ComparedTasks:
    """Compares the runs as they stand, unless another reading of the table gives another verdict."""

    def compared(true: Sequence[Doubt]) -> Compared | ComparedTasks:
        arms = runs.arms_by_task(true)
        asked = {task: Question(runs.higher_is_better(task), runs.paired, margin, effect) for task in arms}
        return compare_arms(arms[""], asked[""]) if runs.columns.task is None else compare_tasks(arms, asked)

    result, table = compared(()), runs.table
    assumed = assumptions(
        runs.doubts, lambda true: _verdict(compared(true) if true else result), table.source
    )
    warnings = (
        *(ResultWarning("encoding_guessed", text) for text in table.encoding_note),
        *(ResultWarning("left_out", text) for text in table.left_out),
        *runs.warnings,
        *assumed,
        *(warning for task, arms in runs.arms_by_task(()).items() for warning in scale_warnings(arms, task)),
        *result.warnings,
    )
    return replace(result, warnings=warnings, read=table.account)


def _verdict(result: Compared | ComparedTasks) -> str:
    if isinstance(result, ComparedTasks):
        return ", ".join(f"{_verdict(own)} on {plain(task)}" for task, own in result.tasks.items())
    return f"'{result.practical_verdict}{', in doubt' * bool(result.doubts)}'"
