"""Which examples train, validate and test in each fold, and which are left out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bench.core.errors import InputError, require_count, require_switch
from bench.core.types import Split
from bench.core.warning import ResultWarning
from bench.data.arrays.blocks import blocks_in_order, blocks_in_time, blocks_of_folds
from bench.data.arrays.classes import unseen_classes
from bench.data.arrays.copies import equal_inputs
from bench.data.arrays.inputs import Inputs
from bench.data.arrays.overlap import continues_earlier_split, seen_in_earlier_split
from bench.data.arrays.splits import (
    SPLITS,
    Ids,
    Mask,
    assign_splits,
    folded_splits,
    repeats_earlier_split,
    require_holdout,
    strata_of,
    stratified_splits,
)
from bench.data.arrays.targets import Targets

HOLDOUT = 0.15  # of a single split
MOST_FOLDS = 32
_REASONS = {
    "incomplete": "with a missing value",
    "repeated": "whose input is also in an earlier split",
    "overlapping": "whose future is partly in an earlier split",
}


@dataclass(frozen=True, eq=False)
class Splitting:
    own: int  # examples before those of a separate test set
    separate_test: bool
    holdout: float | None
    folds: int
    shuffle: bool
    groups: Ids | None  # of the own examples, and of the test set's where those are known
    place: Callable[[int], str]  # names an example in a message
    inputs_may_recur: bool = False  # as rows of a few categories do, without being copies

    def __post_init__(self) -> None:
        require_switch("shuffle", self.shuffle)
        require_count("folds", self.folds)
        if self.folds > MOST_FOLDS:
            raise InputError(f"folds={self.folds} is above the limit of {MOST_FOLDS}.")
        if self.holdout is not None:
            require_holdout("holdout", self.holdout, self.held_out)

    @property
    def held_out(self) -> int:
        return 1 if self.separate_test else 2


class Partition(NamedTuple):
    folds: Sequence[Mapping[Split, Ids]]  # the rows of each split
    blocks: Ids  # for each example, its block wherever it is tested
    stratified: bool
    left_out: Mapping[str, int]
    summary: Sequence[str]
    warnings: Sequence[ResultWarning]


def partition(inputs: Inputs, targets: Targets, how: Splitting) -> Partition:
    """Divides the examples into folds if the kit may choose the test examples, and otherwise splits once."""
    count = len(targets.values)
    complete = inputs.complete & targets.scored.reshape(count, -1).any(1)
    divided = np.flatnonzero(complete[: how.own])
    same, warnings = equal_inputs(inputs, targets, how.inputs_may_recur)
    units = same if how.groups is None else np.append(how.groups, count + same[len(how.groups) :])
    noun = "different complete examples" if how.groups is None else "groups"
    has_labels = bool(targets.classes) and not targets.every_position
    strata = (
        strata_of(units, np.nan_to_num(targets.values).astype(int)) if has_labels else np.zeros(count, int)
    )

    def with_test(own: Ids) -> Ids:
        splits = np.where(complete, SPLITS.index("test"), len(SPLITS))
        splits[divided] = own
        return splits

    def single(shuffle: bool) -> Ids:
        return with_test(assign_splits(units[divided], how.held_out, how.holdout or HOLDOUT, shuffle, noun))

    splits, shuffle, stratified = single(how.shuffle), how.shuffle, False
    order = "at random" if shuffle else "in order"
    if has_labels and shuffle:
        labels = targets.values[divided].astype(int)
        by_class = stratified_splits(units[divided], labels, how.held_out, how.holdout or HOLDOUT)
        if stratified := bool(by_class.any()):  # it holds nothing out where each class has few groups
            splits, order = with_test(by_class), "at random within each class"
    if targets.forecast and shuffle and how.groups is None and _windows_overlap(inputs, splits):
        splits, shuffle, order = single(False), False, "in order, since their windows overlap"
    every = [splits]
    if is_folded := shuffle and how.folds > 1 and not how.separate_test:
        strata = strata * stratified
        every = list(map(with_test, folded_splits(units[divided], strata[divided], how.folds, how.holdout)))

    folds, dropped = zip(
        *(_kept(inputs, targets, same, complete, each, shuffle) for each in every), strict=True
    )
    unseen = [unseen_classes(targets, rows, how.own, how.shuffle, how.place) for rows in folds]
    left_out = {why: max(int(each[why].sum()) for each in dropped) for why in dropped[0]}
    blocks, test = np.full(count, -1), folds[0]["test"]
    if is_folded:
        blocks = blocks_of_folds(units, strata, [rows["test"] for rows in folds])
    elif targets.forecast and not shuffle and how.groups is None:
        blocks[test] = blocks_in_time(test, targets.values.shape[1])
    else:
        blocks[test] = blocks_in_order(units[test], strata[test])
    summary = [
        *(f"Left out {count:,} of them {_REASONS[why]}." for why, count in left_out.items() if count),
        f"They are split {order}{'' if how.groups is None else ', by group'}"
        f"{', apart from the test set that was given' if how.separate_test else ''}"
        f"{f', in {len(folds)} folds that the seeds take in turn' if is_folded else ''}.",
    ]
    return Partition(folds, blocks, stratified, left_out, summary, [*warnings, *unseen[0]])


def _windows_overlap(inputs: Inputs, splits: Ids) -> bool:
    return bool(2 * seen_in_earlier_split(inputs.values, splits)[splits == 1].sum() > (splits == 1).sum())


def _kept(
    inputs: Inputs, targets: Targets, same: Ids, complete: Mask, splits: Ids, shuffle: bool
) -> tuple[dict[Split, Ids], dict[str, Mask]]:
    """The rows of each split, and a mask of the rows left out for each reason."""
    dropped = {"incomplete": ~complete}
    if targets.forecast:
        seen = seen_in_earlier_split(inputs.values, splits)
        dropped["overlapping"] = seen if shuffle else seen | continues_earlier_split(targets.values, splits)
    splits = np.where(np.logical_or.reduce(list(dropped.values())), len(SPLITS), splits)
    dropped["repeated"] = (splits < len(SPLITS)) & repeats_earlier_split(same, splits)
    rows = {split: np.flatnonzero(~dropped["repeated"] & (splits == at)) for at, split in enumerate(SPLITS)}
    if empty := [split for split in SPLITS if not len(rows[split])]:
        raise InputError(
            f"Every {empty[0]} example is incomplete, or repeats an input of an earlier split."
            + " Windows that overlap must come in time order." * targets.forecast
        )
    return rows, dropped
