"""The kit's statistics for scores from any framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from bench.core import direction as metric_direction
from bench.core.errors import InputError
from bench.core.record import json_safe
from bench.core.text import number, plain
from bench.core.verdict import direction, judge
from bench.core.warning import ResultWarning
from bench.report.document import terminal
from bench.report.document.blocks import Block, Bullets, Document, Header, Row, note
from bench.report.summary import warning_rows
from bench.stats import family, paired, unpaired
from bench.stats.comparison import ALPHA, Comparison, check_settings
from bench.workflows.compare.description import statistics_rows
from bench.workflows.compare.scores import ArmScores, arm_of, has_seeds, paired_by_seed, with_diverged_imputed


@dataclass(frozen=True)
class Question:
    """The options of a comparison. `compare` describes each field."""

    higher_is_better: bool
    paired: bool = True
    margin: float | None = None
    effect: float | None = None

    def __post_init__(self) -> None:
        check_settings(ALPHA, self.margin, self.effect)


@dataclass(frozen=True)
class Compared:
    """The result of `bench.compare`. Printing it gives the summary."""

    baseline: ArmScores
    idea: ArmScores
    higher_is_better: bool
    comparison: Comparison
    warnings: tuple[ResultWarning, ...]
    read: str | None = None  # what was read, where the scores come from a file

    @property
    def metric_direction(self) -> str:
        return direction(self.higher_is_better)

    @property
    def practical_verdict(self) -> str:
        equivalent = bool(self.comparison.equivalent)
        return judge(
            self.comparison.verdict, mechanism_confirmed=False, doubted=False, equivalent=equivalent
        ).practical

    @property
    def doubts(self) -> list[ResultWarning]:
        return [each for each in self.warnings if each.undermines_win and self.practical_verdict == "helps"]

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric_direction": self.metric_direction,
            "baseline": self.baseline.to_dict(),
            "idea": self.idea.to_dict(),
            "comparison": self.comparison.to_dict(),
            "practical_verdict": self.practical_verdict,
            "warnings": json_safe(self.warnings),
            "doubts": json_safe(self.doubts),
            **({"read": self.read} if self.read else {}),
        }

    def __str__(self) -> str:
        return terminal.write(Document("", [*blocks_of(self), note(self.read) if self.read else None]))


@dataclass(frozen=True)
class ComparedTasks:
    """One comparison per task. Each verdict and interval is at the threshold that Holm's rule gave it."""

    tasks: Mapping[str, Compared]
    warnings: tuple[ResultWarning, ...]
    read: str = ""  # what was read from the file

    def to_dict(self) -> dict[str, Any]:
        tasks = {task: compared.to_dict() for task, compared in self.tasks.items()}
        return {
            "comparison": {task: result.pop("comparison") for task, result in tasks.items()},
            "tasks": tasks,
            "warnings": json_safe(self._all_warnings()),
            "read": self.read,
        }

    def __str__(self) -> str:
        blocks: list[Block] = [
            note(f"Verdicts and intervals are after Holm's correction for {len(self.tasks)} tasks.")
        ]
        for task, compared in self.tasks.items():
            blocks += blocks_of(replace(compared, warnings=()), f"{task}: ")
        return terminal.write(
            Document("", [*blocks, Bullets(warning_rows(self._all_warnings())), note(self.read)])
        )

    def _all_warnings(self) -> list[ResultWarning]:
        return list(self.warnings) + [
            ResultWarning(warning.code, f"{plain(task)}: {warning.message}")
            for task, compared in self.tasks.items()
            for warning in compared.warnings
        ]


