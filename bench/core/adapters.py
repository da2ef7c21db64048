"""Turns what an idea builds into the internal form."""

import inspect
from collections import defaultdict
from typing import Any

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict
from jax import Array

from bench.core.model import Model, Network, Output, Weights
from bench.errors import InputError


def as_network(model: object) -> Network:
    if isinstance(model, Network):
        return model
    if isinstance(model, Model):
        return _from_functions(model)
    if isinstance(model, nn.Module):
        return _from_linen(model)
    raise InputError(
        f"An idea must build a Flax linen module or a bench.Model(init, apply), not a {type(model).__name__}."
    )


def _from_functions(model: Model) -> Network:
    def init(key: Array, *inputs: Any) -> Weights:
        return Weights(model.init(key, *inputs), {})

    def apply(weights: Weights, *inputs: Any, key: Array, training: bool) -> Output:
        return Output(model.apply(weights.params, *inputs), weights.state, {})

    return Network(init, apply)


def _mode_arguments(module: Any, training: bool) -> dict[str, Any]:
    """The training flag, under whichever of its usual names the module's call accepts."""
    spellings = {"training": training, "train": training, "deterministic": not training}
    accepted = inspect.signature(module.__call__).parameters
    return {name: value for name, value in spellings.items() if name in accepted}


def _from_linen(module: nn.Module) -> Network:
    def init(key: Array, *inputs: Any) -> Weights:
        # Flax draws every other stream from `params` where that stream has no key of its own.
        variables = dict(module.init(key, *inputs, **_mode_arguments(module, False)))
        variables.pop("intermediates", None)
        return Weights(variables.pop("params", {}), variables)

    def apply(weights: Weights, *inputs: Any, key: Array, training: bool) -> Output:
        y, changed = module.apply(
            {"params": weights.params, **weights.state},
            *inputs,
            rngs={"params": key, "dropout": jax.random.fold_in(key, 1)},
            mutable=["intermediates", *weights.state],
            **_mode_arguments(module, training),
        )
        sown = defaultdict[str, tuple[Array, ...]](tuple)
        for path, values in flatten_dict(changed.get("intermediates", {})).items():
            sown[path[-1]] += tuple(jax.tree.leaves(values))
        return Output(y, {name: changed[name] for name in weights.state}, dict(sown))

    return Network(init, apply)
