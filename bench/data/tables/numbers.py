"""Numbers as people write them: decimal commas, thousands marks, percentages and words for "missing"."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError

Texts = NDArray[Any]  # of NumPy's StringDType

UNCALCULATED = "#UNCALCULATED"  # stands for a workbook's formula that was saved without its value

_COMMON_MISSING = ("", "NA", "N/A", "null", "None", "-", "?")
_MISSING = {word.lower() for word in _COMMON_MISSING} | {"#n/a", "<na>", "n.a.", "--", "–", "—", "."}
_TYPOGRAPHY = str.maketrans("−–－．，％\u00a0\u202f\u2009’", "---.,%   '", "\u200b\u200e\u200f\ufeff")
_OTHER_MARK = {".": ",", ",": "."}
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
        r"|[+-]?(?:nan|inf|infinity)",
        re.IGNORECASE,
    )
    for mark, other in _OTHER_MARK.items()
}
_THOUSANDS = re.compile(r"'?[-+−–]?[1-9]\d{0,2}\.\d{3}")
_HUNDREDS = re.compile(r"'?[-+−–]?[1-9]\d\d")


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def any_reading(cell: str) -> float | None:
    """A cell's value where only its rough size matters, or None. A dot is taken for the decimal mark."""
    return next((value for value in _readings(cell).values() if not math.isnan(value)), None)


def has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """The decimal marks that these cells prove: 0,5 and 1.234,5 prove a comma, and 1,234 proves nothing."""
    return frozenset(mark for readings in map(_readings, cells) if len(readings) == 1 for mark in readings)


def parse_numbers(
    cells: Texts,
    place: Callable[[int], str],
    *,
    decimal: str | None,
    marks_nearby: frozenset[str],
    separator: str | None,
    missing_option: str | None = None,
) -> NDArray[np.float64]:
    """A column's values, with NaN where one is missing.

    Args:
        place: Names the row and column of a cell, for messages.
        decimal: The decimal mark, where the user stated it.
        marks_nearby: The decimal marks that the rest of the table proves.
        separator: The character between the fields, where the table was text.
        missing_option: The caller's option for words that mark a missing value, for messages.
    """
    usual = frozenset(decimal or marks_nearby or (".," if _may_be_thousands(cells, separator) else "."))
    if len(usual) == 1 and (values := _parse_plain(cells, *usual)) is not None:
        return values

    texts: list[str] = cells.tolist()
    readings = {text: _readings(text) for text in dict.fromkeys(texts) if not is_missing(text)}
    proofs = {text: mark for text, found in readings.items() if len(found) == 1 for mark in found}
    marks = frozenset(decimal or proofs.values()) or usual
    # Beside 0,5 a cell 1.234 may be a typing error. Only beside 1.234,5 is it surely a thousand.
    grouped = bool(decimal) or any(_OTHER_MARK[mark] in text for text, mark in proofs.items())
    in_percent = any(text.endswith("%") for text in readings)

    def value_of(text: str) -> float:
        found = {mark: value for mark, value in readings[text].items() if decimal in (None, mark)}
        if not found and text == UNCALCULATED:
            problem = "is a formula without a value. Open the file in a spreadsheet program, and save it."
        elif not found:
            problem = "is not a number" + (f" with the decimal mark {decimal!r}" if decimal else "")
            problem += (
                ". Correct it, leave the cell empty if there is no value, or name a row that is no data in "
            )
            problem += "`summary_rows` (--summary-rows)."
            if missing_option:
                problem += f" If it marks a missing value, set {missing_option}={text!r:.60}."
        elif in_percent and not text.endswith("%") and math.isfinite(min(found.values())):
            problem = "has no percent sign, while others in its column do. Write them all alike."
        elif len(set(map(repr, found.values()))) == 1:
            return min(found.values())
        elif len(marks) == 1 and (grouped or min(marks) in text):
            return found[min(marks)]
        else:
            problem = (
                f"could mean {min(found.values(), key=abs):g} or {max(found.values(), key=abs):g}. "
                "Set `decimal` to the decimal mark, '.' or ','."
            )
        raise InputError(f"{place(texts.index(text))}: {text!r:.60} {problem}")

    value_by_text = {text: value_of(text) for text in readings}
    return np.array([value_by_text.get(text, math.nan) for text in texts], dtype=float)


def _may_be_thousands(cells: Texts, separator: str | None) -> bool:
    """Whether 1.252 may be 1252: semicolons go with decimal commas, and 735 beside it has no decimals."""
    if separator is None:
        return False
    dotted = np.strings.find(cells, ".") >= 0
    return (
        bool(dotted.any())
        and all(_THOUSANDS.fullmatch(text) or is_missing(text) for text in cells[dotted])
        and (separator == ";" or any(map(_HUNDREDS.fullmatch, cells[~dotted])))
    )


def _parse_plain(cells: Texts, mark: str) -> NDArray[np.float64] | None:
    """Parses a column of only digits, one decimal mark and gaps quickly. None for any other column."""
    # Python's own parser would read 1_000.
    if any((np.strings.find(cells, sign) >= 0).any() for sign in (_OTHER_MARK[mark], "_")):
        return None
    present = ~np.logical_or.reduce([cells == word for word in _COMMON_MISSING])
    pointed = cells if mark == "." else np.strings.replace(cells, mark, ".")
    values = np.full(len(cells), math.nan)
    try:
        values[present] = pointed[present].astype(float)
    except ValueError:
        return None
    return values


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    text = (cell if cell.isascii() else cell.translate(_TYPOGRAPHY).replace("∞", "inf")).removeprefix("'")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    digits = text.replace(" ", "").replace("'", "")
    return {
        mark: float(digits.replace(_OTHER_MARK[mark], "").replace(mark, ".")) / scale
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }
