"""`Track.from_arrays`, on examples in memory, and `Track.from_function`, on examples that each seed draws."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from bench.core.errors import InputError, blamed_on, require_count, require_switch
from bench.core.track import Batch, Task, Track
from bench.core.types import Split
from bench.core.warning import ResultWarning
from bench.data.arrays.splits import (
    CAVEAT,
    SPLITS,
    assign_splits,
    budget_for,
    content_hash,
    describe_sizes,
    example_ids,
    fixed_examples,
    repeats_earlier_split,
    require_holdout,
)
from bench.data.arrays.tasks import layout, task_fields
from bench.data.arrays.validation import (
    as_groups,
    as_labels,
    as_numbers,
    holds_labels,
    joined,
    marker_warnings,
    precision_warnings,
)

PILOT = 1024  # examples that set the scale and show faults, from a key that no seed uses
EXAMPLES = 2000  # in each split, where the budget allows


def track_from_arrays(
    x: ArrayLike,
    y: ArrayLike,
    task: Task | None,
    every_position: bool | None,
    groups: ArrayLike | None,
    shuffle: bool,
    holdout: float,
    test: tuple[ArrayLike, ArrayLike] | None,
    name: str,
) -> Track:
    require_switch("shuffle", shuffle)
    require_holdout("holdout", holdout, blocks=1 if test is not None else 2)
    inputs, targets, own = joined(x, y, test)
    is_labels = holds_labels(targets, task)
    x_shape, y_shape, every_position = layout(inputs.shape[1:], targets.shape[1:], is_labels, every_position)
    inputs = as_numbers("x", inputs).reshape(-1, *x_shape)
    classes, targets = as_labels(targets) if is_labels else (None, as_numbers("y", targets))
    targets = targets.reshape(-1, *y_shape)
    warnings = [
        warning
        for part, values in (("x", inputs), *(() if is_labels else [("y", targets)]))
        for at in range(values.shape[-1])
        for warning in _value_warnings(f"{part}[..., {at}]", values[..., at].ravel())
    ]
    inputs, targets = inputs.astype(np.float32), targets.astype(np.float32)

    scored = ~np.isnan(targets) if is_labels else ~np.isnan(targets).any(-1)
    complete = ~np.isnan(inputs).any((1, 2)) & scored.reshape(len(inputs), -1).any(1)
    splits, same = np.full(len(inputs), SPLITS.index("test")), example_ids(inputs)
    divided = np.flatnonzero(complete[:own])
    units, noun = (
        (same, "different complete examples") if groups is None else (as_groups(groups, own), "groups")
    )
    splits[divided] = assign_splits(units[divided], 2 if test is None else 1, holdout, shuffle, noun)
    repeated = complete & repeats_earlier_split(same, np.where(complete, splits, len(SPLITS)))
    rows = {split: np.flatnonzero(complete & ~repeated & (splits == at)) for at, split in enumerate(SPLITS)}
    counts = {split: len(chosen) for split, chosen in rows.items()}
    if empty := [split for split in SPLITS if not counts[split]]:
        raise InputError(f"Every {empty[0]} example is incomplete, or repeats an input of an earlier split.")

    kind = np.int32 if is_labels else np.float32
    source = (np.nan_to_num(inputs), np.nan_to_num(targets).astype(kind), scored.astype(np.float32))
    budget = budget_for(counts, dict.fromkeys(SPLITS, x_shape[0]))
    left_out = {"incomplete": int((~complete).sum()), "repeated": int(repeated.sum())}
    reasons = {"incomplete": "with a missing value", "repeated": "whose input is also in an earlier split"}
    goal = f"classification into {len(classes)} classes" if classes else "regression"
    summary = [
        f"Read {len(inputs):,} examples of the shape (time, features) = {x_shape}, for {goal}"
        f"{' at every position' if every_position else ''}.",
        *(f"Left out {count:,} of them {reasons[why]}." for why, count in left_out.items() if count),
        f"They are split {'at random' if shuffle else 'in order'}{'' if groups is None else ', by group'}"
        f"{'' if test is None else ', apart from the test set that was given'}.",
        *describe_sizes(counts, budget, "examples"),
    ]
    return Track(
        name=name,
        generate=fixed_examples({split: chosen.astype(np.int32) for split, chosen in rows.items()}),
        source=source,
        batch=_gather,
        budget=budget,
        caveat=CAVEAT,
        notices=warnings,
        data={
            "rows": len(inputs),
            "columns": ["x", "y"],
            "missing": {"x": int(np.isnan(inputs).sum()), "y": int(np.isnan(targets).sum())},
            "hash": content_hash(*source, *rows.values()),
            "left_out": left_out,
            "examples": counts,
            "classes": classes,
            "summary": summary,
        },
        **task_fields(
            inputs[rows["train"]], targets[rows["train"]], len(classes or ()) or None, every_position
        ),
    )


def _value_warnings(name: str, values: np.ndarray) -> list[ResultWarning]:
    advice = "If {} marks a missing value, replace it with NaN."
    return [*precision_warnings(name, values), *marker_warnings(values, lambda at: name, advice)]


def _gather(source: tuple[Array, ...], rows: Array) -> Batch:
    return Batch(*(jnp.asarray(column)[rows] for column in source))


def track_from_function(
    example: Callable[[Array], tuple[Array, Array]],
    classes: int | None,
    every_position: bool | None,
    name: str | None,
) -> Track:
    if not callable(example):
        raise InputError(f"Expected a function `key -> (x, y)`, not a {type(example).__name__}.")
    if classes is not None:
        require_count("classes", classes, least=2)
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
    x_shape, y_shape, every_position = layout(x.shape[1:], y.shape[1:], bool(classes), every_position)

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
        budget=budget_for(dict.fromkeys(SPLITS, EXAMPLES), dict.fromkeys(SPLITS, x_shape[0])),
        notices=_repeats(name, x),
        **task_fields(x.reshape(-1, *x_shape), y.reshape(-1, *y_shape), classes, every_position),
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
