"""The board as a document: a grid of gains for each table, and each track's numbers beneath it."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.core.text import counted, one_line, p_text, percent, quoted, shortened
from bench.core.verdict import DROPPED
from bench.core.warning import ResultWarning
from bench.report import paper, summary, targets
from bench.report.document.blocks import (
    Block,
    Bullets,
    Cell,
    Detail,
    Document,
    Header,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    note,
    verdict_cell,
)
from bench.report.files import PAGE
from bench.report.terms import terms_of
from bench.stats.comparison import ALPHA
from bench.stats.gain import GAIN
from bench.stats.signflip import fewest_pairs
from bench.workflows.board.layout import Board, BoardCell, BoardTable, Column

TITLE = "pairedbench board"
TOP = 25  # rows of a table in the terminal, unless the user says otherwise
_LONGEST_NAME = 48
_DECIDED = ("helps", "harms")
STARS = "** significant after Holm's correction; * significant only without it"
_KEY = f"{STARS}; = equal within the margin; ? a win in doubt."
_VERSION_1 = (
    "The PyTorch bench that wrote these reports tuned on test data, and recorded too little to rank them. "
    "Their p-values and intervals are worked out again from the stored scores."
)
_MINOR = ("baseline's score", "difference [95% interval]", "MFLOP/step", "warnings")
_HEADER = (
    "",
    "idea",
    "verdict",
    "gain",
    "idea's score",
    *_MINOR[:2],
    "seeds",
    "p",
    "p after Holm",
    "params",
    *_MINOR[2:],
)


def describe(board: Board, top: int | None, home: Path = Path()) -> Document:
    """The board's page, with the `top` rows of each table, and links relative to the folder `home`."""
    most = max(top or len(board.cells) + len(board.unreadable), TOP)
    rows = [
        *_capped("Failed", list(_failures(board)), most),
        *_dropped(board),
        *_capped("Unreadable", [one_line(each.reason) for each in board.unreadable], most),
        *summary.warning_rows([each for each in warnings_of(board) if each.code != "unreadable"]),
    ]
    scopes = dict.fromkeys(correction(board, table) for table in board.tables)
    key = " ".join([GAIN, _KEY, "Scores are the mean ± sample standard deviation.", *scopes])
    blocks: list[Block] = [
        _header(board),
        *(_table(board, table, top, home) for table in board.tables),
        Section(
            "Notes", [Bullets(rows), note(key * any(cell.entry.gain is not None for cell in board.cells))]
        ),
    ]
    return Document(TITLE, blocks)


def warnings_of(board: Board) -> Iterator[ResultWarning]:
    for confirms in (False, True):
        family = [cell for cell in board.cells if cell.entry.confirms == confirms]
        if shortfall := too_few_seeds(family, len(family)):
            advice = "" if confirms else " `python -m bench confirm` tests the best few on new seeds."
            yield ResultWarning("underpowered", shortfall + advice)
    if board.copies:
        yield ResultWarning(
            "copies", f"Left out: {counted(board.copies, 'record')} with the same results as another."
        )
    if board.unreadable:
        yield ResultWarning(
            "unreadable", f"Left out: {counted(len(board.unreadable), 'file')} that cannot be read."
        )


def too_few_seeds(cells: list[BoardCell], family: int) -> str:
    fewest = fewest_pairs(ALPHA / max(family, 1))
    short = sum(0 < cell.entry.n_seeds < fewest and cell.verdict.practical not in _DECIDED for cell in cells)
    return (
        f"With {counted(family, 'comparison')}, even a win on every seed is sure to be significant only from "
        f"{fewest} seeds on; {short} of these runs had fewer."
    ) * bool(short)


def conditions(column: Column, unit: str = "") -> str:
    """What a column's runs were scored by, and trained on."""
    if (run := column.run) is None:
        return "no run finished"
    parts, sizes = [summary.metric_with_arrow(summary.scored(run), run.higher_is_better) + unit], run.protocol
    if run.judge:
        parts.append(
            "the target is "
            + ("the baseline's score" if run.judge.from_baseline else targets.level(run.judge))
        )
    if run.provenance.track_version is not None and terms_of(run).track:
        parts.append(f"version {run.provenance.track_version}")
    if not run.is_version_1 and sizes.epochs:
        parts.append(
            f"{counted(sizes.epochs, 'epoch')} on {sizes.n_train} examples in batches of {sizes.batch_size}"
        )
        parts.append(f"tested on {sizes.n_test}")
    if devices := [cell.entry.run.provenance.device.name for cell in column.cells if cell.entry.run]:
        parts[-1] += summary.on_devices(devices)
    return "; ".join(parts)


