"""Formats numbers and users' names as text that is safe wherever it is shown."""

import math
import re
import shlex
import sys
import unicodedata
from collections.abc import Mapping, Sequence


def number(value: float | None, digits: int = 3) -> str:
    """A number to `digits` significant digits. Rounding comes first, so 999.7 is written like 1,000."""
    if value is None or math.isnan(value):
        return "n/a"
    size = abs(_rounded(value, digits))
    if 0 < size < 1e-2:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        return f"{mantissa}e{int(exponent)}"
    return f"{value:,.0f}" if size >= 10**digits and abs(value) < 1e9 - 0.5 else f"{value:.{digits}g}"


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def signed(value: float | None, digits: int = 3) -> str:
    return ("+" if value and value > 0 else "") + number(value, digits)


def percent(fraction: float | None) -> str:
    """A fraction as a signed percentage, with one decimal below 10%."""
    if fraction is None:
        return "n/a"
    return f"{100 * fraction:+.{1 if abs(fraction) < 0.0995 else 0}f}%" if fraction else "0%"


def p_text(p_value: float | None) -> str:
    """A p-value to two digits, or to as many as show on which side of 0.05 it lies."""
    if p_value is None:
        return ""
    digits = next((digits for digits in range(2, 7) if _rounded(p_value, digits) != 0.05), 2)
    return f"{p_value:.{digits}g}".replace("e-0", "e-")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def with_spread(mean: float | None, spread: float | None) -> str:
    """`mean ± spread`. The mean has digits down to the spread's first, as in 0.9993 ± 0.0002."""
    if mean is None or spread is None:
        return number(mean)
    spread = _rounded(spread, 2) if spread < 1 else spread
    gap = math.floor(math.log10(abs(mean))) - math.floor(math.log10(spread)) if mean and spread > 0 else 0
    return f"{number(mean, min(max(3, gap + 1), 7))} ± {number(spread, 2)}"


def plain(text: object) -> str:
    """The text with control characters escaped, so that a name cannot move the cursor or break a table."""
    return "".join(
        repr(sign)[1:-1] if unicodedata.category(sign) in ("Cc", "Cf", "Cs", "Zl", "Zp") else sign
        for sign in str(text)
    )


def quoted(word: str) -> str:
    """A command's argument, quoted for this platform's shell: a POSIX one, or cmd.exe on Windows."""
    if sys.platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # Backslashes are escapes only before a quote. A doubled quote, unlike \", keeps cmd.exe in the string.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def one_line(text: object, most: int = 300) -> str:
    joined = " ".join(str(text).split())
    return joined if len(joined) <= most else f"{joined[: most - 3]}..."


def shortened(name: str, most: int) -> str:
    """A name with its middle cut out, since what tells two names apart is often at the end."""
    half = (most - 3) // 2
    return name if len(name) <= most else f"{name[:half]}...{name[-half:]}"


def listed(words: Sequence[str], last: str = "and") -> str:
    """The words joined as in `a, b and c`."""
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def some(names: Sequence[str], most: int = 10) -> str:
    """The first few names, joined by `listed`, and how many more there are."""
    return listed([*names[:most], *[f"{len(names) - most} more"] * (len(names) > most)])


def settings(setting: Mapping[str, object] | None) -> str:
    """A setting as `lr=0.01, width=64`."""
    return ", ".join(f"{name}={label(value)}" for name, value in (setting or {}).items())


def label(value: object) -> str:
    """A value in a few words: a function or class by its name, never by its address."""
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))


def readable_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.0f} TB" if size >= 100 else f"{size:.3g} TB"
