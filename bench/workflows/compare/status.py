"""Runs that did not finish. A plain status is believed; a name or a score of 0 only raises a doubt."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bench.core.text import plain, quoted
from bench.core.warning import ResultWarning
from bench.data.tables.assembly import listed
from bench.data.tables.numbers import is_missing, is_number
from bench.data.tables.table import DataTable, folded
from bench.workflows.compare.doubts import Doubt

_FAILED = re.compile(
    r"(?<!no )(?<!never )(?<!without )(?<!not )\b(crash\w*|fail(ed|ure)?|diverge[ds]?|oom|killed|"
    r"out of memory|time[d ]*out|abort\w*|cancel+ed|preempted|interrupted|incomplete|unfinished|dnf|"
    r"(did )?not (finish|complete)\w*)\b"
)
_UNFINISHED = re.compile(r"\b(\w*error\w*|exception|running|pending|waiting|queued|pruned)\b")
_FINISHED = re.compile(
    r"ok|done|complete|completed|finished|success|successful|succeeded|passed|converged|terminated|"
    r"early stop\w*|keep|discard"  # the last two judge a run that did finish
)
_STATUS_NAME = re.compile(r"\b(status|state)\b")
# Not `success`, which is as often a task's metric as a word on the run.
_DONE_NAME = re.compile(r"\b(ok|done|completed?|finished)\b")
_ERROR_NAME = re.compile(r"\b(error|exception)\b")
_CODE_NAME = re.compile(r"\b(exit ?(code|status)?|return ?code)$")
_NAMES = (_CODE_NAME, _STATUS_NAME, _DONE_NAME, _ERROR_NAME, _FAILED)
_NO, _YES = {"0", "0 0", "false", "no", "n"}, {"1", "1 0", "true", "yes", "y"}
_DEVIATIONS = 5  # of an arm's other runs, between their mean and a 0 that may stand for a crash


def status_cells(table: DataTable, column: int, accepted: Collection[str]) -> tuple[set[str], list[set[str]]]:
    """The cells of a column that plainly say that a run failed, and the groups of cells that may say so.

    Args:
        accepted: The cells that `--where` asked for. Only a plain word of failure overrules that.
    """
    counts, name = Counter(table.cells[:, column].tolist()), _words(table.names[column])
    words = {cell: _words(cell) for cell in counts if not (is_missing(cell) or cell.lower() == "nan")}
    finished = {cell for cell, word in words.items() if _FINISHED.fullmatch(word)}
    failed = {cell for cell, word in words.items() if _FAILED.search(word)}
    unfinished = failed | {cell for cell, word in words.items() if _UNFINISHED.search(word)}
    bare = {cell for cell in failed if _FAILED.fullmatch(words[cell])}
    unknown = set(words) - finished - unfinished
    believed, doubted = set(), [{cell} for cell in sorted(failed)]
    if _CODE_NAME.search(name) and all(map(is_number, words)):
        doubted = [{cell for cell, word in words.items() if word not in _NO}]
    elif set(words.values()) <= _NO | _YES:
        meaning = _YES if _FAILED.search(name) else _NO if _DONE_NAME.search(name) or name == "status" else ()
        doubted = [{cell for cell, word in words.items() if word in meaning}]
    elif "status" in name.split() or (_STATUS_NAME.search(name) and finished | unfinished):
        rest = [cell for cell, _ in counts.most_common() if cell not in finished | unfinished]
        believed, doubted = unfinished, [{cell} for cell in (rest if finished else rest[1:])]
    elif finished and not unknown:
        believed, doubted = unfinished, []
    elif bare == set(words) and len(counts) > len(words):  # a column of notes, with nothing else in it
        believed, doubted = bare, []
    elif (_ERROR_NAME.search(name) or _FAILED.search(name)) and not any(map(is_number, words)):
        doubted = [{cell for cell, word in words.items() if word not in _NO} - finished]
    return believed - (set(accepted) - bare), [cells - set(accepted) for cells in doubted]


def with_failures_as_nan(
    runs: DataTable, arm: str, score: str, failures: Mapping[int, set[str]]
) -> tuple[DataTable, list[ResultWarning]]:
    """One arm's rows, with NaN as the score of each run that failed, as a column or the score's cell says."""
    own = runs.position(score)
    in_place = {cell for cell in set(runs.texts(score).tolist()) if _FAILED.match(_words(cell))}
    cells, warnings = runs.cells.copy(), []
    for column, words in [*failures.items(), (own, in_place)]:
        if (failed := _holds(runs, column, words)).any():
            cells[failed, own] = "NaN"
            rows, said = (
                runs.rows[failed].tolist(),
                {text[:60] for text in runs.cells[failed, column].tolist()},
            )
            message = (
                f"Column {runs.names[column]!r} says {listed(sorted(said), 3)} of {plain(arm)}, in "
                f"{'rows' if len(rows) > 1 else 'row'} {listed(rows, 8)}. A run that did not finish counts "
                "as diverged, whatever its score. --where leaves rows out."
            )
            warnings.append(ResultWarning("unfinished", message))
    return replace(runs, cells=cells), warnings


def status_doubt(arms: Mapping[int, tuple[DataTable, str]], column: int, cells: set[str]) -> Iterator[Doubt]:
    """The doubt that these cells raise. `arms` has the rows and the score column of each arm concerned."""
    own, name = set[tuple[int, int]](), ""
    for arm, (runs, score) in arms.items():
        name, mask = runs.names[column], _holds(runs, column, cells)
        # What holds for every run of an arm is a setting, such as stop_on_timeout=True.
        if not mask.all() or any(pattern.fullmatch(_words(name)) for pattern in _NAMES):
            own |= {(arm, row) for row in runs.rows[mask & np.isfinite(runs.numbers(score))].tolist()}
    if own:
        is_short = len(cells) < 5 and all(len(cell) < 40 and "," not in cell for cell in cells)
        condition = quoted(plain(f"{name}={','.join(sorted(cells)) if is_short else 'VALUE'}"))
        reason = f"has {listed([cell[:60] for cell in sorted(cells)], 3)} in column {name!r}"
        yield Doubt("unfinished", frozenset(own), f"{reason}, so its run may have failed", _remedy(condition))


def zero_doubt(runs: DataTable, arm: int, score: str, accepted: Sequence[int]) -> Iterator[Doubt]:
    """The doubt about a score of exactly 0 among very different ones, as many scripts log for a crash.

    Args:
        accepted: The columns whose values `--where` asked for. If one sets the zeros apart, no doubt is left.
    """
    values = runs.numbers(score)
    zero, rest = values == 0, np.isfinite(values) & (values != 0)
    if not zero.any() or rest.sum() < 3:
        return
    is_settled = any(
        not set(runs.cells[zero, at].tolist()) & set(runs.cells[rest, at].tolist()) for at in accepted
    )
    with np.errstate(over="ignore", invalid="ignore"):
        is_far = 0 < _DEVIATIONS * values[rest].std(ddof=1) < abs(values[rest].mean())
    if is_far and not is_settled:
        own = frozenset((arm, row) for row in runs.rows[zero].tolist())
        reason = (
            f"has exactly 0 in column {score!r}, far from the arm's other runs, so its run may have failed"
        )
        yield Doubt("likely_marker", own, reason, _remedy(quoted(plain(f"{score}=0"))))


def speaks_of(table: DataTable, column: int, arm: str) -> bool:
    """Whether a wide table's column concerns an arm: `gru_status` only `gru_loss`, and `status` all arms."""
    name = _words(table.names[column])
    for pattern in _NAMES:
        name = pattern.sub("", name)
    qualifiers = set(name.split())
    subjects = [
        at
        for at, other in enumerate(table.names)
        if at != column and qualifiers <= set(_words(other).split())
    ]
    exact = [at for at in subjects if qualifiers == set(_words(table.names[at]).split())]
    return not subjects or table.position(arm) in (exact or subjects)


def _remedy(condition: str) -> str:
    return f"If it failed, add --failed {condition}. If no other run failed, add --failed none."


def _holds(runs: DataTable, column: int, cells: Collection[str]) -> np.ndarray:
    return np.array([text in cells for text in runs.cells[:, column].tolist()], dtype=bool)


def _words(text: str) -> str:
    """A cell such as TrialState.FAIL or OUT_OF_MEMORY as plain words. A sign such as ✓ is kept."""
    return " ".join(re.findall(r"[^\W_]+", folded(re.sub(r"^\w+State\.", "", text)))) or text
