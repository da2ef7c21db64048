"""A table for a paper, in Markdown or LaTeX."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from bench.core.record import Json
from bench.core.text import markdown, number, signed, with_spread
from bench.report.fields import list_at, number_at, scores_at
from bench.report.render import markdown as markdown_format
from bench.report.render import words
from bench.report.render.latex import figures, latex
from bench.report.view import View

_ROWS_ON_A_PAGE = 36


@dataclass(frozen=True)
class PaperTable:
    """Plain text throughout. The first row is the header; the first column has names, the rest figures.

    A row of one cell is a heading for those below it.
    """

    rows: list[list[str]]
    caption: str


def as_markdown(table: PaperTable) -> str:
    header, *body = table.rows
    blocks: list[tuple[str, list[list[str]]]] = [("", [])]
    for row in body:  # Markdown has no cell that spans a table, so a heading begins a new one
        if len(row) == 1:
            blocks.append((f"**{markdown(row[0]).strip()}**", []))
        else:
            blocks[-1][1].append(row)
    parts = [part for heading, rows in blocks for part in (heading, markdown_format.table([header, *rows]))]
    return "\n\n".join([*filter(None, parts), markdown(table.caption)]) + "\n"


def as_latex(table: PaperTable) -> str:
    """Needs the packages `booktabs` and `graphicx`.

    It shrinks where it would be wider than the text, and goes on in further floats where it is too long.
    """
    header, *body = table.rows
    first, *rest = _pages(body)
    # Without \clearpage, LaTeX would stop at the limit of floats that can wait for a page.
    continued = (f"\\clearpage\n{_float(header, rows, 'Continued from the table before.')}" for rows in rest)
    return "".join([_float(header, first, table.caption), *continued])


def _pages(body: list[list[str]]) -> list[list[list[str]]]:
    """No page ends with a heading, and each begins with the one in force."""
    pages: list[list[list[str]]] = [[]]
    heading: list[list[str]] = []
    for row in body:
        is_heading = len(row) == 1
        if len(pages[-1]) >= _ROWS_ON_A_PAGE - 2 * is_heading:
            pages.append([] if is_heading else [*heading])
        pages[-1].append(row)
        heading = [row] if is_heading else heading
    return pages


def _float(header: list[str], body: list[list[str]], caption: str) -> str:
    rows: list[str] = []
    for name, *cells in body:
        if not (rows and cells):
            rows.append(r"\midrule")
        line = [latex(name), *map(figures, cells)]
        rows.append(
            " & ".join(line) if cells else rf"\multicolumn{{{len(header)}}}{{l}}{{\itshape {line[0]}}}"
        )
        rows[-1] += r" \\"
    lines = [
        r"\begin{table}",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{latex(caption)}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\toprule",
        " & ".join(map(latex, header)) + r" \\",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


STYLES: dict[str, Callable[[PaperTable], str]] = {"markdown": as_markdown, "latex": as_latex}


def table_of(view: View) -> PaperTable:
    """The idea first, then each arm that it was compared with, then the references."""
    metric = f"Test {view.metric} {'↑' if view.higher_is_better else '↓'}"
    header = ["Model", metric, f"Difference [{words.level(view.comparison)} CI]", "p", "Params", "MFLOP/step"]
    rows = [
        [str(arm.get("name")), score(arm), difference(met), _p(met), words.count(arm), words.mega(arm)]
        for arm, met in [(view.idea, {}), *view.comparisons.values()]
    ]
    for name in view.references:
        rows.append([f"{name} (reference)", number(number_at(view.references, name)), "", "", "", ""])
    return PaperTable([header, *rows], " ".join(_caption(view)))


def _caption(view: View) -> list[str]:
    tests = [met for _, met in view.comparisons.values()]
    kind = "exact " if all(met.get("p_exact") for met in tests) else ""
    source = f"its interval and p are from the {kind}two-sided sign-flip test"
    if view.content["bench_version"] == 1:
        source = "p is as the earlier bench gave it"
    sentences = [
        f"{view.title}: mean ± sample standard deviation over {words.paired_seeds(view)}.",
        *words.method(view),
        f"The difference is {view.idea['name']} minus the row's model; {source}.",
    ]
    if len(tests) > 1:
        sentences.append(f"p has Holm's correction for {len(tests)} comparisons; the intervals do not.")
    if (alpha := number_at(view.comparison, "alpha")) not in (None, 0.05):
        sentences.append(f"Seeds were added in rounds, so the threshold for the baseline's p is {alpha:g}.")
    for arm in view.arms:
        if diverged := list_at(arm, "diverged"):
            sentences.append(
                f"{arm.get('name')} diverged on {len(diverged)} of them, which count with the worst score."
            )
    if view.protocol.get("smoke"):
        sentences.append("This is a smoke run, too short to support a claim.")
    if view.warnings:
        codes = dict.fromkeys(str(warning.get("code")) for warning in view.warnings)
        sentences.append(f"Warnings: {', '.join(codes)}.")
    return sentences


def score(arm: Json) -> str:
    scores = scores_at(arm)
    if len(scores) < 2 or not all(map(math.isfinite, scores)):
        return number(number_at(arm, "mean"))
    return with_spread(statistics.fmean(scores), statistics.stdev(scores))


def difference(comparison: Json) -> str:
    if not comparison:
        return ""
    ends = scores_at(comparison, "ci95")
    return signed(number_at(comparison, "delta_mean")) + (
        f" [{', '.join(map(signed, ends))}]" if ends else ""
    )


def _p(comparison: Json) -> str:
    p_value = number_at(comparison, "p_holm") or number_at(comparison, "p_value")
    return "" if p_value is None else f"{p_value:.2g}"