def compare(
    baseline: ArrayLike | Mapping[Any, float],
    idea: ArrayLike | Mapping[Any, float],
    *,
    higher_is_better: bool | None = None,
    paired: bool = True,
    margin: float | None = None,
    effect: float | None = None,
) -> Compared:
    """Tells whether the idea's scores beat the baseline's.

    Args:
        baseline: The baseline's scores: a list, paired by position, or a mapping from seed to score. NaN or
            infinity is a run that diverged. It takes the worst finite score, with a warning.
        idea: The idea's scores, in the same form.
        higher_is_better: Whether a higher score is better. It is needed unless both arms are pandas Series
            with the same name, and that name shows the direction, as `val_loss` does.
        paired: Whether the arms' runs are paired. Give False if they share no data, order or initialisation.
        margin: The arms are equivalent if they differ by less than this fraction of the baseline's mean.
        effect: The change that `seeds_needed` aims to detect, as a fraction of the baseline's mean. It is
            0.1 by default.

    Returns:
        The comparison, verdict and warnings. Printing it gives a summary, and `to_dict` the data.

    Examples:
        >>> losses = [2.0, 2.1, 2.2, 2.3, 2.4, 2.5], [1.0, 1.2, 1.1, 1.4, 1.3, 1.2]
        >>> compare(*losses, higher_is_better=False).practical_verdict
        'helps'
    """
    if paired and has_seeds(baseline) != has_seeds(idea):
        raise InputError("One arm has seeds and the other only positions. Give two mappings, or two lists.")
    arms = [arm_of("baseline", baseline), arm_of("idea", idea)]
    is_higher = metric_direction.higher_is_better(_metric_of(baseline, idea), higher_is_better)
    return compare_arms(arms, Question(is_higher, paired, margin, effect))


def _metric_of(baseline: object, idea: object) -> str | None:
    """The name that two Series share. Different names are those of the arms, such as `mse` and `mae`."""
    ours, theirs = (getattr(scores, "name", None) for scores in (idea, baseline))
    return ours if isinstance(ours, str) and ours == theirs else None


def compare_arms(arms: Sequence[ArmScores], question: Question, alpha: float = ALPHA) -> Compared:
    baseline, idea = arms
    if question.paired:
        idea = paired_by_seed(baseline, idea)
    (baseline, idea), warnings = with_diverged_imputed([baseline, idea], question.higher_is_better)
    test = paired.compare_paired if question.paired else unpaired.compare_unpaired
    comparison = test(
        baseline.per_seed,
        idea.per_seed,
        higher_is_better=question.higher_is_better,
        margin=question.margin,
        effect=question.effect,
        alpha=alpha,
    )
    warnings += (paired if question.paired else unpaired).warnings(comparison)
    comparison = comparison.replace(imputed=bool(baseline.diverged or idea.diverged))
    return Compared(baseline, idea, question.higher_is_better, comparison, tuple(warnings))


def compare_tasks(
    arms_by_task: Mapping[str, Sequence[ArmScores]], questions: Mapping[str, Question]
) -> ComparedTasks:
    def compared(task: str, alpha: float) -> Compared:
        try:
            return compare_arms(arms_by_task[task], questions[task], alpha)
        except InputError as error:
            raise InputError(f"Task {task!r}: {error}") from None

    p_values = [compared(task, ALPHA).comparison.levelled_p for task in arms_by_task]
    most_seeds = max(len(baseline.seeds) for baseline, _ in arms_by_task.values())
    is_paired = all(question.paired for question in questions.values())
    hopeless = family.warnings(len(p_values), most_seeds) if is_paired else []  # said once, for all
    tasks = {}
    for task, adjusted in zip(arms_by_task, family.holm(p_values), strict=True):
        result = compared(task, adjusted.threshold)
        own = tuple(each for each in result.warnings if not (hopeless and each.code == "underpowered"))
        tasks[task] = replace(
            result, comparison=result.comparison.replace(p_holm=adjusted.p_holm), warnings=own
        )
    return ComparedTasks(tasks, tuple(hopeless))


def blocks_of(compared: Compared, prefix: str = "") -> list[Block]:
    arms, comparison = {"baseline": compared.baseline, "idea": compared.idea}, compared.comparison
    title = f"{prefix}{compared.idea.name} against {compared.baseline.name}, {compared.metric_direction}"
    means = [Row(role, f"mean {number(arm.mean, 4)}, n = {len(arm.seeds)}") for role, arm in arms.items()]
    doubted = ", in doubt" * bool(compared.doubts)
    return [
        Header(f"{title}: {comparison.verdict}; {compared.practical_verdict}{doubted}"),
        Bullets([*means, *statistics_rows(comparison), *warning_rows(compared.warnings, compared.doubts)]),
    ]
