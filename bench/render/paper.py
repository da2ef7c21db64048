"""A table for a paper, in Markdown or LaTeX."""

import math
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from bench.render import markdown as markdown_format
from bench.render import words
from bench.render.text import markdown, number, plain, signed, with_spread
from bench.report.fields import list_at, number_at, scores_at
from bench.report.strict import Json
from bench.report.view import View

_LATEX_SIGNS = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    # After the end of a row, LaTeX would take these as its options.
    **{sign: "{" + sign + "}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}


@dataclass(frozen=True)
class PaperTable:
    """Plain text throughout. The first row is the header; the first column has names, the rest figures."""

    rows: list[list[str]]
    caption: str


def as_markdown(table: PaperTable) -> str:
    return f"{markdown_format.table(table.rows)}\n\n{markdown(table.caption)}\n"


def as_latex(table: PaperTable) -> str:
    """Needs the packages `booktabs` and `graphicx`. It shrinks where it would be wider than the text."""
    header, *body = table.rows
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_latex(table.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\toprule",
        " & ".join(map(_latex, header)) + r" \\",
        r"\midrule",
        *(" & ".join([_latex(name), *map(_latex_figures, figures)]) + r" \\" for name, *figures in body),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


STYLES: dict[str, Callable[[PaperTable], str]] = {"markdown": as_markdown, "latex": as_latex}


def table_of(view: View) -> PaperTable:
    """The idea first, then each arm that it was compared with, then the references."""
    score = f"Test {view.metric} {'↑' if view.higher_is_better else '↓'}"
    header = ["Model", score, f"Difference [{words.level(view.comparison)} CI]", "p", "Params", "MFLOP/step"]
    rows = [
        [str(arm.get("name")), _score(arm), _difference(met), _p(met), words.count(arm), words.mega(arm)]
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


def _score(arm: Json) -> str:
    scores = scores_at(arm)
    if len(scores) < 2 or not all(map(math.isfinite, scores)):
        return number(number_at(arm, "mean"))
    return with_spread(statistics.fmean(scores), statistics.stdev(scores))


def _difference(comparison: Json) -> str:
    if not comparison:
        return ""
    ends = scores_at(comparison, "ci95")
    return signed(number_at(comparison, "delta_mean")) + (
        f" [{', '.join(map(signed, ends))}]" if ends else ""
    )


def _p(comparison: Json) -> str:
    p_value = number_at(comparison, "p_holm") or number_at(comparison, "p_value")
    return "" if p_value is None else f"{p_value:.2g}"


def _latex(text: str) -> str:
    return "".join(_LATEX_SIGNS.get(sign, sign) for sign in plain(text))


def _latex_figures(cell: str) -> str:
    if not re.fullmatch(r"[-+\d.,e ±\[\]]+", cell):
        return _latex(cell)
    cell = re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", cell)
    return "$" + re.sub(r",(?=\d)", "{,}", cell).replace("±", r"\pm").replace(" [", r"\ [") + "$"
