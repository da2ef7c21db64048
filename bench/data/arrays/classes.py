"""Checks that the classes of a target can be learnt and scored, and names the example where they cannot."""

import difflib
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bench.core.errors import InputError
from bench.core.track import Metric
from bench.core.types import Split
from bench.core.warning import ResultWarning
from bench.data.arrays.splits import Ids
from bench.data.arrays.targets import Targets
from bench.data.metrics import AUC, F1

FEWEST_MEMBERS = 3  # of a class that is in every split


def stray_classes(
    targets: Targets, metric: Metric, own: int, place: Callable[[int], str]
) -> list[ResultWarning]:
    """Warns of a class with only one or two of the first `own` examples, which is often a typing error."""
    if not targets.classes or targets.every_position:
        return []
    known = targets.values[~np.isnan(targets.values)].astype(int)
    counts = np.bincount(known, minlength=len(targets.classes))
    rare = [at for at in np.flatnonzero(counts < FEWEST_MEMBERS) if (targets.values[:own] == at).any()]
    usual = [name for name, count in zip(targets.classes, counts, strict=True) if count >= FEWEST_MEMBERS]
    if not rare or len(usual) < 2:
        return []
    name = targets.classes[rare[0]]
    found = (
        f"The class {name!r:.60}, of {place(int((targets.values == rare[0]).argmax()))}, has only "
        f"{counts[rare[0]]} of {len(known):,} examples.{_nearest(name, usual)}"
    )
    if len(usual) == 2 and metric in (F1, AUC):
        raise InputError(
            f"{found} As a third class it would turn {metric.name} into a mean over classes. Correct it, or "
            "leave its examples out."
        )
    others = f" So do {len(rare) - 1:,} more classes." * (len(rare) > 1)
    return [ResultWarning("rare_class", f"{found} It only trains, and is never tested.{others}")]


def unseen_classes(
    targets: Targets, rows: Mapping[Split, Ids], own: int, shuffle: bool, place: Callable[[int], str]
) -> list[ResultWarning]:
    """Refuses a class that training lacks. Labels at every position only warn, since words can be rare."""
    if not (classes := targets.classes):
        return []
    labels = targets.values.reshape(len(targets.values), -1)
    trained = np.unique(labels[rows["train"]])
    trained = trained[~np.isnan(trained)]
    held_out = np.concatenate([rows["validation"], rows["test"]])
    unseen = np.argwhere(~np.isin(labels[held_out], trained) & ~np.isnan(labels[held_out]))
    if len(unseen):
        example = int(held_out[unseen[0, 0]])
        label = labels[example, unseen[0, 1]]
        name = classes[int(label)]
        fault = (
            f"The class {name!r:.60}, of {place(example)}, is missing from the training split, so no model "
            "can learn it."
        )
        if targets.every_position:
            return [ResultWarning("unseen_class", f"{fault} Such labels are at {len(unseen):,} positions.")]
        if (labels[:own] != label).all():
            nearest = _nearest(name, [classes[int(each)] for each in trained])
            remedy = " Spell it as training does." if nearest else " Give training an example of it."
            raise InputError(f"{fault} Only the test set has it.{nearest}{remedy}")
        cause = (
            "Its examples are in too few groups"
            if shuffle
            else "The examples are split in their order, so shuffle them if they are sorted by class"
        )
        raise InputError(f"{fault} {cause}. Give training an example of it, or leave the class out.")
    if len(trained) < 2:
        raise InputError(
            f"Every example that can be used has the class {classes[int(trained[0])]!r:.60}, so there is "
            "nothing to tell apart. The others have a missing value, or repeat an input."
        )
    return []


def require_two_classes(targets: Targets, rows: Mapping[Split, Ids]) -> None:
    for split, own in rows.items():
        if len(labels := np.unique(targets.values[own][targets.scored[own]])) < 2:
            raise InputError(
                f"AUC needs two classes in each split, but every {split} example has the class "
                f"{(targets.classes or [])[int(labels[0])]!r:.60}. Give at least three examples, or groups, "
                "of each class."
            )


def positive_class(targets: Targets, metric: Metric, named: object) -> int | None:
    """The index of the class that F1 scores. None for another metric, or for the mean over classes."""
    classes = targets.classes or []
    if named is not None and metric is not F1:
        raise InputError(f"`positive` names the class that f1 scores, but the metric is {metric.name}.")
    if named is None:
        is_binary = metric is F1 and len(classes) == 2
        return int((targets.values == 1).sum() <= (targets.values == 0).sum()) if is_binary else None
    for spelling in (str, _meaning):
        if spelling(named) in (spelt := list(map(spelling, classes))):
            return spelt.index(spelling(named))
    raise InputError(f"`positive` is {named!r:.60}, but the classes are {classes[:20]}.")


def _meaning(label: object) -> str:
    """A label in normal form, since the command line and a file may write 1.0 and 1, or true and True."""
    return str(label).strip().casefold().removesuffix(".0")


def _nearest(name: str, others: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, others, 1, cutoff=0.5)
    return f" The nearest class is {close[0]!r:.60}." if close else ""
