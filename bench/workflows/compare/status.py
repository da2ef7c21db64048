"""A table's own word that a run did not finish. Its score, often a 0, is then no result."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bench.core.errors import InputError
from bench.core.text import plain, quoted
from bench.core.warning import ResultWarning
from bench.data.tables.assembly import listed
from bench.data.tables.numbers import is_missing, is_number
from bench.data.tables.table import DataTable, folded

# These mean a failure wherever they stand; the next only in a column of statuses.
_FAILED = re.compile(
    r"\b(crash\w*|fail(ed|ure)?|diverge[ds]?|oom|out of memory|killed|time[d ]*out|abort\w*|cancel+ed|"
    r"preempted|interrupted|incomplete|unfinished|dnf|(did )?not (finish|complete)\w*)\b"
)
_UNFINISHED = re.compile(r"\b(\w*error\w*|exception|running|pending|waiting|queued|pruned)\b")
_FINISHED = re.compile(
    r"ok|done|complete|completed|finished|success|successful|succeeded|passed|converged|terminated|"
    r"early stop\w*|keep|discard"  # the last two judge a run that did finish
)
_DENIAL = re.compile(r"(no|never|without|not(?! finish| complete))\b")
_STATUS_NAME = re.compile(r"\b(status|state|outcome)\b")
_DONE_NAME = re.compile(r"\b(ok|done|completed?|finished|success|succeeded)\b")
_ERROR_NAME = re.compile(r"\b(error|exception)\b")
_CODE_NAME = re.compile(r"\b(exit ?(code|status)?|return ?code)$")
_NO, _YES = {"0", "0 0", "false", "no", "n"}, {"1", "1 0", "true", "yes", "y"}
_NAMES = (_CODE_NAME, _STATUS_NAME, _DONE_NAME, _ERROR_NAME, _FAILED)
_COUNTED = "A run that did not finish counts as diverged, whatever its score. --where leaves rows out."
_NOT_COUNTED = "The score was read as it stands. If the run did not finish, write NaN for it."


def failure_cells(
    table: DataTable, columns: Sequence[int], accepted: Mapping[int, Collection[str]]
) -> dict[int, set[str]]:
    """For those of these columns that could tell, the cells that say that a run did not finish.

    Args:
        accepted: by column, the cells that `--where` asked for. Only a plain word of failure overrules that.
    """
    found = {}
    for column in columns:
        cells = set(table.cells[:, column].tolist())
        if len(cells) > 1 or _is_about_status(table.names[column]):
            words = {cell: _words(cell) for cell in cells if not _is_blank(cell)}
            own = accepted.get(column, ())
            failures = _failures(table, column, words, own)
            found[column] = {cell for cell in failures if cell not in own or _FAILED.match(words[cell])}
    return found


def with_failures_as_nan(
    runs: DataTable, arm: str, score: str, failures: Mapping[int, set[str]]
) -> tuple[DataTable, list[ResultWarning]]:
    """One arm's rows, with NaN as the score of each run that failed, as a column or the score's cell says."""
    own = runs.position(score)
    in_place = {cell for cell in set(runs.texts(score).tolist()) if _FAILED.match(_words(cell))}
    cells, warnings = runs.cells.copy(), []
    for column, words in {**failures, own: in_place}.items():
        texts, name = runs.cells[:, column].tolist(), runs.names[column]
        # What holds for every run of an arm is a setting, such as error_feedback=True.
        is_setting = words >= set(texts) and column != own and not _is_about_status(name)
        failed = set() if is_setting else words & set(texts)
        mentions = {text for text in set(texts) - failed if _FAILED.search(_words(text))}
        cells[[text in failed for text in texts], own] = "NaN"
        for said, consequence in ((failed, _COUNTED), (mentions, _NOT_COUNTED)):
            if rows := [row for row, text in zip(runs.rows.tolist(), texts, strict=True) if text in said]:
                examples = listed(sorted(text[:60] for text in said), 3)
                message = (
                    f"Column {name!r} says {examples} of {plain(arm)}, in "
                    f"{'rows' if len(rows) > 1 else 'row'} {listed(rows, 8)}. {consequence}"
                )
                warnings.append(ResultWarning("unfinished", message))
    return replace(runs, cells=cells), warnings


def speaks_of(table: DataTable, column: int, arm: str) -> bool:
    """In a wide table, `gru_status` is about `gru_loss` alone, and `status` about every arm."""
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


def _failures(table: DataTable, column: int, words: dict[str, str], accepted: Collection[str]) -> set[str]:
    name, spellings = _words(table.names[column]), set(words.values())
    if _CODE_NAME.search(name) and all(map(is_number, words)):
        return {cell for cell, word in words.items() if word not in _NO}
    if spellings <= _NO | _YES and (_DONE_NAME.search(name) or _FAILED.search(name)):
        return {cell for cell, word in words.items() if word in (_YES if _FAILED.search(name) else _NO)}
    finished = {cell for cell, word in words.items() if _FINISHED.fullmatch(word)}
    if (_ERROR_NAME.search(name) or _FAILED.search(name)) and not any(map(is_number, words)):
        quiet = finished | {cell for cell, word in words.items() if word in _NO}
        return set(words) - quiet if quiet or _has_blanks(table, column) else set()
    failed = {cell for cell, word in words.items() if _FAILED.search(word) or _UNFINISHED.search(word)}
    unknown = set(words) - finished - failed - set(accepted)
    # Under any other name, a column is one of statuses if it holds nothing else.
    if "status" not in name.split() and not (_STATUS_NAME.search(name) and finished | failed):
        openings = {cell: " ".join(words[cell].split()[:2]) for cell in failed}
        plainly = {cell for cell, own in openings.items() if _FAILED.search(own) and not _DENIAL.match(own)}
        return set() if unknown else failed if finished else plainly
    if unknown and len({words[cell] for cell in set(words) - failed}) > 1:
        raise _unclear(table, column, unknown, set(words) - failed)
    return failed


def _unclear(table: DataTable, column: int, unknown: set[str], possible: set[str]) -> InputError:
    texts, name = table.cells[:, column].tolist(), table.names[column]
    rarest = min(sorted(unknown)[:50], key=texts.count)
    condition = quoted(plain(f"{name}={','.join(sorted(possible)[:8])}"))
    return InputError(
        f"{table.source}, row {table.rows[texts.index(rarest)]}, column {name!r}: it is unclear whether "
        f"{rarest!r:.60} means that the run finished. Name the values that do, as in --where {condition}. "
        "For a run that failed, write `failed`."
    )


def _is_about_status(name: str) -> bool:
    return "status" in _words(name).split() or any(pattern.fullmatch(_words(name)) for pattern in _NAMES)


def _is_blank(cell: str) -> bool:
    return is_missing(cell) or cell.lower() == "nan"


def _has_blanks(table: DataTable, column: int) -> bool:
    return any(map(_is_blank, table.cells[:, column].tolist()))


def _words(text: str) -> str:
    """TrialState.FAIL and OUT_OF_MEMORY as words. A sign such as ✓ stays itself."""
    return " ".join(re.findall(r"[^\W_]+", folded(re.sub(r"^\w+State\.", "", text)))) or text
