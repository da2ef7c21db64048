"""Training for one lane: a seed and the hyperparameters that are traced.

Every function here is pure and knows nothing of other lanes. `placement` maps them over many.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bench.core.idea import Idea
from bench.core.model import Weights
from bench.core.protocol import Budget, Protocol
from bench.core.track import Batch, Track
from bench.core.types import PyTree, Setting
from bench.parts.metrics import weighted_sums
from bench.training.data import Stream, batch_at, first_of, score_split
from bench.training.optimizer import optimizer_for
from bench.training.predictor import Predictor, assemble

DIAGNOSTICS = ("loss", "gradient_norm", "update_norm")


class Lane(NamedTuple):
    seed: PyTree
    traced: Mapping[str, PyTree]


class Learner(NamedTuple):
    weights: Weights
    optimizer: optax.OptState


class Progress(NamedTuple):
    learner: Learner
    diagnostics: Array  # (steps, len(DIAGNOSTICS))


Step: TypeAlias = Callable[[Learner, Lane, Batch, Array], tuple[Learner, Array]]


@dataclass(frozen=True, eq=False)
class Job:
    """Everything that is fixed when a step is compiled."""

    idea: Idea
    architecture: Setting  # the hyperparameters that are not traced
    track: Track
    protocol: Protocol
    budget: Budget

    def setting(self, lane: Lane) -> Setting:
        return {**self.architecture, **lane.traced}

    def predictor(self, lane: Lane) -> Predictor:
        return assemble(self.idea, self.setting(lane), self.track)

    def optimizer(self, lane: Lane) -> optax.GradientTransformation:
        return optimizer_for(self.idea, self.setting(lane), self.protocol, self.budget.steps)


def start(job: Job, source: PyTree, lane: Lane, examples: PyTree) -> Progress:
    first = job.track.batch(source, jax.tree.map(lambda column: column[:1], examples))
    weights = job.predictor(lane).init(Stream.WEIGHTS.key(lane.seed), first_of(first.x))
    learner = Learner(weights, job.optimizer(lane).init(weights.params))
    return Progress(learner, jnp.zeros((job.budget.steps, len(DIAGNOSTICS))))


def step(job: Job, learner: Learner, lane: Lane, batch: Batch, number: Array) -> tuple[Learner, Array]:
    """One optimiser step, and its diagnostics."""
    idea, setting, predictor = job.idea, job.setting(lane), job.predictor(lane)
    key = jax.random.fold_in(Stream.NOISE.key(lane.seed), number)

    def objective(params: PyTree) -> tuple[Array, tuple[Array, PyTree]]:
        output = predictor.apply_batch(Weights(params, learner.weights.state), batch.x, key, training=True)
        total, weight = weighted_sums(job.track.loss(output.y, batch.y), batch.weights)
        loss = total / jnp.where(weight > 0, weight, 1)
        if idea.aux_loss is None:
            return loss, (loss, output.state)
        scored = (batch.weights > 0).reshape(len(batch.weights), -1).any(1)
        extras = jax.vmap(
            lambda recorded: idea.call("aux_loss", setting, params["model"], recorded), axis_size=len(scored)
        )(output.intermediates)
        return loss + (extras * scored).sum() / jnp.maximum(scored.sum(), 1), (loss, output.state)

    params = learner.weights.params
    gradients, (loss, state) = jax.grad(objective, has_aux=True)(params)
    # JAX's gradient by a complex parameter is the conjugate of the direction of steepest ascent.
    gradients = jax.tree.map(jnp.conj, gradients)
    updates, optimizer = job.optimizer(lane).update(gradients, learner.optimizer, params)
    params = optax.apply_updates(params, updates)
    if idea.after_step is not None:
        params = {**params, "model": idea.call("after_step", setting, params["model"], number)}
    diagnostics = jnp.stack([loss, optax.tree.norm(gradients), optax.tree.norm(updates)])
    return Learner(Weights(params, state), optimizer), diagnostics


def epoch_order(seed: Array | int, epoch: Array | int, count: int) -> Array:
    return jax.random.permutation(jax.random.fold_in(Stream.ORDER.key(seed), epoch), count)


def advance(
    job: Job, take_step: Step, source: PyTree, span: Array, lane: Lane, examples: PyTree, progress: Progress
) -> Progress:
    """Takes the steps from `span[0]` up to `span[1]`. How a run is cut into spans changes nothing."""
    first, stop = span
    per_epoch = job.budget.steps_per_epoch

    def run_epoch(epoch: Array, progress: Progress) -> Progress:
        order = epoch_order(lane.seed, epoch, job.budget.n_train)

        def run_step(number: Array, progress: Progress) -> Progress:
            batch = batch_at(job.track, source, examples, order, number % per_epoch, job.budget.batch_size)
            learner, diagnostics = take_step(progress.learner, lane, batch, number)
            return Progress(learner, progress.diagnostics.at[number].set(diagnostics))

        begin, end = jnp.maximum(first, epoch * per_epoch), jnp.minimum(stop, (epoch + 1) * per_epoch)
        return jax.lax.fori_loop(begin, end, run_step, progress)

    return jax.lax.fori_loop(first // per_epoch, (stop - 1) // per_epoch + 1, run_epoch, progress)


def advance_evenly(
    job: Job,
    take_step: Step,
    length: int,
    source: PyTree,
    span: Array,
    lane: Lane,
    examples: PyTree,
    progress: Progress,
) -> Progress:
    """As `advance`, for a span of at most `length` steps. Steps past its end are computed and discarded.

    A GPU asks the host whether to go on at every turn of a loop whose length it does not know.
    """
    first, stop = span
    per_epoch = job.budget.steps_per_epoch
    epochs = first // per_epoch + jnp.arange(math.ceil((length - 1) / per_epoch) + 1)
    orders = jax.vmap(lambda epoch: epoch_order(lane.seed, epoch, job.budget.n_train))(epochs)

    def run_step(learner: Learner, number: Array) -> tuple[Learner, Array]:
        order = orders[number // per_epoch - epochs[0]]
        batch = batch_at(job.track, source, examples, order, number % per_epoch, job.budget.batch_size)
        stepped, diagnostics = take_step(learner, lane, batch, number)
        return jax.tree.map(functools.partial(jax.lax.select, number < stop), stepped, learner), diagnostics

    numbers = first + jnp.arange(length)
    learner, rows = jax.lax.scan(run_step, progress.learner, numbers)
    places = jnp.where(numbers < stop, numbers, job.budget.steps)
    return Progress(learner, progress.diagnostics.at[places].set(rows, mode="drop"))


def evaluate(job: Job, source: PyTree, lane: Lane, examples: PyTree, weights: Weights) -> PyTree:
    """The track's score, or NaN after divergence, which an accuracy alone would hide."""
    predictor = job.predictor(lane)
    score = score_split(
        job.track, lambda x: predictor.predict(weights, x), source, examples, job.budget.batch_size
    )
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(weights.params)]).all()
    if job.track.metric.in_numpy:  # its rows, of which the predictions are floats
        return jax.tree.map(lambda rows: jnp.where(finite, rows, jnp.nan) if _is_float(rows) else rows, score)
    return jnp.where(finite, score, jnp.nan)


def _is_float(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)
