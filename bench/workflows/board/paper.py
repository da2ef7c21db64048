"""The board for a paper: tables of each track's baseline and its ideas from the best, and the methods."""

import math
from collections import Counter
from collections.abc import Iterator

from bench.core.record import LARGEST_SCORE
from bench.core.text import counted, number, p_text, signed
from bench.report.arms import ArmRecord
from bench.report.document.blocks import Document, Paragraph, Table
from bench.report.methods import methods
from bench.report.record import RunRecord
from bench.report.summary import megaflops, parameters
from bench.stats.comparison import ALPHA, Comparison
from bench.workflows.board.description import (
    conditions,
    correction,
    protocol,
    short_name,
    too_few_seeds,
    verdict,
    warnings_of,
)
from bench.workflows.board.layout import Board, BoardCell, BoardTable, Column
from bench.workflows.board.pairs import BoardPairs

_HEADER = [
    "Model",
    "Seeds",
    "Test score",
    "Difference [95% CI]",
    "p (Holm)",
    "Params",
    "MFLOP/step",
    "Verdict",
]
_MOST_DIGITS = 6  # on either side of the point; beyond them a number gets an exponent of its own


def paper_tables(board: Board, top: int | None) -> Document:
    """The board's tables for a paper, with the `top` ideas of each track."""
    tables = []
    for table in board.tables:
        rows = [row for column in table.columns for row in _rows(column, top)]
        has_costs = any(column.run and column.run.judge for column in table.columns)
        header = [title.replace("Test score", "Result") if has_costs else title for title in _HEADER]
        tables.append(Table([header, *rows], " ".join(_caption(board, table, top))))
    return Document("", tables)


def paper_methods(board: Board, pairs: BoardPairs | None = None) -> Document:
    """A paragraph of methods for each table. It covers all the runs, whichever of them a paper shows."""
    paragraphs = []
    for table in board.tables:
        runs = [_named(cell.entry.run, cell.idea) for cell in table.cells if cell.entry.run]
        sentences = [*_selection(table), *((pairs and _of_pairs(pairs, table)) or [_of_baselines(table)])]
        paragraphs += [Paragraph(methods(runs, " ".join(sentences)))] if runs else []
    return Document("", paragraphs)


def _named(run: RunRecord, name: str) -> RunRecord:
    """The run with the board's name for its idea, if it is a version 1 report, which has no name."""
    return run.replace(idea=run.idea.replace(name=name)) if run.is_version_1 else run


def _selection(table: BoardTable) -> Iterator[str]:
    if table.confirms:
        yield "The ideas were shortlisted by a screen on other seeds, which this account leaves out."
    ended = Counter(cell.entry.failure.is_dropped for cell in table.cells if cell.entry.failure)
    for is_dropped, count in sorted(ended.items()):
        why = "we dropped early for poor validation scores" if is_dropped else "failed"
        yield f"This account leaves out {counted(count, 'experiment')} that {why}."


def _of_baselines(table: BoardTable) -> str:
    family = f"{counted(table.family, 'comparison')} of an idea with its baseline"
    if table.family == 1:
        return f"No correction was needed for {family}."
    return f"Corrected p-values use Holm's method over {family}; intervals are uncorrected."


def _of_pairs(pairs: BoardPairs, table: BoardTable) -> list[str]:
    if not (family := next((group.family for group in pairs.groups if group.table is table), 0)):
        return []
    holm = f"Holm's correction over {family} pairs, uncorrected " if family > 1 else ""
    unpaired = [cell for cell, _ in pairs.left_out if cell.entry.run and cell in table.cells]
    return [
        f"Besides each idea against its baseline, we tested {counted(family, 'pair')} of ideas against each "
        f"other: by the two-sided sign-flip test at the {ALPHA} level, with {holm}95% intervals and no "
        "controls.",
        *[f"The pairs leave out {counted(len(unpaired), 'experiment')}."] * bool(unpaired),
    ]


def _rows(column: Column, top: int | None) -> Iterator[list[str]]:
    power = _power_of_ten(column)
    unit = 10.0**power
    yield [f"{short_name(column.title)}: {conditions(column, f' in units of 1e{power}' if power else '')}"]
    # Runs on other seeds have other baseline scores, so each idea stands under its own baseline's row.
    under: dict[tuple[str, ...], list[list[str]]] = {}
    for cell in column.cells[:top]:
        baseline, idea = _pair(cell, unit)
        under.setdefault(tuple(baseline), []).append(idea)
    for met in sorted(under, key=lambda met: not met):
        yield from filter(None, [list(met), *under[met]])


