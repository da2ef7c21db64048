"""Builds a track from inputs and targets of any kind, with a summary of what was read."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError
from bench.core.track import Batch, Fold, Folds, Metric, Track
from bench.core.types import PyTree
from bench.core.warning import ResultWarning
from bench.data.arrays.budget import describe_sizes, short_budget, size_keys, whole_budget
from bench.data.arrays.classes import positive_class, require_two_classes, stray_classes
from bench.data.arrays.inputs import Inputs
from bench.data.arrays.partition import Splitting, partition
from bench.data.arrays.scaling import Scale
from bench.data.arrays.splits import ONE_SPLIT, SPLITS, Ids, content_hash, rows_of_folds
from bench.data.arrays.targets import Targets
from bench.data.arrays.tasks import chosen_metric, require_few_classes, task_fields
from bench.data.arrays.validation import MOST_GUESSED_CLASSES
from bench.data.metrics import ACCURACY, AUC
from bench.data.tables.assembly import listed

_MOST_WARNINGS = 8  # of one kind, since hundreds of columns may share a fault


def fixed_track(
    name: str,
    inputs: Inputs,
    targets: Targets,
    splitting: Splitting,
    metric: Metric | str | None,
    positive: object,
    left_out: Sequence[str],
) -> Track:
    """A track on fixed examples. `left_out` names the columns that were dropped from `inputs`."""
    classes = len(targets.classes or ()) or None
    require_few_classes(classes)
    if not targets.every_position and (classes or 0) > max(len(targets.values) / 2, MOST_GUESSED_CLASSES):
        raise InputError(
            f"The target has {classes:,} classes in {len(targets.values):,} examples, such as "
            f"{listed((targets.classes or [])[:3])}, too many to learn. If these are amounts, give plain "
            "numbers, and set the task to regression."
        )
    score = chosen_metric(metric, bool(classes))
    strays = stray_classes(targets, score, splitting.own, splitting.place)
    scored_class = positive_class(targets, score, positive)
    parts = partition(inputs, targets, splitting)
    for rows in parts.folds if score is AUC else ():
        require_two_classes(targets, rows)
    trains = [rows["train"] for rows in parts.folds]
    encoding_of = inputs.fit(trains)
    y = np.nan_to_num(targets.values).astype(np.int32 if classes else np.float32)
    encoding, last_step, shape = encoding_of(0), _past(inputs, targets), y.shape[1:]
    generate = rows_of_folds(parts.folds, y.astype(np.intp) if parts.stratified else None)
    scale_of = None if classes else Scale.by_fold(targets.values, trains)
    past_of = Scale.by_fold(inputs.values, trains) if last_step and not encoding.length_of else None
    task = shape, classes, targets.every_position, score, last_step, scored_class

    def fields_of(fold: Fold) -> dict[str, Any]:
        return {
            "generate": functools.partial(generate, fold),
            "forecast": past_of(fold).repeated(shape[0]).forecast(shape) if past_of else None,
            **task_fields(encoding_of(fold), scale_of(fold) if scale_of else None, *task),
        }

    def unfolded() -> Track:
        return fixed_track(name, inputs, targets, replace(splitting, folds=1), metric, positive, left_out)

    counts = {split: max(len(rows[split]) for rows in parts.folds) for split in SPLITS}
    lengths, first, is_folded = dict.fromkeys(SPLITS, inputs.cost), fields_of(0), len(trains) > 1
    budget = whole_budget(counts, lengths)
    # Where NaN means something, as a gap in a table or as padding does, it stays.
    x = inputs.values if encoding.read else np.nan_to_num(inputs.values)
    source = (x, y, targets.scored.astype(np.float32))
    target_name = "the target" if targets.name in inputs.missing else targets.name
    named_class = None if scored_class is None else (targets.classes or [])[scored_class]
    return Track(
        name=name,
        source=source,
        batch=_gather,
        budget=budget,
        quick_budget=short_budget(counts, lengths),
        baseline=inputs.baseline,
        caveat="" if is_folded else ONE_SPLIT,
        notices=_few_of_each(
            [*inputs.warnings, *targets.warnings, *strays, *encoding.warnings, *parts.warnings]
        ),
        data={
            "rows": len(y),
            "columns": [*inputs.missing, target_name],
            "missing": {**inputs.missing, target_name: targets.missing},
            "hash": content_hash(
                *jax.tree.leaves(source), *(own for rows in parts.folds for own in rows.values())
            ),
            "left_out": parts.left_out,
            "columns_left_out": list(left_out),
            **size_keys(counts, budget),
            "folds": len(trains),
            "classes": targets.classes,
            **_class_balance(targets, parts.folds[0]["test"], score),
            "summary": [
                f"Read {len(y):,} examples {inputs.about}, for {targets.goal}.",
                *[f"F1 is that of the class {named_class!r:.60}."] * (named_class is not None),
                *[f"Left out as a leak or an id: {listed(left_out)}."] * bool(left_out),
                *encoding.summary,
                *parts.summary,
                describe_sizes(counts, "the most examples in a fold" if is_folded else "examples"),
            ],
        },
        blocks=lambda rows: np.where(rows >= 0, parts.blocks[rows], -1),
        folds=Folds(len(trains), fields_of, first, unfolded) if is_folded else None,
        **first,
    )


def _past(inputs: Inputs, targets: Targets) -> Callable[[Array], Array] | None:
    """A function that gives an input's last real step, or None unless its own channels are forecast."""
    if not targets.forecast or inputs.values.shape[2:] != (targets.values.shape[2:] or (1,)):
        return None
    return lambda x: x[(~jnp.isnan(x[:, 0])).sum() - 1]


def _class_balance(targets: Targets, test: Ids, metric: Metric) -> dict[str, float]:
    """The effective fraction of test examples, for a metric that weighs all classes equally.

    Such a metric is as uncertain as one on fewer examples. The fraction is the harmonic mean of the classes'
    sizes over their arithmetic mean.
    """
    if not targets.classes or metric is ACCURACY or not metric.higher_is_better:
        return {}
    _, sizes = np.unique(targets.values[test][targets.scored[test]], return_counts=True)
    return {"class_balance": float(f"{1 / (np.mean(1 / sizes) * sizes.mean()):.3g}")}


def _few_of_each(warnings: Iterable[ResultWarning]) -> list[ResultWarning]:
    counters: dict[str, itertools.count[int]] = {}
    return [
        each for each in warnings if next(counters.setdefault(each.code, itertools.count())) < _MOST_WARNINGS
    ]


def _gather(source: PyTree, rows: Array) -> Batch:
    """The batch of these rows. A negative row only pads its fold, and has no weight."""
    x, y, weights = jax.tree.map(lambda column: jnp.asarray(column)[jnp.maximum(rows, ~rows)], source)
    return Batch(x, y, jnp.where(jnp.expand_dims(rows >= 0, range(1, weights.ndim)), weights, 0))
