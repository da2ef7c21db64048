"""Adapts a model from Flax linen, Flax nnx, Equinox or plain functions to a `Network`."""

import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import flax.linen as nn
import jax
from flax.core import FrozenDict
from flax.traverse_util import flatten_dict
from jax import Array

from bench.core import objects
from bench.core.blueprint import Blueprint
from bench.core.errors import InputError
from bench.core.model import Model, Network, Output, Weights
from bench.core.modes import mode_flags, note_call
from bench.core.types import PyTree

Sown: TypeAlias = dict[str, tuple[Array, ...]]


def as_network(model: object) -> Network:
    if isinstance(model, Network):
        return model
    if isinstance(model, Model):
        return _from_functions(model)
    if isinstance(model, nn.Module):
        return _from_linen(model)
    if isinstance(model, Blueprint):
        return _from_object(model) if model.draws_weights else _from_sized(model)
    objects.refuse_pytorch(model)
    if framework := objects.framework_of(model):
        argument = "rngs" if framework == "flax.nnx" else "key"
        raise InputError(
            f"{type(model).__name__} was built without the `{argument}` of its seed, so all seeds would "
            f"start from the same weights. Give its constructor an argument `{argument}`, with no default."
        )
    raise InputError(
        "An idea must build a module of Flax linen, Flax nnx or Equinox, or a bench.Model(init, apply), "
        f"not a {type(model).__name__}."
    )


def _named_by(function: Callable[..., Any], **offers: Any) -> dict[str, Any]:
    accepted = inspect.signature(function).parameters
    return {name: value for name, value in offers.items() if name in accepted}


def _call(function: Callable[..., Any], *inputs: Any, training: bool, **offers: Any) -> tuple[PyTree, Sown]:
    """Calls a function, passing the mode flags, `sow` and the `offers` that its signature names."""
    sown: Sown = {}

    def sow(name: str, value: PyTree) -> None:
        sown[name] = (*sown.get(name, ()), *jax.tree.leaves(value))

    named = _named_by(function, sow=sow, **mode_flags(training), **offers)
    note_call(function, inputs, named)
    return function(*inputs, **named), sown


def _with_state(result: PyTree, subject: str, first: str) -> tuple[PyTree, PyTree]:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise InputError(f"{subject} must return ({first}, state), since the model has state.")
    return result


def _from_functions(model: Model) -> Network:
    def init(key: Array, *inputs: Any, **offers: Any) -> Weights:
        made = model.init(key, *inputs)
        return Weights(*_with_state(made, "`init`", "params")) if model.stateful else Weights(made, {})

    def apply(weights: Weights, *inputs: Any, **offers: Any) -> Output:
        if not model.stateful:
            y, sown = _call(model.apply, weights.params, *inputs, **offers)
            return Output(y, weights.state, sown)
        result, sown = _call(model.apply, weights.params, *inputs, weights.state, **offers)
        return Output(*_with_state(result, "`apply`", "y"), sown)

    return Network(init, apply)


def _from_linen(module: nn.Module) -> Network:
    def named(training: bool, **offers: Any) -> dict[str, Any]:
        return _named_by(module.__call__, **mode_flags(training), **offers)

    def init(key: Array, *inputs: Any, **offers: Any) -> Weights:
        # Flax draws every other stream from `params` where that stream has no key of its own.
        variables = dict(module.init(key, *inputs, **named(False, **offers)))
        variables.pop("intermediates", None)
        for name, collection in variables.items():
            # Each call appends to what was sown, so as state it would grow with every step.
            if name != "params" and any(type(value) is tuple for value in flatten_dict(collection).values()):
                raise InputError(
                    f"{type(module).__name__} sows into {name!r}, or keeps a tuple there. Sow into "
                    "'intermediates' and read it in `aux_loss`; keep state as arrays."
                )
        return Weights(variables.pop("params", {}), variables)

    def apply(weights: Weights, *inputs: Any, key: Array, training: bool, **offers: Any) -> Output:
        y, changed = module.apply(
            {"params": weights.params, **weights.state},
            *inputs,
            rngs={"params": key, "dropout": jax.random.fold_in(key, 1)},
            mutable=["intermediates", *weights.state],
            **named(training, **offers),
        )
        sown = defaultdict[str, tuple[Array, ...]](tuple)
        for path, values in flatten_dict(changed.get("intermediates", {})).items():
            sown[path[-1]] += tuple(jax.tree.leaves(values))
        return Output(y, {name: changed[name] for name in weights.state}, dict(sown))

    return Network(init, apply)


def _features(inputs: tuple[Any, ...]) -> Any:
    x = inputs[-1]  # a cell's state comes before its input
    if isinstance(x, dict):
        return FrozenDict({name: (entry.shape or (1,))[-1] for name, entry in x.items()})
    return x.shape[-1]


def _from_sized(blueprint: Blueprint) -> Network:
    """Adapts a constructor that needs `in_features` but no random key."""

    def network(inputs: tuple[Any, ...]) -> Network:
        return as_network(blueprint.construct(None, _features(inputs)))

    return Network(
        lambda key, *inputs, **offers: network(inputs).init(key, *inputs, **offers),
        lambda weights, *inputs, **how: network(inputs).apply(weights, *inputs, **how),
    )


def _from_object(blueprint: Blueprint) -> Network:
    outline = functools.cache(functools.partial(objects.outline, blueprint))

    def init(key: Array, *inputs: Any, **offers: Any) -> Weights:
        return objects.weights_of(blueprint.construct(key, _features(inputs)), outline(_features(inputs)))

    def apply(weights: Weights, *inputs: Any, key: Array, training: bool, **offers: Any) -> Output:
        layout, (held_key, call_key) = outline(_features(inputs)), jax.random.split(key)
        module = layout.filled(weights, held_key)
        run = _run_nnx if objects.framework_of(module) == "flax.nnx" else _run_equinox
        y, module, sown = run(module, inputs, training, key=call_key, **offers)
        return Output(y, objects.weights_of(module, layout).state, sown)

    return Network(init, apply)


def _run_nnx(module: Any, inputs: tuple[Any, ...], training: bool, **offers: Any) -> tuple[PyTree, Any, Sown]:
    (module.train if training else module.eval)()
    rngs = sys.modules["flax.nnx"].Rngs(offers["key"])
    y, sown = _call(module.__call__, *inputs, training=training, rngs=rngs, **offers)
    return y, module, {**objects.sown_by_nnx(module), **sown}


def _run_equinox(
    module: Any, inputs: tuple[Any, ...], training: bool, **offers: Any
) -> tuple[PyTree, Any, Sown]:
    equinox = sys.modules["equinox"]
    module = equinox.nn.inference_mode(module, not training)
    if isinstance(module, equinox.nn.GRUCell | equinox.nn.LSTMCell):
        inputs = inputs[::-1]  # they take the input before the state
    if not any(map(objects.is_state_index, jax.tree.leaves(module, is_leaf=objects.is_state_index))):
        y, sown = _call(module.__call__, *inputs, training=training, **offers)
        return y, module, sown
    result, sown = _call(module.__call__, *inputs, equinox.nn.State(module), training=training, **offers)
    y, state = _with_state(result, type(module).__name__, "y")

    def updated(node: Any) -> Any:
        return equinox.nn.StateIndex(state.get(node)) if objects.is_state_index(node) else node

    return y, jax.tree.map(updated, module, is_leaf=objects.is_state_index), sown
