"""From inputs and targets of any kind to their track, with the account of what was read."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError
from bench.core.track import Batch, Metric, Track
from bench.core.types import PyTree
from bench.core.warning import ResultWarning
from bench.data.arrays.columns import Column
from bench.data.arrays.inputs import Inputs
from bench.data.arrays.partition import Partition, Splitting, partition
from bench.data.arrays.scaling import Scale
from bench.data.arrays.splits import (
    CAVEAT,
    SPLITS,
    Ids,
    budget_for,
    content_hash,
    describe_sizes,
    fixed_examples,
)
from bench.data.arrays.suspects import suspect_warnings
from bench.data.arrays.targets import Targets
from bench.data.arrays.tasks import chosen_metric, require_few_classes, task_fields
from bench.data.arrays.validation import MOST_GUESSED_CLASSES
from bench.data.tables.assembly import listed
from bench.parts.metrics import ACCURACY, AUC

_MOST_WARNINGS = 8  # of one kind, since hundreds of columns may share a fault


def fixed_track(
    name: str,
    inputs: Inputs,
    targets: Targets,
    splitting: Splitting,
    metric: Metric | str | None,
    columns: Sequence[Column] = (),
    remedy: str = "Leave it out of x.",
) -> Track:
    """`columns` are those of a table, and `remedy` says how to leave one out."""
    classes = len(targets.classes or ()) or None
    require_few_classes(classes)
    if not targets.every_position and (classes or 0) > max(len(targets.values) / 2, MOST_GUESSED_CLASSES):
        raise InputError(
            f"The target has {classes:,} classes in {len(targets.values):,} examples, such as "
            f"{listed((targets.classes or [])[:3])}, too many to learn. If these are amounts, give plain "
            "numbers, and set the task to regression."
        )
    score = chosen_metric(metric, bool(classes))
    parts = partition(inputs, targets, splitting)
    if score is AUC:
        _require_two_classes(targets, parts)
    rows, train = parts.rows, parts.rows["train"]
    encoding = inputs.fit(train)
    counts = {split: len(chosen) for split, chosen in rows.items()}
    budget = budget_for(counts, dict.fromkeys(SPLITS, inputs.cost))
    # Where NaN means something, as a gap in a table or as padding does, it stays.
    x = inputs.values if encoding.read else np.nan_to_num(inputs.values)
    y = np.nan_to_num(targets.values).astype(np.int32 if classes else np.float32)
    source = (x, y, targets.scored.astype(np.float32))
    suspects = suspect_warnings(columns, targets.values, bool(classes), train, remedy) if columns else ()
    target_name = "the target" if targets.name in inputs.missing else targets.name
    last_step, shape = _past(inputs, targets), y.shape[1:]
    is_continued = last_step is not None and encoding.length_of is None
    return Track(
        name=name,
        generate=fixed_examples(
            {split: chosen.astype(np.int32) for split, chosen in rows.items()},
            {split: y[chosen].astype(np.intp) for split, chosen in rows.items()}
            if parts.stratified
            else None,
        ),
        source=source,
        batch=_gather,
        budget=budget,
        baseline=inputs.baseline,
        caveat=CAVEAT,
        notices=_few_of_each(
            [*inputs.warnings, *targets.warnings, *encoding.warnings, *parts.warnings, *suspects]
        ),
        data={
            "rows": len(y),
            "columns": [*inputs.missing, target_name],
            "missing": {**inputs.missing, target_name: targets.missing},
            "hash": content_hash(*jax.tree.leaves(source), *rows.values()),
            "left_out": parts.left_out,
            "examples": counts,
            "classes": targets.classes,
            **_class_balance(targets, rows["test"], score),
            "summary": [
                f"Read {len(y):,} examples {inputs.about}, for {targets.goal}.",
                *encoding.summary,
                *parts.summary,
                *describe_sizes(counts, budget, "examples"),
            ],
        },
        forecast=Scale.of(inputs.values[train]).repeated(shape[0]).forecast(shape) if is_continued else None,
        **task_fields(encoding, targets.values[train], classes, targets.every_position, score, last_step),
    )


def _past(inputs: Inputs, targets: Targets) -> Callable[[Array], Array] | None:
    """For a forecast of the input's own channels, from an input to its last real step."""
    if not targets.forecast or inputs.values.shape[2:] != (targets.values.shape[2:] or (1,)):
        return None
    return lambda x: x[(~jnp.isnan(x[:, 0])).sum() - 1]


def _class_balance(targets: Targets, test: Ids, metric: Metric) -> dict[str, float]:
    """A score that weighs a rare class as much as a common one is as uncertain as on fewer examples.

    The fraction is the harmonic mean of the classes' sizes over their arithmetic mean.
    """
    if not targets.classes or metric is ACCURACY or not metric.higher_is_better:
        return {}
    _, sizes = np.unique(targets.values[test][targets.scored[test]], return_counts=True)
    return {"class_balance": float(f"{1 / (np.mean(1 / sizes) * sizes.mean()):.3g}")}


def _require_two_classes(targets: Targets, parts: Partition) -> None:
    for split, rows in parts.rows.items():
        if len(labels := np.unique(targets.values[rows][targets.scored[rows]])) < 2:
            raise InputError(
                f"AUC needs two classes in each split, but every {split} example has the class "
                f"{(targets.classes or [])[int(labels[0])]!r:.60}. Give at least three examples, or groups, "
                "of each class."
            )


def _few_of_each(warnings: Iterable[ResultWarning]) -> list[ResultWarning]:
    counters: dict[str, itertools.count[int]] = {}
    return [
        each for each in warnings if next(counters.setdefault(each.code, itertools.count())) < _MOST_WARNINGS
    ]


def _gather(source: PyTree, rows: Array) -> Batch:
    return Batch(*jax.tree.map(lambda column: jnp.asarray(column)[rows], source))