def protocol(table: BoardTable) -> list[str]:
    if table.is_version_1:
        return [_VERSION_1]
    runs = [column.run for column in table.columns if column.run]
    sentences = [clause[0].upper() + clause[1:] for clause in dict.fromkeys(map(summary.tuning, runs))]
    if any(run.protocol.smoke for run in runs):
        sentences.append("These are smoke runs, too short to support a claim.")
    return sentences


def scope(board: Board, table: BoardTable) -> str:
    if table.confirms:
        return "of the confirmations"
    return "outside the confirmations" if any(other.confirms for other in board.tables) else "of the board"


def correction(board: Board, table: BoardTable) -> str:
    cells = "the one cell" if table.family == 1 else f"all {counted(table.family, 'cell')}"
    failed = any(cell.verdict.p_holm is None for cell in board.cells if cell.entry.confirms == table.confirms)
    unscored = ", those without scores included" * failed
    return f"Holm's correction counts {cells} {scope(board, table)}{unscored}."


def verdict(cell: BoardCell) -> str:
    if cell.entry.failure:
        return cell.entry.failure.outcome
    return "helps, in doubt" if cell.doubts and cell.verdict.practical == "helps" else cell.verdict.practical


def cause(cell: BoardCell) -> str:
    failure = cell.entry.failure
    return f"{one_line(failure.reason, 20)}: {one_line(failure.message)}" if failure else ""


def short_name(name: str) -> str:
    return shortened(name, _LONGEST_NAME)


def starred(gain: float | None, after_holm: bool, alone: bool) -> Span:
    """A gain with its stars. Only a significant one gets a colour, so that noise draws no pattern."""
    tone = "good" if (gain or 0) > 0 else "bad"
    if after_holm:
        return Span(f"{percent(gain)}**", f"{tone}.strong", shade=0.18 + 0.32 * abs(gain or 0))
    return Span(f"{percent(gain)}*", f"{tone}.faint", shade=0.08) if alone else Span(percent(gain))


def _header(board: Board) -> Header:
    tally = Counter(cell.verdict.practical for cell in board.cells)
    ideas, tracks = {cell.entry.idea for cell in board.cells}, {cell.entry.track for cell in board.cells}
    kinds = (*_DECIDED, "neutral", "inconclusive", DROPPED, "invalid", "failed")
    outcome = ", ".join(f"{tally[kind]} {kind}" for kind in kinds if tally[kind])
    tiles = [
        (str(tally["helps"]), "won, after Holm"),
        (str(tally["harms"]), "lost, after Holm"),
        (str(tally["inconclusive"] + tally["neutral"]), "unclear or equal"),
        *([(str(tally[DROPPED]), "dropped early")] if tally[DROPPED] else []),
        (str(tally["failed"] + tally["invalid"]), "failed or invalid"),
    ]
    runs = counted(len(board.cells), "run")
    headline = f"{runs} of {counted(len(ideas), 'idea')} on {counted(len(tracks), 'track')}"
    return Header(headline, f"After Holm's correction: {outcome}." if outcome else "", tiles=tiles)


def _table(board: Board, table: BoardTable, top: int | None, home: Path) -> Section:
    ideas, about = table.ideas[:top], protocol(table)
    listings = {_column_title(column): _listing(column, ideas, home) for column in table.columns}
    blocks: list[Block]
    if len(listings) == 1:
        blocks = [*map(Paragraph, listings), *listings.values()]
    else:
        about += ["Ranks are within a column, and rows go by their best rank."] * (not table.is_version_1)
        folded = [Section(title, [listing], folded=True) for title, listing in listings.items()]
        blocks = [_grid(table, ideas, home), Detail(folded)]
    if hidden := len(table.ideas) - len(ideas):
        command = f"python -m bench board {quoted(str(board.folder))} --top {len(table.ideas)}"
        blocks.append(note(f"... and {hidden} more; `{command}` has all."))
    return Section(table.title, [note(" ".join(about)), *blocks])


