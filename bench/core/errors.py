"""The errors that bad input raises, and checks that raise them with a helpful message."""

import contextlib
import difflib
import functools
import importlib
import inspect
import linecache
import math
import os
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral, Real
from pathlib import Path
from types import ModuleType
from typing import Any

# Maps words in an exception's type or text to what the model's author most likely has to change.
_REMEDIES = {
    "TracerBoolConversionError": "Python's `if` cannot see an array's value. Use jnp.where, or take the "
    "hyperparameter out of `traced`.",
    "TracerArrayConversionError": "NumPy cannot take the model's arrays. Use jax.numpy.",
    "ConcretizationTypeError": "An array cannot become a Python number here. Keep it an array, or take the "
    "hyperparameter out of `traced`.",
    "unbound axis name": 'The axis of the batch is named "batch".',
    "Idea.__init__() got an unexpected": "The hooks are optimizer, schedule, loss, objective, aux_loss, "
    "augment, init, after_step, eval_params, ema, tied and frozen. A hyperparameter like batch_size goes in "
    "`grid` or `fixed`.",
    "AssignSubModuleError": "Put @nn.compact above `__call__`.",
    "contracting dimensions": "A model sees one sequence, (time, features), and a cell one step of it, with "
    "no batch axis. Equinox's layers take one step: map them over time with jax.vmap.",
}
_NNX_REMEDY = "This Flax's nnx does not load on this JAX. Run `pip install -U flax`, or use flax.linen."


class InputError(ValueError):
    """An argument, a file or the user's code cannot be used. The message names the cause and the fix."""


class TooLarge(InputError):
    """A run that cannot fit in memory."""

    def __init__(self, message: str, needed_bytes: int = 0):
        super().__init__(message)
        self.needed_bytes = needed_bytes


class Dropped(Exception):
    """A screen stopped training an idea that was too far behind the baseline."""


class Unloadable(InputError):
    """A file from which no idea can be loaded."""


class MissingPackage(InputError, ImportError):
    """An optional dependency is not installed."""


def import_optional(module: str, purpose: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or raises an `InputError` that says how to install it.

    Args:
        module: The module to import. The message also gives it as the package to install.
        purpose: What needs the module, as the subject of the message, such as "The track mnist1d".
        extra: The extra of pairedbench that installs it.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingPackage(
            f"{purpose} needs {module}. Run `pip install {module}`, or in a clone of pairedbench "
            f'`pip install ".[{extra}]"`.'
        ) from error


def is_exhaustion(error: BaseException | None) -> bool:
    """Whether an error, or one that caused it, means that memory ran out."""
    if error is None:
        return False
    from_xla = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("RESOURCE_EXHAUSTED", "Out of memory")
    )
    return from_xla or isinstance(error, MemoryError | TooLarge) or is_exhaustion(error.__cause__)


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for an unknown name, which suggests the nearest known name and lists them all."""
    names = sorted(set(known))
    by_lowercase = {option.lower(): option for option in names}
    nearest = difflib.get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return InputError(f"Unknown {kind} {name!r}.{hint} {choices}")


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Raises `InputError` unless the value of the option `name` is one of `choices`."""
    if value not in choices:
        raise unknown(name, value, choices)


def require_arguments(names: Iterable[str], function: Callable[..., Any], apart: Sequence[str] = ()) -> None:
    known = inspect.signature(function).parameters.keys() - apart
    for name in sorted({*names} - known):
        raise unknown("option", name, known)


def require_switch(name: str, value: object) -> None:
    """Raises `InputError` unless the value of the option `name` is True or False."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    """Raises `InputError` unless the value of the option `name` is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_number(name: str, value: object, *, zero: bool = False) -> None:
    """Raises `InputError` unless a value is a finite, positive number.

    Args:
        name: The option's name, for the message.
        value: The value to check.
        zero: Whether 0 is allowed too.
    """
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        raise InputError(f"{name} must be a number {'of at least' if zero else 'above'} 0, not {value!r}.")


@contextlib.contextmanager
def blamed_on(subject: str, function: Callable[..., Any] | None = None) -> Iterator[None]:
    """Turns an exception in the user's code into an `InputError` that points at their line.

    If the traceback has no line of the user's, the error points at the definition of `function`.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        place = _place_of(error) or definition_line(function)
        raise InputError(
            f"{subject} failed with {type(error).__name__}: {cause}{place}{_remedy_for(error)}"
        ) from error


@contextlib.contextmanager
def located() -> Iterator[None]:
    """Adds the user's line to an `InputError` that their call into pairedbench raised."""
    try:
        yield
    except InputError as error:
        if "\n  at " in str(error):
            raise
        raise InputError(f"{error}{_place_of(error)}") from error


def _remedy_for(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    if any(frame.name == "<module>" and "/flax/nnx/" in Path(frame.filename).as_posix() for frame in frames):
        return f"\n  {_NNX_REMEDY}"
    text = f"{type(error).__name__} {error}"
    return next((f"\n  {remedy}" for words, remedy in _REMEDIES.items() if words in text), "")


def _place_of(error: Exception) -> str:
    if isinstance(error, SyntaxError) and error.text:
        return f"\n  at {error.filename}:{error.lineno}: {error.text.strip()}"
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.line and _is_users(frame.filename)
    ]
    return f"\n  at {own[-1].filename}:{own[-1].lineno}: {own[-1].line}" if own else ""


def definition_line(function: Any) -> str:
    """The line that defines a user's function, to append to a message. Empty for a library's function."""
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(
        inspect.unwrap(function.__call__ if isinstance(function, type) else function), "__code__", None
    )
    line = code and _is_users(code.co_filename) and linecache.getline(code.co_filename, code.co_firstlineno)
    return f"\n  at {code.co_filename}:{code.co_firstlineno}: {line.strip()}" if code and line else ""


def _is_users(filename: str) -> bool:
    libraries = (
        f"{Path(__file__).parents[1]}{os.sep}",  # with the separator, or a user's benchmarks/ would match
        "<frozen",
        *(sysconfig.get_path(n) for n in ("stdlib", "purelib")),
    )
    return not filename.startswith(libraries) and "-packages" not in filename
