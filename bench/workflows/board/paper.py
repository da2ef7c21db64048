"""The board as tables for a paper: each track's baseline, then its ideas from the best."""

import math
import statistics
from collections.abc import Iterator

from bench.core.record import Json
from bench.core.text import counted, number, p_text, shortened, signed
from bench.report.fields import number_at, scores_at
from bench.report.render.paper import PaperTable
from bench.report.render.words import count, mega
from bench.workflows.board import words
from bench.workflows.board.entries import LARGEST_SCORE
from bench.workflows.board.layout import Board, Cell, Column, Table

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
_MOST_DIGITS = 6  # on either side of the point; beyond them a figure gets an exponent of its own


def tables_of(board: Board, top: int | None) -> list[PaperTable]:
    """`top` keeps the best ideas of each track."""
    return [
        PaperTable(
            [_HEADER, *(row for column in table.columns for row in _rows(column, top))],
            " ".join(_caption(board, table, top)),
        )
        for table in board.tables
    ]


def _rows(column: Column, top: int | None) -> Iterator[list[str]]:
    power = _power_of_ten(column)
    unit = 10.0**power
    yield [f"{_name(column.title)}: {words.conditions(column, f' in units of 1e{power}' if power else '')}"]
    # Runs on other seeds met other scores of the baseline, so each stands under the row that it met.
    under: dict[tuple[str, ...], list[list[str]]] = {}
    for cell in column.cells[:top]:
        baseline, idea = _pair(cell, unit)
        under.setdefault(tuple(baseline), []).append(idea)
    for met in sorted(under, key=lambda met: not met):
        yield from filter(None, [list(met), *under[met]])


def _pair(cell: Cell, unit: float) -> tuple[list[str], list[str]]:
    """The baseline's row and the idea's."""
    view, name, seeds = cell.entry.view, _name(cell.idea), str(cell.entry.n_seeds)
    if view is None or not cell.entry.n_seeds:
        return [], [name, *[""] * (len(_HEADER) - 2), words.verdict(cell)]
    control, idea = view.baseline, view.idea
    test = [_difference(view.comparison, unit), p_text(cell.verdict.p_holm)]
    return (
        [
            _name(str(control["name"])),
            seeds,
            _score(control, unit),
            "",
            "",
            count(control),
            mega(control),
            "baseline",
        ],
        [name, seeds, _score(idea, unit), *test, count(idea), mega(idea), words.verdict(cell)],
    )


def _power_of_ten(column: Column) -> int:
    """One for a whole track, since an exponent on every figure would make the table too wide for a page."""
    level = abs(number_at(column.view.baseline, "mean") or 0) if column.view else 0
    return 0 if 0.1 <= level < 1000 or not 1e-30 < level < 1e30 else math.floor(math.log10(level))


def _score(arm: Json, unit: float) -> str:
    scores = [score / unit for score in scores_at(arm)]
    if len(scores) < 2 or not all(abs(score) < LARGEST_SCORE for score in scores):
        mean = number_at(arm, "mean")
        return number(mean and mean / unit if abs(mean or 0) / unit < math.inf else None)
    mean, spread = statistics.mean(scores), statistics.stdev(scores)
    places = _places(spread, mean)
    return (
        f"{number(mean)} ± {number(spread, 2)}"
        if places is None
        else f"{mean:.{places}f} ± {spread:.{places}f}"
    )


def _difference(comparison: Json, unit: float) -> str:
    delta = number_at(comparison, "delta_mean")
    if delta is None:
        return "n/a"
    figures = [figure / unit for figure in (delta, *scores_at(comparison, "ci95"))]
    if not all(map(math.isfinite, figures)):
        return "n/a"
    places = _places(max(figures) - min(figures), *figures)
    mean, *ends = (signed(figure) if places is None else f"{figure:+.{places}f}" for figure in figures)
    return f"{mean} [{', '.join(ends)}]" if ends else mean


def _places(spread: float, *figures: float) -> int | None:
    """The decimals that give a spread two digits; None where that would take too many."""
    if not 0 < spread <= max(spread, *map(abs, figures)) < 10**_MOST_DIGITS:
        return None
    places = max(1 - math.floor(math.log10(spread)), 0)
    return places if places <= _MOST_DIGITS else None


def _caption(board: Board, table: Table, top: int | None) -> Iterator[str]:
    shown = [cell for column in table.columns for cell in column.cells[:top]]
    yield f"{table.title}."
    yield from words.protocol(table)
    yield "Scores are the mean ± sample standard deviation over paired seeds."
    scored = [cell.entry.view for cell in shown if cell.entry.view and cell.entry.n_seeds]
    kind = "exact " if all(view.comparison.get("p_exact") for view in scored) else ""
    yield (
        "The difference is the idea minus the baseline above it; its interval and p are from the "
        f"{kind}two-sided sign-flip test."
    )
    yield words.correction(board, table)
    yield "The verdict follows the corrected p; the intervals are not corrected."
    if len(shown) < len(table.cells):
        yield (
            f"Only the first {counted(top or 0, 'idea')} of each track by gain, {len(shown)} of "
            f"{len(table.cells)} runs, are shown, so their differences are likely to be overstated."
        )
    yield from filter(None, [words.too_few_seeds(shown, table.family)])
    yield from words.caveats(shown)
    yield from (notice.message for notice in words.notices(board) if notice.code == "unreadable")


def _name(name: str) -> str:
    return shortened(name, words.LONGEST_NAME)
