"""Which examples train, validate and test, and which are left out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from bench.core.errors import InputError, require_switch
from bench.core.types import Split
from bench.core.warning import ResultWarning
from bench.data.arrays.inputs import Inputs
from bench.data.arrays.overlap import continues_earlier_split, seen_in_earlier_split
from bench.data.arrays.splits import (
    SPLITS,
    Ids,
    assign_splits,
    example_ids,
    repeats_earlier_split,
    require_holdout,
    stratified_splits,
)
from bench.data.arrays.targets import Targets

_REASONS = {
    "incomplete": "with a missing value",
    "repeated": "whose input is also in an earlier split",
    "overlapping": "whose future is partly in an earlier split",
}


@dataclass(frozen=True, eq=False)
class Splitting:
    own: int  # examples before those of a separate test set
    separate_test: bool
    holdout: float
    shuffle: bool
    groups: Ids | None
    place: Callable[[int], str]  # names an example in a message
    inputs_may_recur: bool = False  # as rows of a few categories do, without being copies

    def __post_init__(self) -> None:
        require_switch("shuffle", self.shuffle)
        require_holdout("holdout", self.holdout, self.held_out)

    @property
    def held_out(self) -> int:
        return 1 if self.separate_test else 2


class Partition(NamedTuple):
    rows: Mapping[Split, Ids]
    stratified: bool
    left_out: Mapping[str, int]
    summary: Sequence[str]
    warnings: Sequence[ResultWarning]


def partition(inputs: Inputs, targets: Targets, how: Splitting) -> Partition:
    count = len(targets.values)
    complete = inputs.complete & targets.scored.reshape(count, -1).any(1)
    divided = np.flatnonzero(complete[: how.own])
    same, warnings = _equal_inputs(inputs, how)
    units = (same if how.groups is None else how.groups)[divided]
    noun = "different complete examples" if how.groups is None else "groups"

    def with_test(own: Ids) -> Ids:
        splits = np.where(complete, SPLITS.index("test"), len(SPLITS))
        splits[divided] = own
        return splits

    splits = with_test(assign_splits(units, how.held_out, how.holdout, how.shuffle, noun))
    order, stratified = "at random" if how.shuffle else "in order", False
    if targets.classes and not targets.every_position and how.shuffle:
        labels = targets.values[divided].astype(int)
        by_class = stratified_splits(units, labels, how.held_out, how.holdout)
        if stratified := bool(by_class.any()):  # it holds nothing out where each class has few groups
            splits, order = with_test(by_class), "at random within each class"
    dropped = {"incomplete": ~complete}
    if targets.forecast:
        seen, is_shuffled = seen_in_earlier_split(inputs.values, splits), how.shuffle
        if is_shuffled and how.groups is None and 2 * seen[splits == 1].sum() > (splits == 1).sum():
            splits, is_shuffled = (
                with_test(assign_splits(units, how.held_out, how.holdout, False, noun)),
                False,
            )
            seen, order = (
                seen_in_earlier_split(inputs.values, splits),
                "in order, since their windows overlap",
            )
        dropped["overlapping"] = (
            seen if is_shuffled else seen | continues_earlier_split(targets.values, splits)
        )
    splits[np.logical_or.reduce(list(dropped.values()))] = len(SPLITS)
    dropped["repeated"] = (splits < len(SPLITS)) & repeats_earlier_split(same, splits)

    rows = {split: np.flatnonzero(~dropped["repeated"] & (splits == at)) for at, split in enumerate(SPLITS)}
    if empty := [split for split in SPLITS if not len(rows[split])]:
        raise InputError(
            f"Every {empty[0]} example is incomplete, or repeats an input of an earlier split."
            + " Windows that overlap must come in time order." * targets.forecast
        )
    left_out = {why: int(which.sum()) for why, which in dropped.items()}
    summary = [
        *(f"Left out {count:,} of them {_REASONS[why]}." for why, count in left_out.items() if count),
        f"They are split {order}{'' if how.groups is None else ', by group'}"
        f"{', apart from the test set that was given' if how.separate_test else ''}.",
    ]
    return Partition(rows, stratified, left_out, summary, [*warnings, *_check_classes(targets, rows, how)])


def _equal_inputs(inputs: Inputs, how: Splitting) -> tuple[Ids, list[ResultWarning]]:
    """A number for each example, the same for those that must stay in one split."""
    by_entry = [example_ids(entry) for entry in jax.tree.leaves(inputs.values)]
    same = example_ids(np.stack(by_entry, axis=1)) if len(by_entry) > 1 else by_entry[0]
    if not how.inputs_may_recur or 2 * (distinct := same.max() + 1) >= len(same):
        return same, []
    message = (
        f"Only {distinct:,} of {len(same):,} rows differ in their inputs, so equal ones count as separate "
        "cases, and the test has inputs that training had. If they are copies, keep one of each."
    )
    return np.arange(len(same)), [ResultWarning("shared_examples", message)]


def _check_classes(targets: Targets, rows: Mapping[Split, Ids], how: Splitting) -> list[ResultWarning]:
    if not (classes := targets.classes):
        return []
    labels = targets.values.reshape(len(targets.values), -1)
    trained = np.unique(labels[rows["train"]])
    held_out = np.concatenate([rows["validation"], rows["test"]])
    unseen = np.argwhere(~np.isin(labels[held_out], trained) & ~np.isnan(labels[held_out]))
    if len(unseen):
        example = int(held_out[unseen[0, 0]])
        fault = (
            f"The class {classes[int(labels[example, unseen[0, 1]])]!r:.60}, of {how.place(example)}, is "
            "missing from the training split, so no model can learn it."
        )
        if targets.every_position:  # where rare words make it usual
            return [ResultWarning("unseen_class", f"{fault} Such labels are at {len(unseen):,} positions.")]
        cause = (
            "Only the test set has it"
            if (labels[: how.own] != labels[example]).all()
            else "The examples are split in their order, so shuffle them if they are sorted by class"
            if not how.shuffle
            else "Its examples are in too few groups"
        )
        raise InputError(f"{fault} {cause}. Give training an example of it, or leave the class out.")
    if len(trained := trained[~np.isnan(trained)]) < 2:
        raise InputError(
            f"Every example that can be used has the class {classes[int(trained[0])]!r:.60}, so there is "
            "nothing to tell apart. The others have a missing value, or repeat an input."
        )
    return []