def _column_title(column: Column) -> str:
    against = f" against {column.run.baseline.name}" if column.run else ""
    return f"{column.title}{against}: {conditions(column)}"


def _grid(table: BoardTable, ideas: tuple[str, ...], home: Path) -> Table:
    columns = [{cell.idea: _gain(cell, home) for cell in column.cells} for column in table.columns]
    header: list[Cell] = ["gain", *(short_name(column.title) for column in table.columns)]
    rows: list[list[Cell]] = [
        [short_name(idea), *(cells.get(idea, "") for cells in columns)] for idea in ideas
    ]
    return Table([header, *rows], matrix=True)


def _gain(cell: BoardCell, home: Path) -> Span:
    """A cell's gain, marked with the signs that `_KEY` explains."""
    run, gain, link = cell.entry.run, cell.entry.gain, _link(cell, home)
    if run is None or run.is_invalid:
        return Span(cell.verdict.practical, "bad.italic", link, cause(cell))
    span = starred(gain, cell.verdict.practical in _DECIDED, run.verdict.practical in _DECIDED)
    signs = "=" * (cell.verdict.practical == "neutral" and not span.tone) + "?" * bool(cell.doubts)
    ours, theirs = map(summary.score, (run.idea, run.baseline))
    about = f"{verdict(cell)}: {ours} against {theirs} of {run.baseline.name}"
    return replace(span, text=span.text + signs, link=link, tooltip=about)


def _listing(column: Column, ideas: tuple[str, ...], home: Path) -> Table:
    rows: list[list[Cell]] = [list(_HEADER)]
    for cell in column.cells:
        if cell.idea not in ideas:
            continue
        numbers: list[Cell] = [""] * (len(_HEADER) - 4)
        if (run := cell.entry.run) and cell.entry.n_seeds:
            numbers = [
                replace(_gain(cell, home), link=None),
                *(summary.score(run.idea), summary.score(run.baseline), paper.difference(run.comparison)),
                *(str(cell.entry.n_seeds), p_text(run.comparison.p_value), p_text(cell.verdict.p_holm)),
                *(summary.parameters(run.idea), summary.megaflops(run.idea)),
            ]
        name, rank = Span(short_name(cell.idea), link=_link(cell, home)), Span(str(cell.rank or ""), "muted")
        rows.append(
            [
                rank,
                name,
                verdict_cell(cell.verdict.practical, verdict(cell)),
                *numbers,
                ", ".join(cell.warnings),
            ]
        )
    return Table(rows, minor=_MINOR)


def _link(cell: BoardCell, home: Path) -> str | None:
    if cell.entry.run and os.path.isfile(cell.entry.place / PAGE):
        with contextlib.suppress(ValueError):  # on Windows, no relative path leads to another drive
            return os.path.relpath(cell.entry.place, home)
    return None


def _failures(board: Board) -> Iterator[str]:
    """A line for each cause of failure, with the ideas and tracks that it struck."""
    tracks: dict[tuple[str, str], dict[str, None]] = {}
    for cell in board.cells:
        if cell.entry.failure and not cell.entry.failure.is_dropped:
            tracks.setdefault((cell.idea, cause(cell)), {})[cell.entry.track] = None
    ideas: dict[str, list[str]] = {}
    for (idea, why), where in tracks.items():
        ideas.setdefault(f"on {', '.join(where)}, {why}", []).append(short_name(idea))
    return (f"{', '.join(names)} {story}" for story, names in ideas.items())


def _dropped(board: Board) -> list[Row]:
    count = sum(cell.verdict.practical == DROPPED for cell in board.cells)
    text = f"{counted(count, 'run')}, for being clearly behind early in tuning. That is no verdict."
    return [Row("Dropped", text)] if count else []


def _capped(label: str, lines: list[str], most: int) -> list[Row]:
    rest = [f"... and {counted(len(lines) - most, 'other')}."] if len(lines) > most else []
    return [Row(label, line, "bad") for line in [*lines[:most], *rest]]
