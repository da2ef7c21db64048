"""The board as tables for a paper: each track's baseline, then its ideas from the best."""

from collections.abc import Iterator

from bench.board import words
from bench.board.layout import Board, Cell, Column, Table
from bench.render.paper import PaperTable, score
from bench.render.text import counted, shortened
from bench.render.words import count, mega

_FIGURES = {
    "Seeds": "seeds",
    "Test score": "idea's score",
    "Difference [95% CI]": "difference [95% interval]",
    "p (Holm)": "p after Holm",
    "Params": "params",
    "MFLOP/step": "MFLOP/step",
    "Verdict": "verdict",
}


def tables_of(board: Board, top: int | None) -> list[PaperTable]:
    """`top` keeps the best ideas of each track."""
    return [
        PaperTable(
            [["Model", *_FIGURES], *(row for column in table.columns for row in _rows(column, top))],
            " ".join(_caption(board, table, top)),
        )
        for table in board.tables
    ]


def _rows(column: Column, top: int | None) -> Iterator[list[str]]:
    yield [f"{_name(column.title)}: {words.conditions(column)}"]
    # Runs on other seeds met other scores of the baseline, so each stands under the row that it met.
    under: dict[tuple[str, ...], list[Cell]] = {}
    for cell in column.cells[:top]:
        under.setdefault(_baseline(cell), []).append(cell)
    for baseline, cells in sorted(under.items(), key=lambda item: not item[0]):
        if baseline:
            yield list(baseline)
        for cell in cells:
            figures = words.details(cell)
            yield [_name(cell.idea), *(figures[key] for key in _FIGURES.values())]


def _baseline(cell: Cell) -> tuple[str, ...]:
    if not (cell.entry.view and cell.entry.n_seeds):
        return ()
    arm = cell.entry.view.baseline
    return (
        _name(str(arm["name"])),
        str(cell.entry.n_seeds),
        score(arm),
        "",
        "",
        count(arm),
        mega(arm),
        "baseline",
    )


def _caption(board: Board, table: Table, top: int | None) -> Iterator[str]:
    shown = [cell for column in table.columns for cell in column.cells[:top]]
    protocol = words.protocol(table)
    if not (table.is_version_1 or any(sentence.startswith(f"{table.title}:") for sentence in protocol)):
        yield f"{table.title}."
    yield from protocol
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
    yield from words.caveats(shown)
    yield from (notice.message for notice in words.notices(board) if notice.code == "unreadable")


def _name(name: str) -> str:
    return shortened(name, words.LONGEST_NAME)
