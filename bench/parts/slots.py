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

Part: TypeAlias = Callable[..., Any]
"""A swappable part of a model: a Flax module's class, or a function of the input arrays."""


class Slot(nn.Module):
    """A place in a model for a swappable part, which it runs under the slot's own name.

    Flax derives a layer's initial weights from its path, so swapping a part changes no other layer's weights.

    Call it as `slot(*inputs, **offers)`. The part receives the input arrays, and each keyword in `offers`
    that it has an argument for and has not bound itself. `training` is also offered under its other common
    names, such as `deterministic`.

    Attributes:
        part: A Flax module's class, or a function of the input arrays.
        results: The number of arrays that the part returns. They must have the shapes of its first inputs.
    """

    part: Part
    results: int = 1

    @nn.compact
    def __call__(self, *inputs: Array, **offers: Any) -> Any:
        place = "/".join(name for name in self.path if not name[:1].isupper())  # without Flax's own names
        if not callable(self.part):
            raise InputError(
                f"{place} must be a Flax module's class or a function of its input, not {self.part!r}."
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
                f"{place} is given {counted(len(inputs), 'array')}, and any of {listed(list(offers))} "
                f"that it names, but its arguments do not match: {error}.{definition_line(self.part)}"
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
    """A view of a dict, since Flax would make a frozen copy of a plain dict in a module's field."""
    if not isinstance(value, dict):
        return value
    view = UserDict[str, Any]()
    view.data = value
    return view
