"""The kit's statistics for scores from any framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from bench.core.errors import InputError
from bench.core.text import number, plain
from bench.core.verdict import judge
from bench.core.warning import ResultWarning
from bench.stats import holm, paired, unpaired
from bench.stats.contrast import ALPHA, check_settings
from bench.stats.paired import Comparison
from bench.stats.unpaired import UnpairedComparison
from bench.workflows.compare import wording
from bench.workflows.compare.scores import Arm, arm_of, has_seeds, paired_by_seed, with_diverged_imputed


@dataclass(frozen=True)
class Question:
    """What is asked of the scores; `compare` describes each field."""

    higher_is_better: bool = False
    paired: bool = True
    margin: float | None = None
    effect: float | None = None

    def __post_init__(self) -> None:
        check_settings(ALPHA, self.margin, self.effect)


@dataclass(frozen=True)
class Compared:
    baseline: Arm
    idea: Arm
    higher_is_better: bool
    comparison: Comparison | UnpairedComparison
    warnings: tuple[ResultWarning, ...]

    @property
    def metric_direction(self) -> str:
        return f"{'higher' if self.higher_is_better else 'lower'} is better"

    @property
    def practical_verdict(self) -> str:
        equivalent = bool(self.comparison.equivalent)
        return judge(
            self.comparison.verdict, mechanism_confirmed=False, doubted=False, equivalent=equivalent
        ).practical

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric_direction": self.metric_direction,
            "baseline": self.baseline.to_dict(),
            "idea": self.idea.to_dict(),
            "comparison": self.comparison.to_dict()
            | {"imputed": bool(self.baseline.diverged or self.idea.diverged)},
            "practical_verdict": self.practical_verdict,
            "warnings": [notice.to_dict() for notice in self.warnings],
        }

    def __str__(self) -> str:
        title = f"{plain(self.idea.name)} against {plain(self.baseline.name)}, {self.metric_direction}"
        means = [
            wording.labelled(role, f"mean {number(arm.mean, 4)}, n = {len(arm.seeds)}")
            for role, arm in (("baseline", self.baseline), ("idea", self.idea))
        ]
        verdict = f"{title}: {self.comparison.verdict}; {self.practical_verdict}"
        lines = [verdict, *means, *wording.statistics_lines(self.comparison)]
        return "\n".join([*lines, *wording.warning_lines(self.warnings)])


@dataclass(frozen=True)
class ComparedTasks:
    """One comparison per task. Each verdict and interval is at the threshold that Holm's rule gave it."""

    tasks: Mapping[str, Compared]
    p_holm: Mapping[str, float]
    warnings: tuple[ResultWarning, ...]

    def to_dict(self) -> dict[str, Any]:
        tasks = {task: compared.to_dict() for task, compared in self.tasks.items()}
        for task, result in tasks.items():
            result["comparison"]["p_holm"] = self.p_holm[task]
        return {
            "comparison": {task: result.pop("comparison") for task, result in tasks.items()},
            "tasks": tasks,
            "warnings": [notice.to_dict() for notice in self._all_warnings()],
        }

    def __str__(self) -> str:
        lines = [f"Verdicts and intervals are after Holm's correction for {len(self.tasks)} tasks."]
        for task, compared in self.tasks.items():
            lines += ["", f"{plain(task)}: {replace(compared, warnings=())}"]
            lines.append(wording.labelled("p after Holm", f"{self.p_holm[task]:.5g}"))
        return "\n".join([*lines, *wording.warning_lines(self._all_warnings())])

    def _all_warnings(self) -> list[ResultWarning]:
        return list(self.warnings) + [
            ResultWarning(notice.code, f"{plain(task)}: {notice.message}")
            for task, compared in self.tasks.items()
            for notice in compared.warnings
        ]


def compare(
    baseline: ArrayLike | Mapping[Any, float],
    idea: ArrayLike | Mapping[Any, float],
    *,
    higher_is_better: bool = False,
    paired: bool = True,
    margin: float | None = None,
    effect: float | None = None,
) -> Compared:
    """Tells whether the idea's scores beat the baseline's.

    Args:
        baseline, idea: lists of scores, paired by position, or mappings from seed to score. NaN or
            infinity is a run that diverged: it takes the worst finite score, with a warning.
        paired: False for runs that share no data, order or initialisation.
        margin: the arms are equivalent if they differ by less than this fraction of the baseline's mean.
        effect: the fraction of the baseline's mean that `seeds_needed` is for; 0.1 unless given.

    >>> compare([2.0, 2.1, 2.2, 2.3, 2.4, 2.5], [1.0, 1.2, 1.1, 1.4, 1.3, 1.2]).practical_verdict
    'helps'
    """
    if paired and has_seeds(baseline) != has_seeds(idea):
        raise InputError("One arm has seeds and the other only positions. Give two mappings, or two lists.")
    arms = [arm_of("baseline", baseline), arm_of("idea", idea)]
    return compare_arms(arms, Question(higher_is_better, paired, margin, effect))


def compare_arms(arms: Sequence[Arm], question: Question, alpha: float = ALPHA) -> Compared:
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
    warnings += (
        paired.notices(comparison) if isinstance(comparison, Comparison) else unpaired.notices(comparison)
    )
    return Compared(baseline, idea, question.higher_is_better, comparison, tuple(warnings))


def compare_tasks(arms_by_task: Mapping[str, Sequence[Arm]], question: Question) -> ComparedTasks:
    def compared(task: str, alpha: float) -> Compared:
        try:
            return compare_arms(arms_by_task[task], question, alpha)
        except InputError as error:
            raise InputError(f"Task {task!r}: {error}") from None

    p_values = [compared(task, ALPHA).comparison.p_value for task in arms_by_task]
    levels = holm.thresholds(p_values)
    tasks = {task: compared(task, alpha) for task, alpha in zip(arms_by_task, levels, strict=True)}
    most_seeds = max(len(each.baseline.seeds) for each in tasks.values())
    hopeless = holm.notices(len(tasks), most_seeds) if question.paired else []
    if hopeless:  # said once, not for every task
        for task, each in tasks.items():
            tasks[task] = replace(each, warnings=tuple(w for w in each.warnings if w.code != "underpowered"))
    return ComparedTasks(tasks, dict(zip(tasks, holm.holm(p_values), strict=True)), tuple(hopeless))
