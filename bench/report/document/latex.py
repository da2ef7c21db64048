"""Writes a document as LaTeX that any engine compiles, and in which no user's text is a command."""

import re
import unicodedata
from collections.abc import Iterable

from bench.core.text import plain
from bench.report.document.blocks import (
    Block,
    Bullets,
    Code,
    Detail,
    Document,
    Figures,
    Header,
    Paragraph,
    Row,
    Section,
    Table,
    text_of,
)

_ROWS_ON_A_PAGE = 36
_GREEK = (
    *("alpha", "beta", "gamma", "delta", "varepsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda"),
    *("mu", "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "varphi", "chi", "psi", "omega"),
    *("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega"),
)
_SIGNS = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    # After the end of a row, LaTeX would take these as its options.
    **{sign: "{" + sign + "}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "–": "--",
    "—": "---",
    "’": "'",
    **{
        sign: rf"\{name}{{}}"
        for sign, name in zip("ßæÆœŒøØłŁ", ["ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L"], strict=True)
    },
    **{sign: rf"$\{name}$" for sign, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK, strict=True)},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def write(document: Document) -> str:
    """The document as LaTeX, which needs the packages `booktabs` and `graphicx`."""
    return _blocks(document.blocks) + "\n"


def _blocks(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks)))


def _block(block: Block) -> str:
    match block:
        case Header(headline, subtitle):
            return rf"\section*{{{escape(headline)}}}" + f"\n{escape(subtitle)}"
        case Section(title, blocks) if body := _blocks(blocks):
            return rf"\subsection*{{{escape(title)}}}" + f"\n{body}"
        case Detail(blocks):
            return _blocks(blocks)
        case Paragraph(text) if text:  # names do not hyphenate, and would run into the margin
            return "\n".join([r"\begin{sloppypar}", escape(text), r"\end{sloppypar}"])
        case Code():
            return r"\\".join(rf"\texttt{{{escape(line)}}}" for line in block.lines)
        case Bullets(items) if items:
            return "\n".join([r"\begin{itemize}", *map(_item, items), r"\end{itemize}"])
        case Table(rows, caption) if len(rows) > 1:
            return _table([list(map(text_of, row)) for row in rows], caption)
        case Figures(as_text=Table(verbatim=False) as table):
            return _block(table)
    return ""


def _item(item: str | Row) -> str:
    if isinstance(item, str):
        return rf"\item {escape(item)}"
    return rf"\item \textbf{{{escape(item.label)}.}} {escape(item.text)}"


def _table(rows: list[list[str]], caption: str) -> str:
    """A table that shrinks to the text's width, and continues in further floats if it is too long."""
    header, *body = rows
    first, *rest = _pages(body)
    continued = (_float(header, page, "Continued from the table before.") for page in rest)
    # Without \clearpage, LaTeX would stop at the limit of floats that can wait for a page.
    return "\n\\clearpage\n".join([_float(header, first, caption), *continued])


def _pages(body: list[list[str]]) -> list[list[list[str]]]:
    """Splits rows into pages. No page ends with a heading, and each begins with the current one."""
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
        heading = rf"\multicolumn{{{len(header)}}}{{l}}{{\itshape {escape(name)}}}"
        rows.append((" & ".join([escape(name), *map(_cell, cells)]) if cells else heading) + r" \\")
    lines = [
        r"\begin{table}",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        *([rf"\caption{{{escape(caption)}}}\smallskip"] if caption else []),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\toprule",
        " & ".join(map(escape, header)) + r" \\",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def escape(text: str) -> str:
    r"""Escapes text for LaTeX. A letter without a glyph would stop pdfLaTeX, so it is written as its code.

    >>> print(escape("Müller_β 中"))
    M\"{u}ller\_$\beta$ U+4E2D
    """
    apart = re.split("(?<=-)(?=-)", unicodedata.normalize("NFC", plain(text)))  # or they would join as a dash
    return "{}".join("".join(map(_sign, part)) for part in apart)


def _cell(cell: str) -> str:
    """A cell of numbers as mathematics, and any other as text."""
    if not re.fullmatch(r"[-+\d.,e ±\[\]]+", cell, re.ASCII):
        return escape(cell)
    cell = re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", cell)
    return "$" + re.sub(r",(?=\d)", "{,}", cell).replace("±", r"\pm").replace(" [", r"\ [") + "$"


def _sign(sign: str) -> str:
    if sign in _SIGNS or sign.isascii():
        return _SIGNS.get(sign, sign)
    letter, *marks = list(unicodedata.normalize("NFKD", sign))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return _sign(letter) if not marks and letter != sign else f"U+{ord(sign):04X}"
