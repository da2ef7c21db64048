"""The contract's clauses: each judges a dry run, and says how to fix the fault that it finds."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError, blamed_on
from bench.core.idea import Idea
from bench.core.signature import TooShort
from bench.core.track import Track
from bench.core.types import PyTree, Setting
from bench.experiment.contract import dry_run
from bench.experiment.contract.dry_run import STEPS, Measurements
from bench.signatures.compiled import NEEDS_VALUES, probe_of, widened_shape
from bench.training import lane
from bench.training.lane import DIAGNOSTICS, Job
from bench.training.runtime import numerics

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


def check_shapes(idea: Idea, track: Track, setting: Setting | None = None) -> Clause:
    """The first clause alone: the model builds, and a training step traces. Nothing is compiled."""
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = dry_run.small_job(idea, track, setting)
            examples = jax.eval_shape(functools.partial(dry_run.generate, track))
            jax.eval_shape(functools.partial(dry_run.train, job), track.source, one_lane, examples)
    except InputError as error:
        return Clause("shapes", False, str(error))
    return _fits(track)


def check_contract(idea: Idea, track: Track, setting: Setting | None = None) -> list[Clause]:
    """Checks shapes, determinism, finite gradients, causality, vmapped against looped, and the loss.

    A model that cannot be traced fails on `shapes`, and that is then the only clause returned.

    Args:
        setting: Hyperparameters, in place of those that tuning starts from.
    """
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = dry_run.small_job(idea, track, setting)
            measure, rate = dry_run.quickly(dry_run.measure, job), one_lane.traced["lr"]
            # A rate that is too high for a model is no fault of the model's, so it gets one lower.
            for tried in (rate,) if "lr" in (setting or {}) else (rate, rate / np.float32(3)):
                one_lane = one_lane._replace(traced={**one_lane.traced, "lr": tried})
                arguments = (track.source, one_lane, dry_run.examples_of(track))
                seen = jax.device_get(measure(*arguments))
                if _learning(seen, float(tried)).passed:
                    break
            return [
                _fits(track),
                _determinism(seen),
                _gradients(seen, lambda: dry_run.quickly(dry_run.finite_gradients, job)(*arguments)),
                _causal(seen, track),
                _mapping(seen),
                _learning(seen, float(one_lane.traced["lr"])),
            ]
    except InputError as error:
        return [Clause("shapes", False, str(error))]


def check_signatures(idea: Idea, track: Track) -> Clause:
    """Each signature's `measure` traces in float64. Its bounds can be judged only after training."""
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = dry_run.small_job(idea, track, None)
            examples = jax.eval_shape(functools.partial(dry_run.generate, track))
            progress = jax.eval_shape(functools.partial(lane.start, job), track.source, one_lane, examples)
            x = jax.eval_shape(track.batch, track.source, examples).x
        shapes = jax.tree.map(widened_shape, (one_lane, progress.learner.weights, progress.diagnostics, x))
        with numerics(float64=True), blamed_on(idea.name):
            jax.eval_shape(functools.partial(_trace_signatures, job), *shapes)
    except InputError as error:
        return Clause("signatures", False, str(error))
    names = ", ".join(signature.name for signature in idea.signatures)
    return Clause("signatures", True, f"A run will measure: {names}.")


def _trace_signatures(job: Job, *arguments: PyTree) -> None:
    probe = probe_of(job, *arguments)
    for signature in job.idea.signatures:
        # One that needs values, as NumPy does, runs uncompiled after training.
        with blamed_on(f"The signature {signature.name!r}"), contextlib.suppress(TooShort, *NEEDS_VALUES):
            jnp.asarray(signature.measure(probe), jnp.float64)


def _clause(name: str, passed: object, seen: str, remedy: str) -> Clause:
    return Clause(name, bool(passed), seen if passed else f"{seen} {remedy}")


def _within(name: str, gap: Array, most: float, seen: str, remedy: str) -> Clause:
    if np.isnan(gap):
        return Clause(name, False, "Its outputs are not finite, so this cannot be told. Fix that first.")
    return _clause(name, gap <= most, f"{seen} by {gap:.2g} of their size.", remedy)


def _fits(track: Track) -> Clause:
    return Clause("shapes", True, f"It maps (time, features) to (time, width) on {track.name}.")


def _determinism(seen: Measurements) -> Clause:
    return _within(
        "determinism",
        seen.repeat_gap,
        1e-5,
        "Built and run twice from one seed, weights and outputs differ",
        "Draw random numbers from the key that the model is given (in Flax, `self.param` or "
        "`self.make_rng`), not from NumPy or `random`, and keep no state in Python.",
    )


def _gradients(seen: Measurements, finite_by_parameter: Callable[[], PyTree]) -> Clause:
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


def _causal(seen: Measurements, track: Track) -> Clause:
    clause = _within(
        "causality",
        seen.leak,
        TOLERANCE / 10,
        "When later inputs change, earlier outputs move",
        "So it cannot enter a track that scores every position. The usual causes are a mean or norm "
        "over time, attention without a causal mask, and a convolution padded on both sides.",
    )
    return replace(clause, required=track.needs_causality)


def _mapping(seen: Measurements) -> Clause:
    return _within(
        "vmapped equals looped",
        seen.mapping_gap,
        TOLERANCE,
        "Mapped over lanes and examples, and run one by one, predictions differ",
        "An example's prediction must not depend on its place in a batch. Give `__call__` a `training` "
        "argument, and use dropout, noise and batch statistics only while training.",
    )


def _learning(seen: Measurements, rate: float) -> Clause:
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
