"""`Track.from_function`, on examples that each seed draws."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError, blamed_on, require_count
from bench.core.track import Batch, Metric, Track
from bench.core.types import Split
from bench.core.warning import ResultWarning
from bench.data.arrays.budget import short_budget
from bench.data.arrays.inputs import sequence_shape, standardising
from bench.data.arrays.scaling import Scale
from bench.data.arrays.splits import SPLITS, example_ids
from bench.data.arrays.targets import target_shape
from bench.data.arrays.tasks import chosen_metric, require_few_classes, task_fields
from bench.data.metrics import F1

PILOT = 1024  # examples that set the scale and show faults, from a key that no seed uses
EXAMPLES = 2000  # in each split, where the budget allows


def track_from_function(
    example: Callable[[Array], tuple[Array, Array]],
    classes: int | None,
    every_position: bool | None,
    metric: Metric | str | None,
    name: str | None,
) -> Track:
    if not callable(example):
        raise InputError(f"Expected a function `key -> (x, y)`, not a {type(example).__name__}.")
    if classes is not None:
        require_count("classes", classes, least=2)
    require_few_classes(classes)
    own_name = getattr(example, "__name__", "")
    name = name or (own_name if own_name.isidentifier() else "function")

    def draw(key: Array, count: int) -> tuple[Array, Array]:
        pair = jax.vmap(example)(jax.random.split(key, count))
        if not isinstance(pair, tuple | list) or [isinstance(part, Array) for part in pair] != [True, True]:
            raise InputError(f"{name} must return two arrays, the x and the y of one example.")
        return pair[0], pair[1]

    with blamed_on(f"The function {name}, which is traced by JAX,"):
        x, y = jax.device_get(jax.jit(draw, static_argnums=1)(jax.random.key(0), PILOT))
    _check_values(name, x, y, classes)
    x_shape, time = sequence_shape(x.shape[1:]), x.shape[1] if x.ndim == 3 else None
    y_shape, every_position = target_shape(time, y.shape[1:], bool(classes), every_position)
    encoding, score = standardising(Scale.of(x.reshape(-1, *x_shape))), chosen_metric(metric, bool(classes))
    scale = None if classes else Scale.of(y.reshape(-1, *y_shape))
    rarer = int(y.mean() <= 0.5) if score is F1 and classes == 2 else None

    def generate(key: Array, split: Split, count: int) -> Batch:
        x, y = draw(key, count)
        return Batch(
            x.reshape(count, *x_shape).astype(jnp.float32),
            y.reshape(count, *y_shape).astype(jnp.int32 if classes else jnp.float32),
            jnp.ones((count, x_shape[0]) if every_position else count),
        )

    return Track(
        name=name,
        generate=generate,
        budget=short_budget(dict.fromkeys(SPLITS, EXAMPLES), dict.fromkeys(SPLITS, x_shape[0])),
        notices=_repeats(name, x),
        **task_fields(encoding, scale, y_shape, classes, every_position, score, positive=rarer),
    )


def _check_values(name: str, x: np.ndarray, y: np.ndarray, classes: int | None) -> None:
    for part, values in (("x", x), ("y", y)):
        if np.iscomplexobj(values) or not np.isfinite(values).all():
            raise InputError(f"{name} gives values of {part} that are not finite real numbers.")
    if classes is None and y.dtype.kind in "biu":
        raise InputError(
            f"{name} gives y as {y.dtype}. For labels, pass their number as `classes`; "
            "for amounts, give floats."
        )
    if classes is not None and (strays := y[~np.isin(y, np.arange(classes))]).size:
        raise InputError(
            f"With classes={classes}, labels run from 0 to {classes - 1}, but {name} gives {strays[0]}."
        )


def _repeats(name: str, x: np.ndarray) -> list[ResultWarning]:
    distinct = example_ids(x).max() + 1
    if distinct == 1:
        raise InputError(
            f"{name} gives the same x for every key. Draw with jax.random from the key that it is given, "
            "or make the examples with NumPy and pass them to Track.from_arrays."
        )
    if distinct > 0.99 * len(x):
        return []
    message = (
        f"Only {distinct:,} of {len(x):,} inputs drawn from {name} differ, so the test repeats training "
        "examples. Track.from_arrays keeps equal inputs in one split."
    )
    return [ResultWarning("shared_examples", message)]
