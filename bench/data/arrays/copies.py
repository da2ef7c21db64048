"""Tells copies of one case, which must stay in one split, from separate cases that happen to look alike."""

import jax
import numpy as np

from bench.core.warning import ResultWarning
from bench.data.arrays.inputs import Inputs
from bench.data.arrays.splits import Ids, example_ids
from bench.data.arrays.targets import Targets


def equal_inputs(inputs: Inputs, targets: Targets, may_recur: bool) -> tuple[Ids, list[ResultWarning]]:
    """An id for each example, shared by those that are copies and that a model cannot tell apart."""
    seen = inputs.values if inputs.as_seen is None else inputs.as_seen
    by_entry = [example_ids(entry) for entry in jax.tree.leaves(seen)]
    same = example_ids(np.stack(by_entry, axis=1)) if len(by_entry) > 1 else by_entry[0]
    distinct = same.max() + 1
    if not may_recur or 2 * distinct >= len(same) or _are_copies(seen, targets, same):
        return same, []
    message = (
        f"Only {distinct:,} of {len(same):,} rows differ in their inputs, so equal ones count as separate "
        "cases, and the test has inputs that training had. If they are one case, give them one group."
    )
    return np.arange(len(same)), [ResultWarning("shared_examples", message)]


def _are_copies(table: np.ndarray, targets: Targets, same: Ids) -> bool:
    """Whether equal rows are copies: they share their target, and recur far more than by chance."""
    shuffled = np.random.default_rng(0).permuted(table.reshape(len(table), -1), axis=0)
    cases = example_ids(np.stack([same, example_ids(targets.values)], axis=1)).max() + 1
    return bool(cases <= 1.1 * (same.max() + 1) and example_ids(shuffled).max() + 1 >= 1.5 * cases)
