"""Rows such as a mean or a total, which would pass for one more seed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.warning import ResultWarning
from bench.data.tables.assembly import listed, note
from bench.data.tables.numbers import has_digit, is_missing, is_number
from bench.data.tables.summaries import (
    COINCIDENCE,
    Cells,
    is_summary_word,
    odd_labels,
    statistic_of,
    summary_block,
)
from bench.data.tables.table import DataTable, folded
from bench.workflows.compare.scores import seed_label

Mask = NDArray[np.bool_]

_UNCLEAR = 0.1  # the chance of a coincidence up to which a row without a seed is refused
_MOST_ODD = 20  # labels of one task that are looked into


class _Runs(NamedTuple):
    """One arm's rows of one task."""

    rows: NDArray[np.int64]
    scores: Cells
    labels: list[str]  # the seeds, or else the first column that has no other role

    def select(self, keep: Mask) -> "_Runs":
        labels = [label for label, kept in zip(self.labels, keep, strict=True) if kept]
        return _Runs(self.rows[keep], self.scores[keep], labels)


class _Finding(NamedTuple):
    rows: list[int]
    is_sure: bool
    reason: str


def labelled_summaries(table: DataTable, seed: str | None, arm: str | None) -> Mask:
    """Rows that a word such as "Mean" or "Total" marks, whatever their cells hold.

    Outside the seed column, the word must occur only once: "mean" may also be a way of pooling.
    """

    def is_summary(cells: list[str]) -> Mask:
        words = set(filter(is_summary_word, set(cells)))
        return np.array([cell in words for cell in cells])

    found = np.zeros(len(table), dtype=bool) if seed is None else is_summary(table.texts(seed).tolist())
    blanks = [table.texts(name) == "" for name in (seed, arm) if name is not None]
    unlabelled = np.logical_or.reduce(blanks) if blanks else np.ones(len(table), dtype=bool)
    if unlabelled.any():
        for cells in table.cells.T.tolist():
            words = is_summary(cells)
            if len({cells[index] for index in np.flatnonzero(words)}) == words.sum() < len(cells):
                found |= words & unlabelled
    return found


def without_summaries(
    arms: Sequence[DataTable], scores: Sequence[str], seed: str | None, task: str | None
) -> tuple[list[DataTable], list[ResultWarning]]:
    """Each arm's rows, less those whose arithmetic shows them to be a summary. Any doubt is named."""
    by_task = [_by_task(runs, score, scores, seed, task) for runs, score in zip(arms, scores, strict=True)]
    findings = [
        finding
        for key in by_task[0]
        if key in by_task[1]
        for finding in _findings([each[key] for each in by_task], seed is not None, arms[0].source)
    ]
    warnings = [
        ResultWarning("left_out", note(f"a summary, with {reason}", rows)[0])
        if is_sure
        else ResultWarning(
            "possible_summary",
            f"{_named(rows)} {reason}, and was read as a run. If it is a summary, remove it.",
        )
        for rows, is_sure, reason in findings
    ]
    summaries = [row for finding in findings if finding.is_sure for row in finding.rows]
    return [runs.select(~np.isin(runs.rows, summaries)) for runs in arms], warnings


def _by_task(
    runs: DataTable, score: str, scores: Sequence[str], seed: str | None, task: str | None
) -> dict[str, _Runs]:
    taken = {runs.position(name) for name in (*scores, task) if name is not None}
    label = runs.position(seed) if seed else None if 0 in taken else 0
    labels = np.full(len(runs), "") if label is None else runs.cells[:, label]
    cells, members = Cells(runs.texts(score), runs.numbers(score)), defaultdict(list)
    for at, (text, name) in enumerate(zip(cells.texts, runs.texts(task or score).tolist(), strict=True)):
        if text:
            members[folded(name) if task else ""].append(at)
    return {
        key: _Runs(runs.rows[at], cells[np.array(at)], labels[at].tolist()) for key, at in members.items()
    }


def _findings(arms: list[_Runs], has_seeds: bool, source: str) -> Iterator[_Finding]:
    odd = [odd_labels(runs.labels) for runs in arms]
    if not has_seeds:  # the first column may hold anything, so only a word sets a row apart
        words = [[not (is_number(text) or is_missing(text)) for text in runs.labels] for runs in arms]
        odd = [mask & is_word for mask, is_word in zip(odd, words, strict=True)]
    usual = [runs.select(~mask) for runs, mask in zip(arms, odd, strict=True)]
    by_label = defaultdict(list)
    for runs, mask, others in zip(arms, odd, usual, strict=True):
        for at in np.flatnonzero(mask)[:_MOST_ODD]:
            # Several rows may have no label, so those are told apart by their turn.
            turn = runs.labels[:at].count(runs.labels[at])
            by_label[runs.labels[at], turn].append((runs.rows[at], runs.scores[at : at + 1], others.scores))
    for (label, _), cells in by_label.items():
        numbers, own, rest = zip(*cells, strict=True)
        rows = sorted(set(map(int, numbers)))
        if (match := statistic_of(own, rest)) and match[1] < 1:
            yield _Finding(rows, True, f"the {match[0]} of the runs")
        elif has_seeds and label and (" " in label or not has_digit(label)):
            raise InputError(
                f"{source}: {_named(rows).lower()} has {label!r:.60} where the others have a numbered seed, "
                "so it may be a summary. If it is, remove it or use --where. If it is a run, number it."
            )
        elif has_seeds and label:
            yield _Finding(rows, False, f"has the seed {label!r:.60}, which is unlike the others")
    yield from _by_arithmetic(usual, has_seeds, source)


def _by_arithmetic(arms: list[_Runs], has_seeds: bool, source: str) -> Iterator[_Finding]:
    """Without a label that sets it apart, a summary must show in both arms."""
    if (match := summary_block([runs.scores for runs in arms])) is None or match.chance >= 1:
        return
    rows = sorted({row for runs in arms for row in runs.rows[match.rows].tolist()})
    reason = f"the {match.statistic} of the runs"
    if has_seeds and all(_is_own_seed(runs.labels, match.rows) for runs in arms):
        if match.chance <= COINCIDENCE:
            yield _Finding(rows, False, f"holds {reason}")
    elif match.chance <= COINCIDENCE:
        yield _Finding(rows, True, reason)
    elif match.chance <= _UNCLEAR and match.rows.stop is None:  # few summaries stand above their runs
        raise InputError(
            f"{source}: {_named(rows).lower()} holds {reason} in both arms, so it may be a summary. If it "
            "is, remove it. If it is a run, number the runs in a column named seed."
        )
    else:
        yield _Finding(rows, False, f"holds {reason}")


def _is_own_seed(labels: list[str], rows: slice) -> bool:
    """Whether these rows are numbered as the others are. A mean or sum of whole rows takes in the seeds."""
    seeds = list(map(seed_label, labels))
    own = set(seeds[rows])
    del seeds[rows]
    if not (others := [int(seed) for seed in seeds if re.fullmatch(r"[0-9]{1,40}", seed)]):
        return all(map(has_digit, own))
    return not own & {str(sum(others)), *map(str, others)} or own == {str(max(others) + 1)}


def _named(rows: Sequence[int]) -> str:
    return f"Row {rows[0]}" if len(rows) == 1 else f"Each of rows {listed(rows, 8)}"
