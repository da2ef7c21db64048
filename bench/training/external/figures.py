"""Reads named figures out of a program's output, however long that is."""

import json
import math
import re
from collections.abc import Collection, Iterator
from typing import Any

TAIL_BYTES = 16_384
LONGEST_LINE = 262_144  # bytes; a longer one is read in overlapping pieces

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)")
# tqdm's, whose figures are rounded and may be drawn again after the last print.
_BAR = re.compile(r"(?:\d%\||\dit \[\d).*?(?:it/s|s/it|\w/s|s/\w+)[^\]]*\]")
_NAME = r"[^\W\d][\w/.@-]{0,80}+"
_VALUE = r"""
    ["']?\s*+[:=]\s*+ (?:[\w.]++\()? (?:\[(?=[^,\s\]]++\]))? ["']?  # as in tensor([0.5]), but no longer list
    (?P<value> [-+]? (?> nan | inf(?:inity)? | [1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?
                       | (?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)? ) )
    (?! \w | [,./:-]\d )  # 1.2M, 0,5, 3/10 and 12:30 are not the number that they begin with
"""


def figures_in(line: str, wanted: Collection[str] = ()) -> dict[str, float]:
    """The last value of each name. A name with spaces or brackets in it is found only if it is `wanted`.

    >>> figures_in("epoch=3 val_loss: tensor(0.5000, grad_fn=<Mean>)")
    {'epoch': 3.0, 'val_loss': 0.5}
    >>> figures_in('{"val": {"loss": 0.25}, "note": "loss=9"}')
    {'val.loss': 0.25}
    """
    line = _BAR.sub(" ", _ESCAPE.sub("", line)).strip()
    if line.startswith("{"):
        try:
            return dict(_flattened(json.loads(line, parse_int=float)))
        except (ValueError, RecursionError):
            pass  # such as a dict as Python prints it
    names = "|".join([*map(re.escape, sorted(wanted, key=len, reverse=True)), _NAME])
    found = re.finditer(rf"(?<![\w/@-])(?<!\w\.)(?P<name>{names})(?xi:{_VALUE})", line)
    return {each["name"]: float(each["value"].replace(",", "")) for each in found}


def _flattened(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in content.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is None or isinstance(value, float):  # strict JSON spells NaN as null
            yield prefix + name, math.nan if value is None else value


class FigureReader:
    """Takes one stream piece by piece. It keeps the wanted figures, and the stream's end."""

    def __init__(self, wanted: Collection[str]):
        self._wanted, self._found = wanted, dict[str, float]()
        self._open_line = self._tail = b""

    def feed(self, piece: bytes) -> None:
        self._tail = (self._tail + piece)[-TAIL_BYTES:]
        lines, _, self._open_line = (self._open_line + piece.replace(b"\r", b"\n")).rpartition(b"\n")
        self._search(lines)
        if len(self._open_line) > LONGEST_LINE:
            self._search(self._open_line)
            self._open_line = self._open_line[-TAIL_BYTES:]

    def figures(self) -> dict[str, float]:
        """Once the stream has ended: the wanted ones, and all others that stand near its end."""
        self._search(self._open_line)
        lines = self._tail.decode(errors="replace").splitlines()[len(self._tail) == TAIL_BYTES :]
        return {name: value for line in lines for name, value in figures_in(line).items()} | self._found

    @property
    def tail(self) -> str:
        """As a terminal would have left it."""
        lines = _ESCAPE.sub("", self._tail.decode(errors="replace")).split("\n")
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).strip()

    def _search(self, lines: bytes) -> None:
        """From the end, so that a flood of output costs little more than reading it."""
        for name in self._wanted:
            mark, end = name.rpartition(".")[2].encode(errors="replace"), len(lines)
            while end > 0 and (at := lines.rfind(mark, 0, end)) >= 0:
                end = lines.rfind(b"\n", 0, at) + 1
                line = lines[end : stop if (stop := lines.find(b"\n", at)) >= 0 else None]
                if name in (found := figures_in(line.decode(errors="replace"), self._wanted)):
                    self._found[name] = found[name]
                    break
