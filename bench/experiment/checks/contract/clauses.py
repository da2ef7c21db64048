"""The contract's clauses: each judges a dry run, and says how to fix the fault that it finds."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress

import jax
import numpy as np
from jax import Array

from bench.core.errors import InputError, blamed_on
from bench.core.idea import Idea
from bench.core.modes import looks_like_mode, unset_modes
from bench.core.signature import Signature, TooShort
from bench.core.track import Track
from bench.core.types import PyTree, Setting
from bench.experiment.checks import padding
from bench.experiment.checks.contract import dry_run
from bench.experiment.checks.contract.dry_run import STEPS, Leaks, Measurements
from bench.signatures.compiled import NEEDS_VALUES, measured, probe_of, require_real
from bench.signatures.precision import widened_shape
from bench.training import lane
from bench.training.hooks import frozen_in, paths_of, some_paths
from bench.training.lane import DIAGNOSTICS, Job
from bench.training.runtime import numerics

LEAST_FALL = 0.05  # of the first loss
LEAST_EFFECT = 1e-5  # the least relative change in predictions that counts as the model learning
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
    """Checks only that the model builds and a training step traces. Nothing is compiled."""
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = dry_run.small_job(idea, track, setting)
            examples = jax.eval_shape(functools.partial(dry_run.generate, track))
            jax.eval_shape(functools.partial(dry_run.train, job), track.source, one_lane, examples)
    except InputError as error:
        return Clause("shapes", False, str(error))
    return _fits(track)


def check_contract(idea: Idea, track: Track, setting: Setting | None = None) -> list[Clause]:
    """Checks shapes, determinism, finite gradients, causality, padding, vmapped against looped, and the loss.

    A model that cannot be traced fails on `shapes`, and that is then the only clause returned.

    Args:
        setting: Hyperparameters, in place of those that tuning starts from.
    """
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = dry_run.small_job(idea, track, setting)
            measure, rate = dry_run.quickly(dry_run.measure, job), one_lane.traced["lr"]
            # A rate that is too high for a model is not the model's fault, so a lower one is tried too.
            for tried in (rate,) if "lr" in (setting or {}) else (rate, rate / np.float32(3)):
                one_lane = one_lane._replace(traced={**one_lane.traced, "lr": tried})
                arguments = (track.source, one_lane, dry_run.examples_of(track))
                seen = jax.device_get(measure(*arguments))
                if _learning(seen, float(tried)).passed:
                    break
            # An optimiser's own weight decay moves parameters that no gradient reaches.
            idle = seen.unmoved
            if idea.optimizer and not (idea.objective or idea.aux_loss or idea.after_step):
                idle = jax.device_get(dry_run.quickly(dry_run.without_gradient, job)(*arguments))
                if (of_model := jax.tree.leaves(idle["model"])) and all(of_model):
                    seen = seen._replace(learned_gap=np.zeros(()))
            learning = _learning(seen, float(one_lane.traced["lr"]))
            return [
                _fits(track),
                _determinism(seen),
                _gradients(seen, lambda: dry_run.quickly(dry_run.finite_gradients, job)(*arguments)),
                *([_causal(seen.leaks, track)] if seen.leaks else []),
                *([_padding(seen.padding)] if seen.padding else []),
                _mapping(seen),
                learning,
                # Advice to freeze weights would mislead where the model learns nothing.
                *(clause for clause in _frozen(idea, idle) if clause.passed or learning.passed),
            ]
    except InputError as error:
        return [Clause("shapes", False, str(error))]


def check_signatures(idea: Idea, track: Track) -> Clause:
    """Checks that each signature's `measure` traces in float64. Bounds are judged only after training."""
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = dry_run.small_job(idea, track, None)
            examples = jax.eval_shape(functools.partial(dry_run.generate, track))
            progress = jax.eval_shape(functools.partial(lane.start, job), track.source, one_lane, examples)
            x = jax.eval_shape(track.batch, track.source, examples).x
        shapes = jax.tree.map(widened_shape, (one_lane, progress.learner.weights, progress.diagnostics, x))
        with numerics(float64=True), blamed_on(idea.name):
            for signature in idea.signatures:
                _try_signature(signature, job, shapes)
    except InputError as error:
        return Clause("signatures", False, str(error))
    names = ", ".join(signature.name for signature in idea.signatures)
    return Clause("signatures", True, f"A run will measure: {names}.")


def check_modes(idea: Idea, track: Track) -> list[Clause]:
    """A note on arguments that look like the training flag, and that nothing sets."""
    with unset_modes() as unset:
        check_shapes(idea, track)
    chosen = {*idea.grid, *idea.fixed, *idea.all_off}
    unset += [
        f"the hyperparameter `{name}={default!r}`"
        for name, default in idea.defaults.items()
        if name not in chosen and looks_like_mode(name, default)
    ]
    message = (
        f"Nothing sets {', '.join(dict.fromkeys(unset))}, so training and evaluation both use the default. "
        "To be given the mode, name an argument of the model's call `training`, and pass it on."
    )
    return [Clause("mode", False, message, required=False)] if unset else []


