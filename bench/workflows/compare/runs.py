"""Compares the ideas of two saved runs, without any training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from bench.core.errors import InputError
from bench.core.record import Json, canonical, json_safe
from bench.core.text import listed, plain
from bench.core.verdict import BETTER
from bench.core.warning import ResultWarning, codes_of
from bench.report import summary
from bench.report.document import terminal
from bench.report.document.blocks import Bullets, Document, Row
from bench.report.reading import read_report
from bench.report.record import Controls, MechanismRecord, RunRecord
from bench.report.terms import terms_of
from bench.report.warnings import doubts_among, warnings_of
from bench.stats.luck import Jackknives
from bench.stats.paired import compare_paired
from bench.workflows.compare.compare import Compared, Question, blocks_of, compare_arms
from bench.workflows.compare.scores import ArmScores
from bench.workflows.saved_runs import conditions_of


@dataclass(frozen=True)
class ComparedRuns:
    compared: Compared
    record: RunRecord  # the second run, with the first one's idea as its baseline

    def to_dict(self) -> dict[str, Any]:
        differences = {part: list(pair) for part, pair in _differences(self.record).items()}
        return self.compared.to_dict() | {"doubts": json_safe(self.record.doubts), "differences": differences}

    def __str__(self) -> str:
        rows = [
            Row(part, f"{ours} against {theirs}")
            for part, (theirs, ours) in _differences(self.record).items()
        ]
        rows += summary.warning_rows(self.compared.warnings, self.record.doubts)
        return terminal.write(Document("", [*blocks_of(replace(self.compared, warnings=())), Bullets(rows)]))


def compare_runs(first: str, second: str, margin: float | None, effect: float | None) -> ComparedRuns:
    """Compares two saved runs, with the first run's idea as the baseline."""
    theirs, ours = map(_comparable, (first, second))
    _require_same_conditions(theirs, ours)
    names = (first, second) if theirs.idea.name == ours.idea.name else (theirs.idea.name, ours.idea.name)
    return compare_records(names, theirs, ours, Question(ours.higher_is_better, True, margin, effect))


def compare_records(
    names: tuple[str, str], theirs: RunRecord, ours: RunRecord, question: Question
) -> ComparedRuns:
    compared = compare_arms(list(map(scores_of, names, (theirs, ours))), question)
    if all(jackknives := jackknives_of(theirs, ours)):
        compared = _over_examples(compared, jackknives, question)
    # Each run's controls and signatures were about its own baseline, and say nothing of this pair.
    record = ours.replace(
        baseline=theirs.idea.replace(name=names[0]),
        idea=ours.idea.replace(name=names[1]),
        comparison=compared.comparison,
        changes=None,
        matched={},
        ablation=None,
        components={},
        controls=Controls(),
        mechanism_signature=MechanismRecord(),
        math_check=None,
    )
    if record.repeats_one_pair:
        raise InputError("Both programs ignore the seed, so they give one pair of scores, which is no test.")
    found = [*warnings_of(record), *_about_recipes(record, theirs, ours)]
    warnings = (*found, *(each for each in compared.warnings if each.code not in codes_of(found)))
    return ComparedRuns(
        replace(compared, warnings=warnings), record.replace(doubts=doubts_among(warnings, record))
    )


def jackknives_of(theirs: RunRecord, ours: RunRecord) -> Jackknives:
    """The jackknife of each run's idea, in the first run's order of seeds."""
    if (own := ours.idea.jackknife) is None:
        return None, None
    rows = dict(zip(ours.seeds, own.without_block, strict=False))
    return theirs.idea.jackknife, own.replace(
        without_block=[rows[seed] for seed in theirs.seeds if seed in rows]
    )


