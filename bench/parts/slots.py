"""Places in a model where a part can be swapped."""

import functools
import inspect
from collections import UserDict
from collections.abc import Callable
from typing import Any, TypeAlias

import flax.linen as nn
from jax import Array

from bench.core.errors import InputError, definition_line
from bench.core.modes import mode_flags
from bench.core.text import counted, listed

Part: TypeAlias = Callable[..., Any]  # a Flax module's class, or a function of the stream


class Slot(nn.Module):
    """Runs a part under a name of the slot's own.

    Flax derives a layer's initial weights from its path, so no choice of part changes another layer's.
    A part is given those of `offers` that it names and has not bound itself, and the mode likewise.

    Attributes:
        results: How many arrays the part returns, in the shapes of its first inputs.
    """

    part: Part
    results: int = 1

    @nn.compact
    def __call__(self, *inputs: Array, **offers: Any) -> Any:
        place = "/".join(name for name in self.path if not name[:1].isupper())  # without Flax's own names
        if not callable(self.part):
            raise InputError(
                f"{place} must be a Flax module's class or a function of the stream, not {self.part!r}."
            )
        if "training" in offers:
            offers |= mode_flags(offers["training"])
        layer, fields = self.part, {}
        maker = layer.func if isinstance(layer, functools.partial) else layer
        if isinstance(maker, type):
            fields = {name: _unfrozen(value) for name, value in _wanted(layer, offers).items()}
            layer = layer(**fields)
        elif isinstance(layer, nn.Module):
            raise InputError(
                f"{place} got a module that is built already, which all blocks would share. "
                f"Pass its class, or functools.partial({type(layer).__name__}, ...)."
            )
        signature = inspect.signature(layer)
        # Flax's layers take a flag such as `deterministic` in either place, and refuse it in both.
        given = [
            name for name, each in signature.parameters.items() if name in fields and each.default is None
        ]
        keywords = {
            name: each for name, each in _wanted(layer, offers, len(inputs)).items() if name not in given
        }
        try:
            signature.bind(*inputs, **keywords)
        except TypeError as error:
            raise InputError(
                f"{place} is given {counted(len(inputs), 'array')}, and those of {listed(list(offers))} "
                f"that it names, but that does not fit: {error}.{definition_line(self.part)}"
            ) from None
        returned = layer(*inputs, **keywords)
        outputs = returned if self.results > 1 and isinstance(returned, tuple | list) else [returned]
        wanted = [each.shape for each in inputs[: self.results]]
        if [getattr(each, "shape", None) for each in outputs] != wanted:
            came = (
                f"the shape {y.shape}" if hasattr(y, "shape") else f"a {type(y).__name__}" for y in outputs
            )
            raise InputError(
                f"{place} must keep the shape {' and '.join(map(str, wanted))} that it was given, but it "
                f"returned {' and '.join(came)}.{definition_line(self.part)}"
            )
        return returned


def _wanted(function: Part, offers: dict[str, Any], inputs: int = 0) -> dict[str, Any]:
    """The offers that a function names after its first `inputs` arguments."""
    named = {*list(inspect.signature(function).parameters)[inputs:]} - getattr(
        function, "keywords", {}
    ).keys()
    return {name: value for name, value in offers.items() if name in named}


def _unfrozen(value: Any) -> Any:
    """Flax would make a frozen copy of a dict in a module's field, so it gets a view of that dict."""
    if not isinstance(value, dict):
        return value
    view = UserDict[str, Any]()
    view.data = value
    return view
