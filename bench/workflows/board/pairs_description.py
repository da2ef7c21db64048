"""The board's pairs as a document: how each idea stands to the best, then to every other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.core.errors import InputError
from bench.core.text import counted, listed, p_text, plain, quoted, signed
from bench.core.warning import ResultWarning
from bench.report import paper, summary
from bench.report.document.blocks import (
    Block,
    Bullets,
    Cell,
    Document,
    Figure,
    Figures,
    Header,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    note,
)
from bench.report.document.charts import Chart, Dot, Label, Mark, Tag, fitted_axis, row_axis, upright
from bench.report.figures.seeds import interval_marks
from bench.stats.comparison import ALPHA, Comparison
from bench.stats.gain import GAIN
from bench.workflows.board import description
from bench.workflows.board.description import STARS, TITLE, TOP, short_name
from bench.workflows.board.pairs import BEHIND, BEST, TOO_FEW, UNCLEAR, BoardPairs, Pair, PairGroup

_TONES = {BEST: "good", BEHIND: "bad", UNCLEAR: "muted", TOO_FEW: "warn"}
_MINOR = ("p", "params")
_ROW_PIXELS = 56
_MOST_NAMES = 8  # in a sentence
_NO_CONTROLS = (
    "A pair has no controls, so size or recipe may explain a difference. The best was picked on these seeds, "
    "so its lead is likely to be overstated."
)


def describe(pairs: BoardPairs, top: int | None) -> Document:
    """The page of the pairs, with the `top` ideas of each group."""
    tested = [pair for group in pairs.groups for pair in group.pairs]
    headline = f"Every idea against every other: {counted(len(tested), 'pair')}"
    significant = sum(pair.p_holm <= ALPHA for pair in tested)
    outcome = f"Significant after Holm's correction: {significant} of {len(tested)}."
    if all(group.has_too_few_seeds for group in pairs.groups):
        outcome = "The seeds are too few to test so many pairs."
    rows = [Row("Left out", line) for line in left_out(pairs)]
    rows += summary.warning_rows([each for each in warnings_of(pairs) if each.code != "underpowered"])
    scopes = dict.fromkeys(_correction(pairs, group) for group in pairs.groups)
    blocks: list[Block] = [
        Header(headline, outcome),
        *(_group(pairs, group, top) for group in pairs.groups),
        Section("Notes", [Bullets(rows), note(" ".join([*scopes, _NO_CONTROLS, GAIN]))]),
    ]
    return Document(TITLE, blocks)


def paper_tables(pairs: BoardPairs, top: int | None) -> Document:
    blocks: list[Block] = []
    for group in pairs.groups:
        shared = [_correction(pairs, group), _shortfall(group), _cut(group, top), _divergence(group)]
        shared += [*_doubts(group).values(), _NO_CONTROLS]
        opening = [f"{_title(group)}: {_setup(group)}", *description.protocol(group.table)]
        caption = [
            "Scores are the mean ± sample standard deviation. The difference is the idea minus the one with "
            "the best mean. Its interval, which is not corrected, and p are from the two-sided sign-flip "
            "test.",
            *shared,
            *(f"Left out: {line}" for line in left_out(pairs)),
        ]
        blocks += [
            Table(_standings(group, _compared(group, top)).rows, _joined([*opening, *caption])),
            Table(
                _matrix(group, top).rows, _joined([opening[0], _matrix(group, top).caption, GAIN, *shared])
            ),
        ]
    return Document("", blocks)


def warnings_of(pairs: BoardPairs) -> Iterator[ResultWarning]:
    for group in pairs.groups:
        for code, text in (("underpowered", _shortfall(group)), ("diverged", _divergence(group))):
            if text:
                yield ResultWarning(code, f"{group.title}: {text}")
        for code, text in _doubts(group).items():
            message = f"{group.title}: {text} `python -m bench compare` on the two runs says why."
            yield ResultWarning(code, message, undermines_win=True)
    yield from (each for each in description.warnings_of(pairs.board) if each.code != "underpowered")


def _group(pairs: BoardPairs, group: PairGroup, top: int | None) -> Section:
    compared = _compared(group, top)
    name = "confirmed pairs" if group.table.confirms else "pairs"
    if sum(each.table.confirms == group.table.confirms for each in pairs.groups) > 1:
        name += f" {group.title}"
    advice = " `python -m bench confirm` tests the best few on new seeds." * (not group.table.confirms)
    command = f"python -m bench board {quoted(str(pairs.board.folder))} --pairs --top {len(group.members)}"
    hidden = len(group.members) - len(group.members[:top])
    blocks: list[Block] = [
        note(_joined([_setup(group), *description.protocol(group.table)])),
        Paragraph(_shortfall(group) + advice, "warn")
        if group.has_too_few_seeds
        else Paragraph(_finding(group) + " Its lead is in doubt; see the notes." * bool(group.doubts)),
        _standings(group, compared),
        _picture(group, compared, name) if compared else None,
        _matrix(group, top),
        note(f"... and {hidden} more; `{command}` has all." * bool(hidden)),
    ]
    return Section(_title(group), blocks)


def _title(group: PairGroup) -> str:
    return f"{group.table.title}, on {group.title}"


def _setup(group: PairGroup) -> str:
    run = group.run
    metric = summary.metric_with_arrow(summary.scored(run), run.higher_is_better)
    return f"{counted(len(group.members), 'idea')} on {counted(len(run.seeds), 'paired seed')}, by {metric}."


def _finding(group: PairGroup) -> str:
    best = f"{short_name(group.members[0].name)} has the best mean"
    if not (close := [pair.idea.name for pair in group.with_best if group.standing(pair) == UNCLEAR]):
        return f"{best}, and beats every other idea."
    return f"{best}. These seeds cannot tell {_names(close)} from it, which does not show them to be equal."


def _doubts(group: PairGroup) -> dict[str, str]:
    best = short_name(group.members[0].name)
    return {
        code: f"The lead of {best} over {_names(names)} is in doubt ({code})."
        for code, names in group.doubts.items()
    }


def _shortfall(group: PairGroup) -> str:
    if not group.has_too_few_seeds:
        return ""
    seeds = len(group.run.seeds)
    return (
        f"With {counted(group.family, 'pair')}, {counted(seeds, 'seed')} cannot separate any two ideas, "
        f"however much they differ: p is at least {p_text(2 / 2**seeds)}, and Holm's correction asks for "
        f"{p_text(ALPHA / group.family)}. That is no sign of a tie. {group.fewest_seeds} seeds would do for "
        "an idea that wins on every one; useful power takes more."
    )


def _correction(pairs: BoardPairs, group: PairGroup) -> str:
    count = "the one pair" if group.family == 1 else f"all {group.family} pairs"
    return f"Holm's correction counts {count} {description.scope(pairs.board, group.table)}."


def _divergence(group: PairGroup) -> str:
    names = [member.name for member in group.members if member.run.idea.diverged]
    return f"Some seeds of {_names(names)} diverged; they count with a pair's worst score." if names else ""


def _cut(group: PairGroup, top: int | None) -> str:
    shown, count = len(group.members[:top]), len(group.members)
    return f"Only the best {shown} of {count} ideas are shown." * (shown < count)


def left_out(pairs: BoardPairs) -> Iterator[str]:
    names: dict[tuple[str, str], dict[str, None]] = {}
    for cell, reason in pairs.left_out:
        names.setdefault((cell.entry.track, reason), {})[cell.idea] = None
    for (track, reason), ideas in names.items():
        yield f"{_names(list(ideas))} on {track}: {'each' if len(ideas) > 1 else 'it'} {reason}."


def require_pairs(pairs: BoardPairs) -> BoardPairs:
    if not pairs.groups:
        reasons = "".join(f"\n  {plain(line)}" for line in list(left_out(pairs))[:TOP])
        raise InputError(
            f"{plain(pairs.board.folder)} holds no two ideas that were run on the same track, protocol and "
            f"seeds, so there is no pair to test.{reasons}"
        )
    return pairs


def _compared(group: PairGroup, top: int | None) -> list[tuple[Pair, Comparison]]:
    """The pairs with the best, and their intervals."""
    shown = group.with_best[: len(group.members[:top]) - 1]
    return [(pair, pair.with_interval()) for pair in shown]


def _standings(group: PairGroup, compared: Sequence[tuple[Pair, Comparison]]) -> Table:
    tests = [(BEST, ["", "", ""])] + [
        (group.standing(pair), [paper.difference(comparison), p_text(pair.p_value), p_text(pair.p_holm)])
        for pair, comparison in compared
    ]
    rows: list[list[Cell]] = [
        ["idea", "standing", "score", "minus the best [95% CI]", "p", "p (Holm)", "params"]
    ]
    for member, (standing, test) in zip(group.members, tests, strict=False):
        arm, pill = member.run.idea, Span(standing, f"{_TONES[standing]}.pill")
        rows.append([short_name(member.name), pill, summary.score(arm), *test, summary.parameters(arm)])
    return Table(rows, minor=_MINOR)


def _matrix(group: PairGroup, top: int | None) -> Table:
    """Each idea's gain over each other. The columns are numbered, since few names would fit."""
    names = [member.name for member in group.members[:top]]
    cells: dict[tuple[str, str], Cell] = {}
    for pair in group.pairs:
        cells[pair.idea.name, pair.other.name] = _cell(pair, pair.gain)
        cells[pair.other.name, pair.idea.name] = _cell(pair, -pair.gain)
    header: list[Cell] = ["gain over", *(f"({place})" for place in range(1, len(names) + 1))]
    rows: list[list[Cell]] = [
        [f"({place}) {short_name(name)}", *(cells.get((name, other), "–") for other in names)]
        for place, name in enumerate(names, 1)
    ]
    return Table(
        [header, *rows], f"The mean gain of each row's idea over each column's. {STARS}.", matrix=True
    )


