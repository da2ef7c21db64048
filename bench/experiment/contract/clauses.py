"""Judges a rehearsal's evidence, and words the remedy for each fault."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax import Array

from bench.core.track import Track
from bench.core.types import PyTree
from bench.experiment.contract.dry_run import STEPS, Evidence
from bench.training.lane import DIAGNOSTICS

LEAST_FALL = 0.05  # of the first loss
TOLERANCE = 1e-3  # relative to the outputs' size; well above float32's rounding


@dataclass(frozen=True)
class Clause:
    """One check's outcome.

    Attributes:
        message: What was seen and, after a failure, what to change.
        required: False where a failure does not bar the model from this track.
    """

    name: str
    passed: bool
    message: str
    required: bool = True


def _clause(name: str, passed: object, seen: str, remedy: str) -> Clause:
    return Clause(name, bool(passed), seen if passed else f"{seen} {remedy}")


def _within(name: str, gap: Array, most: float, seen: str, remedy: str) -> Clause:
    if np.isnan(gap):
        return Clause(name, False, "Its outputs are not finite, so this cannot be told. Mend that first.")
    return _clause(name, gap <= most, f"{seen} by {gap:.2g} of their size.", remedy)


def fits(track: Track) -> Clause:
    return Clause("shapes", True, f"It maps (time, features) to (time, width) on {track.name}.")


def determinism(seen: Evidence) -> Clause:
    return _within(
        "determinism",
        seen.repeat_gap,
        1e-5,
        "Built and run twice from one seed, weights and outputs differ",
        "Draw random numbers from the key that the model is given (in Flax, `self.param` or "
        "`self.make_rng`), not from NumPy or `random`, and keep no state in Python.",
    )


def gradients(seen: Evidence, finite_by_parameter: Callable[[], PyTree]) -> Clause:
    finite = np.isfinite(seen.diagnostics[:, DIAGNOSTICS.index("gradient_norm")])
    if finite.all():
        return Clause("finite gradients", True, f"The gradient is finite in each of {STEPS} steps.")
    if finite[0]:
        message = f"The gradient overflows in step {finite.argmin() + 1}. Bound what grows, or lower `lr`."
        return Clause("finite gradients", False, message)
    names = [
        jax.tree_util.keystr(path, simple=True, separator="/")
        for path, is_finite in jax.tree.leaves_with_path(finite_by_parameter())
        if not is_finite
    ]
    return Clause(
        "finite gradients",
        False,
        f"The first gradient is not finite, for {', '.join(names[:4]) or 'the aux_loss'}"
        f"{' and more' if len(names) > 4 else ''}. Look for a root, norm, logarithm or division at 0, also "
        "in the unused branch of a `where`, and add a small number inside it.",
    )


def causal(seen: Evidence, track: Track) -> Clause:
    clause = _within(
        "causality",
        seen.leak,
        TOLERANCE / 10,
        "When later inputs change, earlier outputs move",
        "So it cannot enter a track that scores every position. The usual causes are a mean or norm "
        "over time, attention without a causal mask, and a convolution padded on both sides.",
    )
    return replace(clause, required=track.needs_causality)


def mapping(seen: Evidence) -> Clause:
    return _within(
        "vmapped equals looped",
        seen.mapping_gap,
        TOLERANCE,
        "Mapped over lanes and examples, and run one by one, predictions differ",
        "An example's prediction must not depend on its place in a batch. Give `__call__` a `training` "
        "argument, and use dropout, noise and batch statistics only while training.",
    )


def learning(seen: Evidence, rate: float) -> Clause:
    if not seen.model_moved:
        message = (
            "No gradient reaches the model's parameters, so only the track's head learns. "
            "Look for `stop_gradient`, rounding or a comparison, and give it a straight-through gradient."
        )
        return Clause("the loss falls", False, message)
    first, last = seen.diagnostics[[0, -1], DIAGNOSTICS.index("loss")]
    return _clause(
        "the loss falls",
        last < first - LEAST_FALL * abs(first),
        f"In {STEPS} steps on one batch at lr={rate:.3g}, the loss goes from {first:.3g} to {last:.3g}.",
        "Check the sign of any hand-written gradient or optimiser and the size of the outputs, or put "
        "rates that suit the model in its `grid` under `lr`.",
    )
