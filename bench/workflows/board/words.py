"""A board in sentences and table rows. They are plain text; each format escapes them its own way."""

from collections.abc import Iterable, Iterator

from bench.core.text import counted, one_line, p_text, percent
from bench.core.warning import ResultWarning
from bench.report.fields import list_at, number_at
from bench.report.render import paper, words
from bench.report.view import View
from bench.stats.contrast import ALPHA
from bench.stats.signflip import fewest_pairs
from bench.workflows.board.layout import Board, Cell, Column, Table

KEY = (
    "** significant after Holm's correction; * significant only without it; = equal within the margin; "
    "? a win in doubt."
)
GAIN = (
    "A gain is the idea's advantage over the baseline: half the loss is +50% and twice the loss -50%; "
    "for an accuracy it is the difference."
)
VERSION_1 = (
    "It chose settings on test data, and recorded too little to rank its runs. "
    "Their p-values and intervals are worked out again from the stored scores."
)
LONGEST_NAME = 48

_DECIDED = ("helps", "harms")


def tally(board: Board) -> dict[str, int]:
    verdicts = [cell.verdict.practical for cell in board.cells]
    return {
        kind: verdicts.count(kind) for kind in (*_DECIDED, "neutral", "inconclusive", "invalid", "failed")
    }


def headline(board: Board) -> str:
    cells = board.cells
    ideas, tracks = {cell.entry.idea for cell in cells}, {cell.entry.track for cell in cells}
    return f"{counted(len(cells), 'run')} of {counted(len(ideas), 'idea')} on {counted(len(tracks), 'track')}"


def outcome(board: Board) -> str:
    found = ", ".join(f"{count} {kind}" for kind, count in tally(board).items() if count)
    return f"After Holm's correction: {found}." if found else ""


def is_only_significant_alone(cell: Cell) -> bool:
    alone = cell.entry.view and cell.entry.view.practical_verdict
    return alone in _DECIDED and cell.verdict.practical not in _DECIDED


def doubts(cell: Cell) -> list[str]:
    return _codes(cell.entry.view.doubts) if cell.entry.view else []


def warnings(cell: Cell) -> list[str]:
    return _codes(cell.entry.view.warnings) if cell.entry.view else []


def brief(cell: Cell) -> str:
    """A cell of the grid, with the signs of `KEY`."""
    if cell.entry.view is None or cell.verdict.practical == "invalid":
        return cell.verdict.practical
    signs = {"helps": "**", "harms": "**", "neutral": "="}
    sign = "*" if is_only_significant_alone(cell) else signs.get(cell.verdict.practical, "")
    return percent(cell.entry.gain) + sign + ("?" if doubts(cell) else "")


def verdict(cell: Cell) -> str:
    if cell.entry.failure:
        return f"failed ({one_line(cell.entry.failure.reason, 20)})"
    return cell.verdict.practical + (
        ", in doubt" if doubts(cell) and cell.verdict.practical == "helps" else ""
    )


def failure(cell: Cell) -> str:
    record = cell.entry.failure
    return f"{one_line(record.reason, 20)}: {one_line(record.message)}" if record else ""


def metric(view: View) -> str:
    return f"{view.metric} {'↑' if view.higher_is_better else '↓'}"


def conditions(column: Column, unit: str = "") -> str:
    """What a column's runs were scored by, and trained on."""
    if (view := column.view) is None:
        return "no run finished"
    parts, sizes = [f"test {metric(view)}{unit}"], view.protocol
    if (version := view.provenance.get("track_version")) is not None:
        parts.append(f"version {version}")
    if view.content["bench_version"] > 1 and number_at(sizes, "epochs"):
        parts.append(
            f"{counted(int(number_at(sizes, 'epochs') or 0), 'epoch')} on {sizes.get('n_train')} examples "
            f"in batches of {sizes.get('batch_size')}"
        )
        parts.append(f"tested on {sizes.get('n_test')}")
    return "; ".join(parts)


def protocol(table: Table) -> list[str]:
    if table.is_version_1:
        return [VERSION_1]
    views = [column.view for column in table.columns if column.view]
    # The table's title names the protocol already.
    tuning = (words.method(view)[0].removeprefix(f"Protocol {view.protocol.get('name')}: ") for view in views)
    sentences = [sentence[0].upper() + sentence[1:] for sentence in dict.fromkeys(tuning)]
    if any(view.protocol.get("smoke") for view in views):
        sentences.append("These are smoke runs, too short to support a claim.")
    return sentences


def correction(board: Board, table: Table) -> str:
    scope = "of the confirmations" if table.confirms else "of the board"
    if not table.confirms and any(other.confirms for other in board.tables):
        scope = "outside the confirmations"
    cells = "the one cell" if table.family == 1 else f"all {counted(table.family, 'cell')}"
    failed = any(cell.verdict.p_holm is None for cell in board.cells if cell.entry.confirms == table.confirms)
    return f"Holm's correction counts {cells} {scope}" + (
        ", those without scores included." if failed else "."
    )


def details(cell: Cell) -> dict[str, str]:
    """By their headings, the figures of one run."""
    view = cell.entry.view if cell.entry.n_seeds else None
    return {
        "rank": str(cell.rank or ""),
        "verdict": verdict(cell),
        "gain": brief(cell) if view else "",
        "idea's score": paper.score(view.idea) if view else "",
        "baseline's score": paper.score(view.baseline) if view else "",
        "difference [95% interval]": paper.difference(view.comparison) if view else "",
        "seeds": str(cell.entry.n_seeds or ""),
        "p": p_text(number_at(view.comparison, "p_value")) if view else "",
        "p after Holm": p_text(cell.verdict.p_holm),
        "params": words.count(view.idea) if view else "",
        "MFLOP/step": words.mega(view.idea) if view else "",
    }


def too_few_seeds(cells: list[Cell], family: int) -> str:
    fewest = fewest_pairs(ALPHA / max(family, 1))
    short = sum(0 < cell.entry.n_seeds < fewest and cell.verdict.practical not in _DECIDED for cell in cells)
    return (
        f"With {counted(family, 'comparison')}, even a win on every seed is sure to be significant only from "
        f"{fewest} seeds on; {short} of these runs had fewer."
        if short
        else ""
    )


def notices(board: Board) -> Iterator[ResultWarning]:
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


def caveats(cells: list[Cell]) -> Iterator[str]:
    """What a reader of these runs' figures must know, and cannot see in them."""
    views = [cell.entry.view for cell in cells if cell.entry.view]
    if any((number_at(view.comparison, "alpha") or ALPHA) < ALPHA for view in views):
        yield "Where seeds were added in rounds, p and the interval allow for that."
    if count := sum(any(list_at(arm, "diverged") for arm in (view.baseline, view.idea)) for view in views):
        yield f"In {counted(count, 'run')} some seeds diverged; they count with the worst score."
    if found := [code for cell in cells if cell.verdict.practical == "helps" for code in doubts(cell)]:
        yield f"Wins are in doubt for: {', '.join(dict.fromkeys(found))}."
    if found := [code for cell in cells for code in warnings(cell)]:
        yield f"Warnings: {', '.join(f'{code} ({found.count(code)})' for code in dict.fromkeys(found))}."


def _codes(entries: Iterable[dict[str, object]]) -> list[str]:
    return list(dict.fromkeys(str(entry.get("code")) for entry in entries))
