"""Between a model's weights, a tree of any kind, and plain arrays under their paths."""

from collections.abc import Mapping
from urllib.parse import quote

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError
from bench.core.model import Weights
from bench.training.compilation.identity import as_numbers, is_key


def flattened(weights: Weights) -> dict[str, np.ndarray]:
    arrays = {name: np.asarray(as_numbers(leaf)) for name, leaf in _by_path(weights).items()}
    # NumPy's files have no bfloat16 or float8, and float32 holds both exactly.
    return {
        name: array if array.dtype.isbuiltin == 1 else array.astype(np.float32)
        for name, array in arrays.items()
    }


def unflattened(saved: Mapping[str, np.ndarray], template: Weights, name: str) -> Weights:
    """`saved`, in the structure and the types of `template`, whose leaves need be no more than shapes."""
    wanted = _by_path(template)
    needed = {path: jax.eval_shape(as_numbers, leaf).shape for path, leaf in wanted.items()}
    found = {path: array.shape for path, array in saved.items()}
    for path in (*needed, *found):
        if needed.get(path) != found.get(path):
            raise InputError(
                f"The saved weights do not fit {name}: for {path}, the report has {_shape(found.get(path))} "
                f"and the model {_shape(needed.get(path))}. Pass the model and the track as they were run."
            )
    leaves = [
        jax.random.wrap_key_data(jnp.asarray(saved[path]))
        if is_key(leaf)
        else jnp.asarray(saved[path], leaf.dtype)
        for path, leaf in wanted.items()
    ]
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def _by_path(weights: Weights) -> dict[str, Array]:
    return {
        "/".join(quote(jax.tree_util.keystr((key,), simple=True), safe="") for key in path): leaf
        for path, leaf in jax.tree.leaves_with_path(weights)
    }


def _shape(shape: tuple[int, ...] | None) -> str:
    return "nothing" if shape is None else f"the shape {shape}"
