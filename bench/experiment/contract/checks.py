"""Holds one model to the contract on one track."""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError, blamed_on
from bench.core.idea import Idea
from bench.core.model import Weights
from bench.core.signature import TooShort
from bench.core.track import Track
from bench.core.types import Setting
from bench.experiment.contract import clauses, dry_run
from bench.experiment.contract.clauses import Clause
from bench.signatures.instrument import NEEDS_VALUES, widened_shape
from bench.signatures.probe import Probe
from bench.training import lane
from bench.training.lane import DIAGNOSTICS, Job, Lane
from bench.training.runtime import numerics


def check_shapes(idea: Idea, track: Track, setting: Setting | None = None) -> Clause:
    """The first clause alone: the model builds, and a training step traces. Nothing is compiled."""
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = dry_run.job_for(idea, track, setting)
            examples = jax.eval_shape(functools.partial(dry_run.generate, track))
            jax.eval_shape(functools.partial(dry_run.train, job), track.source, one_lane, examples)
    except InputError as error:
        return Clause("shapes", False, str(error))
    return clauses.fits(track)


def check_contract(idea: Idea, track: Track, setting: Setting | None = None) -> list[Clause]:
    """Checks shapes, determinism, finite gradients, causality, vmapped against looped, and the loss.

    A model that cannot be traced fails on `shapes`, and that is then the only clause returned.

    Args:
        setting: Hyperparameters, in place of those that tuning starts from.
    """
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = dry_run.job_for(idea, track, setting)
            gather, rate = dry_run.quickly(dry_run.gather, job), one_lane.traced["lr"]
            # A rate that is too high for a model is no fault of the model's, so it gets one lower.
            for tried in (rate,) if "lr" in (setting or {}) else (rate, rate / np.float32(3)):
                one_lane = one_lane._replace(traced={**one_lane.traced, "lr": tried})
                arguments = (track.source, one_lane, dry_run.examples_of(track))
                seen = jax.device_get(gather(*arguments))
                if clauses.learning(seen, float(tried)).passed:
                    break
            return [
                clauses.fits(track),
                clauses.determinism(seen),
                clauses.gradients(seen, lambda: dry_run.quickly(dry_run.finite_gradients, job)(*arguments)),
                clauses.causal(seen, track),
                clauses.mapping(seen),
                clauses.learning(seen, float(one_lane.traced["lr"])),
            ]
    except InputError as error:
        return [Clause("shapes", False, str(error))]


def check_signatures(idea: Idea, track: Track) -> Clause:
    """Each signature's `measure` traces in float64. Its bounds can be judged only after training."""
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = dry_run.job_for(idea, track, None)
            examples = jax.eval_shape(functools.partial(dry_run.generate, track))
            progress = jax.eval_shape(functools.partial(lane.start, job), track.source, one_lane, examples)
            x = jax.eval_shape(track.batch, track.source, examples).x
        shapes = jax.tree.map(widened_shape, (one_lane, progress.learner.weights, progress.diagnostics, x))
        with numerics(float64=True), blamed_on(idea.name):
            jax.eval_shape(functools.partial(_measure, job), *shapes)
    except InputError as error:
        return Clause("signatures", False, str(error))
    names = ", ".join(signature.name for signature in idea.signatures)
    return Clause("signatures", True, f"A run will measure: {names}.")


def _measure(job: Job, one_lane: Lane, weights: Weights, diagnostics: Array, x: Array) -> None:
    setting = {**job.idea.defaults, **job.setting(one_lane)}
    columns = dict(zip(DIAGNOSTICS, diagnostics.T, strict=True))
    probe = Probe(job.predictor(one_lane), weights, x, setting, columns)
    for signature in job.idea.signatures:
        # One that needs values, as NumPy does, runs uncompiled after training.
        with blamed_on(f"The signature {signature.name!r}"), contextlib.suppress(TooShort, *NEEDS_VALUES):
            jnp.asarray(signature.measure(probe), jnp.float64)
