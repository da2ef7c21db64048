"""The one error that bad input raises, and the checks that word it."""

import contextlib
import difflib
import math
import sysconfig
import traceback
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral, Real
from pathlib import Path


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the fix."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    by_lowercase = {option.lower(): option for option in names}
    nearest = difflib.get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return InputError(f"Unknown {kind} {name!r}.{hint} {choices}")


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise unknown(name, value, choices)


def require_switch(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_number(name: str, value: object, *, zero: bool = False) -> None:
    """Refuses anything but a finite number above zero, or from zero on where `zero` allows it."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        raise InputError(f"{name} must be a number {'of at least' if zero else 'above'} 0, not {value!r}.")


@contextlib.contextmanager
def blamed_on(subject: str) -> Iterator[None]:
    """Turns a failure of the user's code into bad input, with the line of theirs that it came from."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{subject} failed with {type(error).__name__}: {cause}{_place_of(error)}"
        ) from error


def _place_of(error: Exception) -> str:
    libraries = (
        str(Path(__file__).parent),
        "<frozen",
        *(sysconfig.get_path(n) for n in ("stdlib", "purelib")),
    )
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(libraries) and frame.line]
    return f"\n  at {own[-1].filename}:{own[-1].lineno}: {own[-1].line}" if own else ""
