"""A model whose construction waits for a seed's key and the size of the track's inputs."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jax import Array

from bench.core.types import Setting

_RANDOMNESS = frozenset({"rngs", "key"})
_SUPPLIED = _RANDOMNESS | {"in_features"}


@dataclass(frozen=True)
class Blueprint:
    """A constructor with its hyperparameters. Creating a blueprint initialises no weights."""

    constructor: Callable[..., Any]
    hyperparameters: Setting

    @property
    def draws_weights(self) -> bool:
        return bool(supplied_to(self.constructor) & _RANDOMNESS)

    def construct(self, key: Array | None, in_features: int) -> Any:
        wanted = supplied_to(self.constructor)
        offers: dict[str, Any] = {"key": key, "in_features": in_features}
        if "rngs" in wanted:
            from flax import nnx  # only on demand, since some versions fail on a newer JAX

            offers["rngs"] = nnx.Rngs(key)
        return self.constructor(**self.hyperparameters, **{name: offers[name] for name in wanted})


def model_or_blueprint(constructor: Callable[..., Any], hyperparameters: Setting) -> Any:
    if supplied_to(constructor):
        return Blueprint(constructor, hyperparameters)
    return constructor(**hyperparameters)


def supplied_to(constructor: Callable[..., Any]) -> set[str]:
    """The constructor's arguments that pairedbench supplies. A default makes one a hyperparameter."""
    return {
        name
        for name, parameter in signature_of(constructor).parameters.items()
        if name in _SUPPLIED and (parameter.default is parameter.empty or parameter.default is None)
    }


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(_revealed(function))


def _revealed(function: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in whose signature shows a class's own arguments, which a metaclass's `__call__` hides."""
    if isinstance(function, functools.partial):
        return functools.partial(_revealed(function.func), *function.args, **function.keywords)
    if isinstance(function, type) and type(function).__call__ is not type.__call__:
        return functools.partial(inspect.getattr_static(function, "__init__"), None)
    return function
