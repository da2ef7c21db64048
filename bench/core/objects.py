"""Support for Flax nnx and Equinox, whose modules are objects that hold their own weights.

The weights are extracted into nested dicts, and each call puts them into a weightless copy of the module.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from bench.core.blueprint import Blueprint, signature_of
from bench.core.errors import InputError
from bench.core.model import Weights
from bench.core.types import PyTree

Path: TypeAlias = tuple[str, ...]
Role: TypeAlias = Literal["params", "state", "noise", "constant"]


class Leaf(NamedTuple):
    path: Path
    role: Role
    value: Any


@dataclass(frozen=True)
class Pieces:
    """A module split into its leaves. `join` builds a new module from a value for each leaf."""

    leaves: list[Leaf]
    join: Callable[[list[Any]], Any]

    def values(self, role: Role) -> PyTree:
        return unflatten_dict({leaf.path: leaf.value for leaf in self.leaves if leaf.role == role})

    def filled(self, weights: Weights, key: Array) -> Any:
        held = {"params": flatten_dict(weights.params), "state": flatten_dict(weights.state)}

        def value(at: int, leaf: Leaf) -> Any:
            if leaf.role == "noise":
                return _fresh_noise(leaf.value, jax.random.fold_in(key, at))
            return held[leaf.role][leaf.path] if leaf.role in held else leaf.value

        return self.join([value(at, leaf) for at, leaf in enumerate(self.leaves)])

    def hollow(self) -> Any:
        return self.join([leaf.value for leaf in self.leaves])


def framework_of(module: object) -> Literal["flax.nnx", "equinox"] | None:
    """The framework of an nnx or Equinox module, or None. It checks only those already imported."""
    for name in ("flax.nnx", "equinox"):
        if name in sys.modules and isinstance(module, sys.modules[name].Module):
            return name
    return None


def refuse_pytorch(model: object) -> None:
    """Refuses a PyTorch module, its class or a partial: converted to JAX, it could silently train wrongly."""
    given = getattr(model, "func", model)
    kind = given if isinstance(given, type) else type(given)
    if any(base.__module__.startswith("torch.nn.") for base in kind.__mro__):
        raise InputError(
            f"{kind.__name__} is a PyTorch module, and bench.Idea trains JAX models. Keep your own training "
            "loop: give it to bench.run_external as a function of (seed, lr), or to `pairedbench script` "
            "as a command. bench.examples gives a track's data as NumPy arrays."
        )


def outline(blueprint: Blueprint, in_features: int) -> Pieces:
    """The module with shapes in place of its weights. Nothing is computed."""
    traced = {name: v for name, v in blueprint.hyperparameters.items() if isinstance(v, Array | np.floating)}
    pieces = _shapes_only(blueprint, in_features, keep=list(traced.values()))
    if not traced:
        return replace(pieces, leaves=[_without_value(leaf) for leaf in pieces.leaves])
    # A traced hyperparameter is an array, and would be trained. A build from plain floats tells it apart.
    defaults = {name: p.default for name, p in signature_of(blueprint.constructor).parameters.items()}
    floats = {name: defaults[name] if isinstance(defaults.get(name), float) else 0.5 for name in traced}
    plain = Blueprint(blueprint.constructor, {**blueprint.hyperparameters, **floats})
    arrays = {leaf.path for leaf in _shapes_only(plain, in_features, []).leaves if leaf.role != "constant"}
    leaves = [leaf if leaf.path in arrays else leaf._replace(role="constant") for leaf in pieces.leaves]
    for leaf in leaves:
        if leaf.role == "constant" and isinstance(leaf.value, jax.ShapeDtypeStruct):
            raise InputError(
                f"The constructor computes `{'.'.join(leaf.path)}` from a traced hyperparameter. Store "
                f"{', '.join(traced)} unchanged and compute in `__call__`, or take it out of `traced`."
            )
    return replace(pieces, leaves=[_without_value(leaf) for leaf in leaves])


def weights_of(module: Any, layout: Pieces) -> Weights:
    """The leaves of `module` that its outline counts as weights."""
    found = {leaf.path: leaf.value for leaf in take_apart(module).leaves}
    # An explicit dtype, because the weak type of a Python scalar would change in the first step.
    leaves = [
        leaf._replace(value=jnp.asarray(found[leaf.path], jnp.result_type(found[leaf.path])))
        for leaf in layout.leaves
        if leaf.role in ("params", "state")
    ]
    pieces = replace(layout, leaves=leaves)
    return Weights(pieces.values("params"), pieces.values("state"))


def take_apart(module: Any) -> Pieces:
    framework = framework_of(module)
    if framework is None:
        raise InputError(
            f"Only Flax nnx and Equinox modules are built from `rngs` or `key`, and this is a "
            f"{type(module).__name__}. Drop that argument: its `init` is given a key."
        )
    return _nnx_pieces(module) if framework == "flax.nnx" else _equinox_pieces(module)


def sown_by_nnx(module: Any) -> dict[str, tuple[Array, ...]]:
    nnx, sown = sys.modules["flax.nnx"], defaultdict[str, tuple[Array, ...]](tuple)
    for path, variable in nnx.to_flat_state(nnx.state(module, nnx.Intermediate)):
        sown[str(path[-1])] += tuple(jax.tree.leaves(variable))
    return dict(sown)


def is_state_index(node: object) -> bool:
    return isinstance(node, sys.modules["equinox"].nn.StateIndex)


def _nnx_pieces(module: Any) -> Pieces:
    nnx = sys.modules["flax.nnx"]
    graph, *groups = nnx.split(module, nnx.Param, nnx.RngState, ...)
    roles: tuple[Role, ...] = ("params", "noise", "state")
    leaves = [
        Leaf(_names(step for step in path if step != jax.tree_util.GetAttrKey("value")), role, value)
        for role, group in zip(roles, groups, strict=True)
        for path, value in jax.tree.leaves_with_path(group)
    ]
    structure = jax.tree.structure(groups)
    return Pieces(leaves, lambda values: nnx.merge(graph, *jax.tree.unflatten(structure, values)))


def _equinox_pieces(module: Any) -> Pieces:
    equinox = sys.modules["equinox"]

    def role(node: Any, value: Any) -> Role:
        if not equinox.is_array(value):
            return "constant"
        return "params" if equinox.is_inexact_array(value) and not is_state_index(node) else "state"

    leaves = [
        Leaf(_names((*path, *inner)), role(node, value), value)
        for path, node in jax.tree.leaves_with_path(module, is_leaf=is_state_index)
        for inner, value in jax.tree.leaves_with_path(node)
    ]
    structure = jax.tree.structure(module)
    return Pieces(leaves, lambda values: jax.tree.unflatten(structure, values))


def _shapes_only(blueprint: Blueprint, in_features: int, keep: list[Any]) -> Pieces:
    found = []

    def construct() -> None:
        pieces = take_apart(blueprint.construct(jax.random.key(0), in_features))
        leaves = [
            leaf if any(leaf.value is v for v in keep) else _without_value(leaf) for leaf in pieces.leaves
        ]
        found.append(replace(pieces, leaves=leaves))

    jax.eval_shape(construct)
    return found[0]


def _without_value(leaf: Leaf) -> Leaf:
    if leaf.role == "constant":
        return leaf
    value = leaf.value if hasattr(leaf.value, "dtype") else np.asarray(leaf.value)
    return leaf._replace(value=jax.ShapeDtypeStruct(value.shape, value.dtype))


def _names(path: Any) -> Path:
    return tuple(jax.tree_util.keystr((step,), simple=True) for step in path)


def _fresh_noise(shape: jax.ShapeDtypeStruct, key: Array) -> Array:
    """A new key or count for an nnx stream. Both are reset in each call, so no examples share a mask."""
    if jnp.issubdtype(shape.dtype, jax.dtypes.prng_key):
        return jax.random.split(key, shape.shape) if shape.shape else key
    return jnp.zeros(shape.shape, shape.dtype)