def _try_signature(signature: Signature, job: Job, shapes: PyTree) -> None:
    with blamed_on(f"The signature {signature.name!r}"), contextlib.suppress(TooShort):
        try:
            jax.eval_shape(lambda *arguments: measured(signature, probe_of(job, *arguments)), *shapes)
        except NEEDS_VALUES:  # as NumPy does, so it runs uncompiled after training
            require_real(signature, job, *shapes)


def _clause(name: str, passed: object, seen: str, remedy: str) -> Clause:
    return Clause(name, bool(passed), seen if passed else f"{seen} {remedy}")


def _within(name: str, gap: Array, most: float, seen: str, remedy: str) -> Clause:
    if np.isnan(gap):
        return Clause(name, False, "Its outputs are not finite, so this cannot be checked. Fix that first.")
    return _clause(name, gap <= most, f"{seen} by {gap:.2g} of their size.", remedy)


def _fits(track: Track) -> Clause:
    return Clause("shapes", True, f"It maps an example of {track.name} to what the head reads.")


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
    are_finite = finite_by_parameter()
    names = list(compress(paths_of(are_finite), np.logical_not(jax.tree.leaves(are_finite))))
    return Clause(
        "finite gradients",
        False,
        f"The first gradient is not finite, for {', '.join(names[:4]) or 'the aux_loss'}"
        f"{' and more' if len(names) > 4 else ''}. Look for a root, norm, logarithm or division at 0, also "
        "in the unused branch of a `where`, and add a small number inside it.",
    )


def _causal(leaks: Leaks, track: Track) -> Clause:
    most, moves = TOLERANCE / 10, "When later inputs change, earlier outputs move"
    barred = "So it cannot enter a track that scores every position."
    remedy = (
        f"{barred} The usual causes are a mean or norm over time, attention without a causal mask, "
        "and a convolution padded on both sides."
    )
    clause = _within("causality", leaks.evaluation, most, moves, remedy)
    if clause.passed and leaks.training > most:
        remedy = f"{barred} Look at what the model does only while `training`."
        clause = _within("causality", leaks.training, most, f"In training mode, {moves.lower()}", remedy)
    if clause.passed and leaks.statistics > most:
        message = (
            f"While it trains, batch statistics pool over time, so later inputs move earlier outputs by "
            f"{leaks.statistics:.2g} of their size. Scores use the running statistics, and stay valid."
        )
        return Clause("causality", False, message, required=False)
    return replace(clause, required=track.needs_causality)


def _padding(effects: padding.PaddingEffects) -> Clause:
    moves = "When the padding after a short sequence changes, its results move"
    clause = _within("padding", effects.model, padding.TOLERANCE, moves, padding.REMEDY)
    if clause.passed and effects.aux_loss > padding.TOLERANCE:
        message = (
            "Its predictions ignore the padding, but its aux_loss counts it. Give the model's call an "
            "argument `mask=None`, and sow only what the real steps add."
        )
        return Clause("padding", False, message, required=False)
    return clause


def _mapping(seen: Measurements) -> Clause:
    return _within(
        "vmapped equals looped",
        seen.mapping_gap,
        TOLERANCE,
        "Run under vmap and run one by one, predictions differ",
        "An example's prediction must not depend on its place in a batch. Give `__call__` a `training` "
        "argument, and use dropout, noise and batch statistics only while training.",
    )


def _frozen(idea: Idea, idle: PyTree) -> Iterator[Clause]:
    """Clauses on what is frozen, and on what perhaps should be. `idle` marks what no gradient reaches."""
    paths, frozen = paths_of(idle), jax.tree.leaves(frozen_in(idea, idle))
    if idea.frozen:
        yield Clause(
            "frozen", True, f"These keep their first values: {some_paths([*compress(paths, frozen)])}."
        )
    loose = [
        is_idle and not is_frozen for is_idle, is_frozen in zip(jax.tree.leaves(idle), frozen, strict=True)
    ]
    if names := list(compress(paths, loose)):
        message = (
            f"No gradient reaches {some_paths(names, 6)}, which any weight decay would still shrink. "
            f"To keep a parameter as it is, write frozen={names[:1]}."
        )
        yield Clause("frozen", False, message, required=False)


def _learning(seen: Measurements, rate: float) -> Clause:
    first, last = seen.diagnostics[[0, -1], DIAGNOSTICS.index("loss")]
    if seen.learned_gap < LEAST_EFFECT and np.isfinite(last):
        message = (
            "No gradient reaches the model's parameters, or what they learn changes no prediction, so only "
            "the track's head learns. Look for a product with 0 or a state that stays at 0. After "
            "`stop_gradient`, rounding or a comparison, give it a straight-through gradient."
        )
        return Clause("the loss falls", False, message)
    return _clause(
        "the loss falls",
        last < first - LEAST_FALL * abs(first),
        f"In {STEPS} steps on one batch at lr={rate:.3g}, the loss goes from {first:.3g} to {last:.3g}.",
        "Check the sign of any hand-written gradient or optimiser and the size of the outputs, or put "
        "rates that suit the model in its `grid` under `lr`.",
    )
