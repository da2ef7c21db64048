"""The flag that tells a model whether it is training, under each of its common names."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import flax.linen as nn

_TRUE_IN_TRAINING = ("training", "train", "is_training", "is_train", "training_mode", "train_mode")
_FALSE_IN_TRAINING = ("deterministic", "inference", "is_eval", "eval_mode", "use_running_average")
_MODE_WORD = re.compile(
    r"(^|_)(is)?(train(ing)?|eval(uate|uating|uation)?|test(ing)?|infer(ence)?|deterministic|stochastic)(_|$)"
    r"|^(enable|apply)_(dropout|noise)$|^use_running_",
    re.IGNORECASE,
)
_unset: ContextVar[list[str] | None] = ContextVar("unset modes", default=None)


def mode_flags(training: bool) -> dict[str, bool]:
    return dict.fromkeys(_TRUE_IN_TRAINING, training) | dict.fromkeys(_FALSE_IN_TRAINING, not training)


def looks_like_mode(name: str, default: object) -> bool:
    """Whether an argument looks like a training flag, such as `evaluating=True` or `phase="train"`."""
    if isinstance(default, str):
        return bool(_MODE_WORD.fullmatch(default))
    return isinstance(default, bool) and bool(_MODE_WORD.search(name))


@contextlib.contextmanager
def unset_modes() -> Iterator[list[str]]:
    """Collects the arguments that look like a mode and that a call left at their default.

    It sees the model's own call and, in linen, those of the modules inside it.
    """

    def intercept(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if context.method_name == "__call__" and not type(context.module).__module__.startswith("flax."):
            note_call(context.module.__call__, args, kwargs)
        return method(*args, **kwargs)

    found: list[str] = []
    token = _unset.set(found)
    try:
        with nn.intercept_methods(intercept):
            yield found
    finally:
        _unset.reset(token)


def note_call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    if (found := _unset.get()) is None:
        return
    owner = type(function.__self__).__name__ if inspect.ismethod(function) else "apply"
    found += [
        f"`{name}={parameter.default!r}` of {owner}"
        for name, parameter in list(inspect.signature(function).parameters.items())[len(args) :]
        if name not in kwargs and looks_like_mode(name, parameter.default)
    ]
