"""Any text as LaTeX that every engine sets, and that runs no command."""

import re
import unicodedata

from bench.core.text import plain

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


def latex(text: str) -> str:
    r"""pdfLaTeX stops at a letter that it has no glyph for, so such a one is written as its code.

    >>> print(latex("Müller_β 中"))
    M\"{u}ller\_$\beta$ U+4E2D
    """
    apart = re.split("(?<=-)(?=-)", unicodedata.normalize("NFC", plain(text)))  # or they would join as a dash
    return "{}".join("".join(map(_sign, part)) for part in apart)


def figures(cell: str) -> str:
    """A cell of numbers as mathematics, and any other as text."""
    if not re.fullmatch(r"[-+\d.,e ±\[\]]+", cell, re.ASCII):
        return latex(cell)
    cell = re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", cell)
    return "$" + re.sub(r",(?=\d)", "{,}", cell).replace("±", r"\pm").replace(" [", r"\ [") + "$"


def _sign(sign: str) -> str:
    if sign in _SIGNS or sign.isascii():
        return _SIGNS.get(sign, sign)
    letter, *marks = list(unicodedata.normalize("NFKD", sign))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return _sign(letter) if not marks and letter != sign else f"U+{ord(sign):04X}"
