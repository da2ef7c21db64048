"""Rows such as a mean or a total, which would pass for one more seed."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bench.data.tables.numbers import any_reading, has_digit, is_number
from bench.data.tables.summaries import Mask, labelled_summaries, possible_summary
from bench.data.tables.table import DataTable
from bench.workflows.compare.doubts import Doubt


def plain_summaries(runs: DataTable, seed: str | None, others: Sequence[int], is_wide: bool) -> list[int]:
    """The rows of one arm and task whose seed, or else whose first word, is a label such as Mean."""
    words = [
        next(
            (
                cell
                for at, cell in zip(others, cells, strict=True)
                if cell and (at == 0 or not is_number(cell))
            ),
            "",
        )
        for cells in runs.cells[:, list(others)].tolist()
    ]
    seeds = runs.texts(seed).tolist() if seed else [""] * len(runs)
    labels = [own or word for own, word in zip(seeds, words, strict=True)]
    return runs.rows[labelled_summaries(labels, ends_table=is_wide)].tolist()


def summary_doubts(
    arms: Sequence[DataTable], scores: Sequence[str], seed: str | None, others: Sequence[int]
) -> list[Doubt]:
    """The rows of one task with a label unlike the others, or that sum up the others in both arms."""
    found, rest = defaultdict[str, set[tuple[int, int]]](set), []
    label = arms[0].position(seed) if seed else 0 if 0 in others else None
    for arm, (runs, score) in enumerate(zip(arms, scores, strict=True)):
        marked = np.array([cell.startswith(("#", "//")) for cell in runs.cells[:, 0].tolist()])
        odd = marked & (2 * marked.sum() <= len(runs))  # perhaps commented out
        if label is not None:
            odd |= _odd_labels(runs.cells[:, label].tolist(), seed is not None)
        for at in np.flatnonzero(odd):
            cell = runs.cells[at, 0 if marked[at] else label]
            found[f"has the label {cell!r:.60}, unlike the others"].add((arm, int(runs.rows[at])))
        rest.append(runs.select(~odd & (runs.texts(score) != "")))
    columns = [(runs.texts(score), runs.numbers(score)) for runs, score in zip(rest, scores, strict=True)]
    if seed is not None:  # a numbered row is a run, unless the seeds were summed up too
        seeds = [runs.texts(seed) for runs in rest]
        columns += [(texts, np.array(list(map(any_reading, texts.tolist())), float)) for texts in seeds]
    if summary := possible_summary(columns):
        block, statistic = summary
        statistic = f"the {statistic}" if len(rest[0].rows[block]) == 1 else "a statistic"
        rows = {(arm, row) for arm, runs in enumerate(rest) for row in runs.rows[block].tolist()}
        found[f"holds {statistic} of the other runs"] = rows
    doubts = []
    for reason, own in found.items():
        numbers = ",".join(map(str, sorted({row for _, row in own})))
        remedy = f"To leave it out, add --summary-rows {numbers}. To keep it, add --summary-rows none."
        doubts.append(Doubt("possible_summary", frozenset(own), f"{reason}, so it may not be a run", remedy))
    return doubts


def _odd_labels(labels: Sequence[str], are_seeds: bool) -> Mask:
    """Which labels are unlike the rest, where most are numbered. Any name with a digit may be a run's."""
    shapes = [re.sub(r"-?\d+(?:[.,]0*$)?", "0", label.lower()) for label in labels]
    numbered = Counter(filter(has_digit, shapes))
    usual, count = numbered.most_common(1)[0] if numbered else ("", 0)
    if 2 * numbered.total() < len(labels) or (usual != "0" and is_number(usual)):  # another arm's scores
        return np.zeros(len(labels), dtype=bool)
    is_strict = are_seeds and usual == "0" and 2 * count >= len(labels)
    return np.array([shape != usual if is_strict else not has_digit(shape) for shape in shapes], dtype=bool)
