"""`Track.from_arrays`: a track on examples that are already in memory."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from bench.core.errors import InputError, require_switch
from bench.core.track import Batch, Task, Track
from bench.core.warning import ResultWarning
from bench.data.arrays.fixed import (
    CAVEAT,
    SPLITS,
    budget_for,
    chooser,
    content_hash,
    require_holdout,
    sizes_in_words,
)
from bench.data.arrays.intake import as_groups, as_labels, as_numbers, holds_labels, joined
from bench.data.arrays.markers import likely_markers
from bench.data.arrays.scaling import rounding_notices
from bench.data.arrays.splitting import assign, identities, repeats_earlier_split
from bench.data.arrays.tasks import layout, parts_for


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
    notices = [
        notice
        for part, values in (("x", inputs), *(() if is_labels else [("y", targets)]))
        for at in range(values.shape[-1])
        for notice in _doubts(f"{part}[..., {at}]", values[..., at].ravel())
    ]
    inputs, targets = inputs.astype(np.float32), targets.astype(np.float32)

    scored = ~np.isnan(targets) if is_labels else ~np.isnan(targets).any(-1)
    complete = ~np.isnan(inputs).any((1, 2)) & scored.reshape(len(inputs), -1).any(1)
    splits, same = np.full(len(inputs), SPLITS.index("test")), identities(inputs)
    divided = np.flatnonzero(complete[:own])
    units, noun = (
        (same, "different complete examples") if groups is None else (as_groups(groups, own), "groups")
    )
    splits[divided] = assign(units[divided], 2 if test is None else 1, holdout, shuffle, noun)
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
        *sizes_in_words(counts, budget, "examples"),
    ]
    return Track(
        name=name,
        generate=chooser({split: chosen.astype(np.int32) for split, chosen in rows.items()}),
        source=source,
        batch=_gather,
        budget=budget,
        caveat=CAVEAT,
        notices=notices,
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
        **parts_for(
            inputs[rows["train"]], targets[rows["train"]], len(classes or ()) or None, every_position
        ),
    )


def _doubts(name: str, values: np.ndarray) -> list[ResultWarning]:
    advice = "If {} marks a missing value, replace it with NaN."
    return [*rounding_notices(name, values), *likely_markers(values, lambda at: name, advice)]


def _gather(source: tuple[Array, ...], rows: Array) -> Batch:
    return Batch(*(jnp.asarray(column)[rows] for column in source))
