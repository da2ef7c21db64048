"""Finds the named numbers in a line of a program's output."""

import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeAlias

Figure: TypeAlias = tuple[str, float]  # a whole name, and one value of it

PARAMETERS = ("params", "parameters", "n_params", "num_params")  # the last word of a model's size

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)")
# A tqdm bar, whose numbers are rounded and may be drawn again after the last print.
_BAR = re.compile(r"(?:\d%\||\dit \[\d).*?(?:it/s|s/it|\w/s|s/\w+)[^\]]*\]")
_POWERS = {"k": 3, "K": 3, "M": 6, "B": 9, "G": 9, "T": 12}
_WORD = r"[^\W\d][\w/.@-]{0,80}+"
_NUMBER = r"""(?x:
    (?> (?P<count>\d{1,15}) / (?P<total>[1-9]\d{0,14})
      | (?P<plain> [-+]? (?i: nan | inf(?:inity)? | [1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?
                            | (?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)? ) )
        (?: \ ? (?P<unit>[kKMBGT]) (?! [\w/] | \s*[:=] | \ [-+.]?\d ) )? )  # in `0.5 T=4`, T is the next name
    (?! \w | [,./:-]\d )  # 0,5 and 12:30 are not the number that they begin with
)"""
_VALUE = rf"""(?x:
    (?: ["']?\s*+[:=]\s*+ (?:[\w.]++\()? (?:\[(?=[^,\s\]]++\]))? ["']?  # tensor([0.5]), but no longer list
      | (?P<ruled> \s*+[|│┃]\s*+ ) | (?P<spaced> (?<!\.) [ \t]++ ) )
    {_NUMBER}
    # Without a colon, a second number makes it a row of several values.
    (?(ruled) %? \s*+ (?: $ | [|│┃] (?!\s*[-+.]?\d) ) ) (?(spaced) (?! [ \t]+[-+.]?\d ) )
)"""
_START = r"(?<![\w/@-])(?<!\w\.)"
_WORDS_BEFORE = re.compile(rf"{_START}(?<!=)(?:{_WORD}(?<!\.) )+\Z")
# As in `Test set: loss 0.5` and `[val] loss=0.5`, where the split is part of each name on the line.
_SPLIT = re.compile(
    rf"{_START}(train(?:ing)?|val(?:id(?:ation)?)?|dev|eval(?:uation)?|test(?:ing)?)\b"
    r"(?: set| data| split| results?)?(?:\]|(?::| *[|│])(?= *(?:[^\W\d]|\Z)))",
    re.IGNORECASE,
)
_SIZE_FIRST = re.compile(rf"{_NUMBER} +(?P<name>(?:[\w-]+ )?(?:{'|'.join(PARAMETERS)}))")
_BETWEEN_CELLS = re.compile(r"[|│┃\t]| {2,}")
_LONGEST_NAME = 120


def without_colour(text: str) -> str:
    return _ESCAPE.sub("", text)


def number_in(text: str) -> float | None:
    """The one number that a text is, if any.

    >>> [number_in(text) for text in ("1,234", "9.9 M", "3/4", "99%", "0,5")]
    [1234.0, 9900000.0, 0.75, 99.0, None]
    """
    found = re.fullmatch(f"{_NUMBER} ?%?", text.strip())
    return found and _value(found)


class LineParser:
    """Reads the lines of one stream in order, and remembers the header of a table for its rows.

    >>> LineParser().figures("step 3: train loss 0.7, val loss: tensor(0.5000, grad_fn=<Mean>)")
    [('step', 3.0), ('train loss', 0.7), ('val loss', 0.5)]
    """

    def __init__(self, wanted: Collection[str] = ()):
        """Sets up the parser. A name that contains numbers or brackets is found only if it is `wanted`."""
        names = "|".join([*map(re.escape, sorted(wanted, key=len, reverse=True)), _WORD])
        self._pattern = re.compile(f"{_START}(?P<name>{names}){_VALUE}")
        self.header: Sequence[str] = ()

    def figures(self, line: str) -> list[Figure]:
        line = _BAR.sub(" ", line).strip()
        if line.startswith("{"):
            try:
                return list(flattened(json.loads(line, parse_int=float), with_lists=False))
            except (ValueError, RecursionError):
                pass  # such as a dict as Python prints it
        if size := _SIZE_FIRST.fullmatch(line):  # as in Lightning's summary
            return [(size["name"], _value(size))]
        cells = [cell for cell in map(str.strip, _BETWEEN_CELLS.split(line)) if cell]
        return self._row(cells) or list(self._named(line)) or self._note_header(cells)

    def _named(self, line: str) -> Iterator[Figure]:
        end, split = 0, ""
        for found in self._pattern.finditer(line):
            between = line[max(end, found.start() - _LONGEST_NAME) : found.start()]
            split = [split, *_SPLIT.findall(between)][-1]
            before = _WORDS_BEFORE.search(between)
            name, end = (before[0] if before else "") + found["name"], found.end()
            yield name if name.lower().startswith(split.lower()) else f"{split} {name}", _value(found)

    def _row(self, cells: Sequence[str]) -> list[Figure]:
        """The metrics in a row under the last header. A label in the first cell is put before each name."""
        if len(cells) != len(self.header) or not cells:
            return []
        label = cells[0] if cells[0][0].isalpha() else ""
        values = list(map(number_in, cells))
        rest = zip(cells[1:], values[1:], strict=True)
        is_row = all(value is not None or cell[0].isdigit() or cell == "-" for cell, value in rest)
        if not is_row or label.endswith((":", "=")) or (label and len(cells) == 2):  # it needs no header
            return []
        named = zip(self.header, values, strict=True)
        return [(f"{label} {name}".strip(), value) for name, value in named if value is not None]

    def _note_header(self, cells: Sequence[str]) -> list[Figure]:
        if len(cells) > 1 and all(cell[0].isalpha() and ": " not in cell for cell in cells):
            self.header = cells
        return []


def flattened(content: Any, with_lists: bool, name: str = "") -> Iterator[Figure]:
    """The numbers in decoded JSON, under dotted names. The items of a list share its name.

    >>> list(flattened({"val": {"loss": 0.25}, "note": "loss=9"}, with_lists=False))
    [('val.loss', 0.25)]
    """
    if isinstance(content, dict):
        for key, value in content.items():
            yield from flattened(value, with_lists, f"{name}.{key}" if name else key)
    elif isinstance(content, list) and with_lists:
        for item in content:
            yield from flattened(item, with_lists, name)
    elif content is None or isinstance(content, float):  # strict JSON spells NaN as null
        yield name, math.nan if content is None else content
    elif isinstance(content, str) and (value := number_in(content)) is not None:
        yield name, value


def _value(found: re.Match[str]) -> float:
    if found["total"]:
        return int(found["count"]) / int(found["total"])
    value = float(found["plain"].replace(",", ""))
    return float(f"{value * 10 ** _POWERS[found['unit']]:.15g}") if found["unit"] else value
