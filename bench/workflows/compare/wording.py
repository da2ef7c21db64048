"""The lines of plain text that `compare` and `audit` share."""

import json
import sys
import textwrap
from collections.abc import Iterable
from typing import Any, Protocol

from bench.core.text import number, plain
from bench.core.warning import ResultWarning
from bench.stats.contrast import Contrast, Interval
from bench.stats.paired import Comparison

_WIDTH = 100


class Result(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def printable(result: Result, *, as_json: bool) -> str:
    """The result for standard output, with the letters that its encoding lacks as escapes."""
    if as_json:
        return json.dumps(result.to_dict(), indent=2, allow_nan=False)
    encoding = sys.stdout.encoding or "utf-8"
    return str(result).encode(encoding, "backslashreplace").decode(encoding)


def labelled(label: str, text: str) -> str:
    return textwrap.fill(
        plain(text), _WIDTH, initial_indent=f"  {plain(label):<13} ", subsequent_indent=" " * 16
    )


def statistics_lines(contrast: Contrast) -> list[str]:
    level = f"{100 * (1 - contrast.alpha):.4g}% interval"
    difference = f"{_signed(contrast.delta_mean)} (idea minus baseline)"
    lines = [labelled("difference", difference + _bounds(level, contrast.ci95, percent=False))]
    if contrast.relative_change is not None:
        change = f"{contrast.relative_change:+.1%}" + _bounds(level, contrast.relative_ci95, percent=True)
        lines.append(labelled("relative", change))
    paired = isinstance(contrast, Comparison)
    test = f"{'exact' if contrast.p_exact else 'sampled'} {'sign-flip' if paired else 'permutation'} test"
    lines.append(labelled("p-value", f"{contrast.p_value:.5g} ({test}, two-sided)"))
    if isinstance(contrast, Comparison):
        lines.append(labelled("idea wins", f"{contrast.idea_wins} of {contrast.n_pairs} seeds"))
    else:
        lines.append(labelled("idea wins", f"{contrast.probability_of_improvement:.0%} of all pairs of runs"))
    if contrast.mde80 is not None:
        lines.append(labelled("detectable", f"{number(contrast.mde80)} with 80% power"))
    if contrast.margin is not None:
        shown = "shown" if contrast.equivalent else "not shown"
        lines.append(
            labelled("equivalence", f"{shown} within {100 * contrast.margin:g}% of the baseline's mean")
        )
    return lines


def warning_lines(notices: Iterable[ResultWarning]) -> list[str]:
    lines = [
        textwrap.fill(
            plain(f"{notice.code}: {notice.message}"), _WIDTH, initial_indent="  ", subsequent_indent="    "
        )
        for notice in notices
    ]
    return ["", "Warnings", *lines] if lines else []


def _signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(value, 4)


def _bounds(level: str, interval: Interval | None, *, percent: bool) -> str:
    if interval is None:
        return ""
    low, high = (f"{end:+.1%}" if percent else _signed(end) for end in interval)
    return f", {level} [{low}, {high}]"