def _pair(cell: BoardCell, unit: float) -> tuple[list[str], list[str]]:
    """The baseline's row and the idea's."""
    if (run := cell.entry.run) is None or not cell.entry.n_seeds:
        return [], [short_name(cell.idea), *[""] * (len(_HEADER) - 2), verdict(cell)]

    def row(name: str, arm: ArmRecord, test: list[str], outcome: str) -> list[str]:
        costs = parameters(arm), megaflops(arm)
        return [short_name(name), str(cell.entry.n_seeds), _score(arm, unit), *test, *costs, outcome]

    test = [_difference(run.comparison, unit), p_text(cell.verdict.p_holm)]
    return row(run.baseline.name, run.baseline, ["", ""], "baseline"), row(
        cell.idea, run.idea, test, verdict(cell)
    )


def _power_of_ten(column: Column) -> int:
    """The exponent for a whole track, since one on every number would make the table too wide."""
    level = abs(column.run.baseline.mean or 0) if column.run else 0
    return 0 if 0.1 <= level < 1000 or not 1e-30 < level < 1e30 else math.floor(math.log10(level))


def _score(arm: ArmRecord, unit: float) -> str:
    if arm.mean is None or not abs(mean := arm.mean / unit) < LARGEST_SCORE:
        return "n/a"
    if arm.sample_std is None or not (spread := arm.sample_std / unit) < LARGEST_SCORE:
        return number(mean)
    places = _places(spread, mean)
    return (
        f"{number(mean)} ± {number(spread, 2)}"
        if places is None
        else f"{mean:.{places}f} ± {spread:.{places}f}"
    )


def _difference(comparison: Comparison, unit: float) -> str:
    if comparison.delta_mean is None:
        return "n/a"
    values = [value / unit for value in (comparison.delta_mean, *(comparison.ci95 or ()))]
    if not all(map(math.isfinite, values)):
        return "n/a"
    places = _places(max(values) - min(values), *values)
    mean, *ends = (signed(value) if places is None else f"{value:+.{places}f}" for value in values)
    return f"{mean} [{', '.join(ends)}]" if ends else mean


def _places(spread: float, *values: float) -> int | None:
    """The decimals that give a spread two digits; None where that would take too many."""
    if not 0 < spread <= max(spread, *map(abs, values)) < 10**_MOST_DIGITS:
        return None
    places = max(1 - math.floor(math.log10(spread)), 0)
    return places if places <= _MOST_DIGITS else None


def _caption(board: Board, table: BoardTable, top: int | None) -> Iterator[str]:
    shown = [cell for column in table.columns for cell in column.cells[:top]]
    yield f"{table.title}."
    yield from protocol(table)
    yield "Scores are the mean ± sample standard deviation over paired seeds."
    scored = [cell.entry.run for cell in shown if cell.entry.run and cell.entry.n_seeds]
    is_widened = any(run.comparison.examples for run in scored)
    kind = "exact " if all(run.comparison.p_exact for run in scored) and not is_widened else ""
    widened = ", widened on fixed data by a jackknife over the test examples" * is_widened
    yield (
        "The difference is the idea minus the baseline above it; its interval and p are from the "
        f"{kind}two-sided sign-flip test{widened}."
    )
    yield correction(board, table)
    yield "The verdict follows the corrected p; the intervals are not corrected."
    if len(shown) < len(table.cells):
        yield (
            f"Only the first {counted(top or 0, 'idea')} of each track by gain, {len(shown)} of "
            f"{len(table.cells)} runs, are shown, so their differences are likely to be overstated."
        )
    yield from filter(None, [too_few_seeds(shown, table.family)])
    if any(run.comparison.threshold < ALPHA for run in scored):
        yield "Where seeds were added in rounds, p and the interval allow for that."
    if diverged := sum(bool(run.baseline.diverged or run.idea.diverged) for run in scored):
        yield f"In {counted(diverged, 'run')} some seeds diverged; they count with the worst score."
    if doubts := Counter(code for cell in shown if cell.verdict.practical == "helps" for code in cell.doubts):
        yield f"Wins are in doubt for: {', '.join(doubts)}."
    if warnings := Counter(code for cell in shown for code in cell.warnings):
        yield f"Warnings: {', '.join(f'{code} ({count})' for code, count in warnings.items())}."
    yield from (warning.message for warning in warnings_of(board) if warning.code == "unreadable")