def _over_examples(compared: Compared, jackknives: Jackknives, question: Question) -> Compared:
    comparison = compare_paired(
        compared.baseline.per_seed,
        compared.idea.per_seed,
        higher_is_better=question.higher_is_better,
        margin=question.margin,
        effect=question.effect,
        jackknives=jackknives,
    )
    warnings = tuple(each for each in compared.warnings if each.code != "underpowered")
    return replace(
        compared, comparison=comparison.replace(imputed=compared.comparison.imputed), warnings=warnings
    )


def _comparable(path: str) -> RunRecord:
    if obstacle := obstacle_of(record := read_report(path)):
        raise InputError(f"{plain(path)} {obstacle}. Run one idea with the other as its baseline.")
    return record


def obstacle_of(record: RunRecord) -> str | None:
    """Why a run's idea cannot be paired with any other, or None if it can."""
    obstacles = {
        "is invalid, so it has no scores": record.is_invalid,
        "is a version 1 report, which does not record its data": record.is_version_1,
        "was judged by a cost, which depends on its own baseline and target": record.judge is not None,
        "does not give one score for each seed": len(record.idea.per_seed) != len(record.seeds),
        "diverged on every seed": len(record.idea.diverged) >= len(record.seeds),
    }
    return next((obstacle for obstacle, holds in obstacles.items() if holds), None)


def pairing_conditions(record: RunRecord) -> Json:
    """The conditions that two runs must share to be paired.

    A program loads its own data, so only a common baseline suggests that two programs had the same data.
    """
    own = {"track": record.track, "seeds": sorted(record.seeds), **conditions_of(record)}
    if terms_of(record).track is None:
        return own | {"baseline's program": record.baseline.program_hash}
    return {key: value for key, value in own.items() if not key.startswith(("model", "sweep.model"))}


def _require_same_conditions(first: RunRecord, second: RunRecord) -> None:
    theirs, ours = pairing_conditions(first), pairing_conditions(second)
    differences = [
        f"{key} ({theirs.get(key)!s:.40} and {ours.get(key)!s:.40})"
        for key in theirs | ours
        if canonical(theirs.get(key)) != canonical(ours.get(key))
    ]
    if differences:
        # Another track or protocol brings many differences with it.
        raise InputError(f"The runs cannot be paired. They differ in {plain(listed(differences[:3]))}.")


def scores_of(name: str, record: RunRecord) -> ArmScores:
    """The idea's scores. A diverged seed keeps its stand-in, which is no better than the trivial score."""
    seeds, diverged = (tuple(map(str, each)) for each in (record.seeds, record.idea.diverged))
    return ArmScores(name, seeds, tuple(record.idea.per_seed), diverged)


def _recipes(record: RunRecord) -> dict[str, tuple[str, str]]:
    """The parts in which the training recipes differ, each with the baseline's value and the idea's."""
    if not (record.baseline.recipe and record.idea.recipe):
        return {}
    theirs, ours = map(summary.recipe_parts, (record.baseline.recipe, record.idea.recipe))
    return {part: (theirs[part], ours[part]) for part in theirs if theirs[part] != ours[part]}


def _differences(record: RunRecord) -> dict[str, tuple[str, str]]:
    costs = [("parameters", summary.parameters), summary.work(record)]
    return {name: (cell(record.baseline), cell(record.idea)) for name, cell in costs} | _recipes(record)


def _about_recipes(record: RunRecord, *runs: RunRecord) -> Iterator[ResultWarning]:
    if record.comparison.verdict != BETTER or terms_of(record).unchecked:
        return
    has_own_model = len({run.baseline.name for run in runs}) > 1 or any(
        "model" in (run.changes or ()) for run in runs
    )
    if not all(run.idea.recipe for run in runs):
        message = "A report does not record how its idea was trained, so the recipe may have earned the win."
    elif has_own_model and (parts := list(_recipes(record))):
        message = (
            f"The ideas differ in the {listed(parts)}. If their models differ too, either may have "
            "earned the win."
        )
    else:
        return
    yield ResultWarning("confounded", message, undermines_win=True)
