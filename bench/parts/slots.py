"""Places in a model where a part can be swapped."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import flax.linen as nn
from jax import Array

from bench.core.errors import InputError
from bench.core.modes import mode_flags

Part: TypeAlias = Callable[..., Any]  # a Flax module's class, or a function of the stream


class Slot(nn.Module):
    """Runs a part under a name of the slot's own.

    Flax derives a layer's initial weights from its path, so no choice of part changes another layer's.
    A part is given those of `offers` that it names and has not bound itself, and the mode likewise.
    """

    part: Part

    @nn.compact
    def __call__(self, x: Array, **offers: Any) -> Array:
        if not callable(self.part):
            raise InputError(
                f"{self.name} must be a Flax module's class or a function of the stream, not {self.part!r}."
            )
        if "training" in offers:
            offers |= mode_flags(offers["training"])
        layer = self.part
        maker = layer.func if isinstance(layer, functools.partial) else layer
        if isinstance(maker, type):
            layer = layer(**_wanted(layer, offers))
        elif isinstance(layer, nn.Module):
            raise InputError(
                f"{self.name} got a module that is built already, which all blocks would share. "
                f"Pass its class, or functools.partial({type(layer).__name__}, ...)."
            )
        y = layer(x, **_wanted(layer, offers))
        if getattr(y, "shape", None) != x.shape:
            came = f"the shape {y.shape}" if hasattr(y, "shape") else f"a {type(y).__name__}"
            raise InputError(f"{self.name} must keep the stream's shape {x.shape}, but it returned {came}.")
        return y


def _wanted(function: Part, offers: dict[str, Any]) -> dict[str, Any]:
    named = inspect.signature(function).parameters.keys() - getattr(function, "keywords", {}).keys()
    return {name: value for name, value in offers.items() if name in named}