def _cell(pair: Pair, gain: float) -> Span:
    tooltip = f"{pair.other.name} and {pair.idea.name}: p = {p_text(pair.p_value)}, "
    tooltip += f"{p_text(pair.p_holm)} after Holm"
    return replace(description.starred(gain, pair.p_holm <= ALPHA, pair.p_value <= ALPHA), tooltip=tooltip)


def _picture(group: PairGroup, compared: Sequence[tuple[Pair, Comparison]], name: str) -> Figures:
    best, run = group.members[0].name, group.run
    values = [0, *(value for pair, _ in compared for value in pair.diffs)]
    x = fitted_axis(values, f"{run.metric}, minus that of {short_name(best)}")
    y = row_axis([""] * 2 * len(compared))
    marks: list[Mark] = [upright(0, y, "rule", sparing=range(0, 2 * len(compared), 2))]
    for place, (pair, comparison) in enumerate(compared):
        tone, series = _TONES[group.standing(pair)], f"{pair.idea.name} minus {best}"
        marks.append(Label(x.start, 2 * place, short_name(pair.idea.name)))
        marks += [
            Dot(diff, 2 * place + 0.6, f"{tone}.faint", signed(diff), 3, tag=Tag("seed", series, int(seed)))
            for seed, diff in zip(pair.idea.seeds, pair.diffs, strict=True)
        ]
        tooltip = f"mean: {paper.difference(comparison)}"
        marks += interval_marks(comparison.delta_mean, comparison.ci95, 2 * place + 1, series, tone, tooltip)
    chart = Chart(x, y, marks, "Each idea's differences from the best", _ROW_PIXELS * max(len(compared), 2))
    about = (
        f"{'Left' if run.higher_is_better else 'Right'} of the line, an idea is worse than the best. "
        "Small dots are seeds. A bar is the 95% interval of their mean. Unlike its colour, it is not "
        "corrected for the number of pairs."
    )
    legend = [(_TONES[each], each) for each in dict.fromkeys(group.standing(pair) for pair, _ in compared)]
    figure = Figure(f"Against {short_name(best)}", chart, name=name, keys=[("muted.faint", "one seed")])
    return Figures([figure], legend, about)


def _names(names: Sequence[str]) -> str:
    rest = [f"{len(names) - _MOST_NAMES} more"] if len(names) > _MOST_NAMES else []
    return listed([*map(short_name, names[:_MOST_NAMES]), *rest])


def _joined(sentences: Sequence[str]) -> str:
    return " ".join(filter(None, sentences))
