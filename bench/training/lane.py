"""Training for one lane: a seed and the hyperparameters that are traced.

Every function here is pure and knows nothing of other lanes. `placement` maps them over many.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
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
from bench.training import hooks
from bench.training.data import Stream, batch_at, first_of, score_split
from bench.training.matrices import Matrix, matrices_in
from bench.training.objective import Forward
from bench.training.optimizer import rate_for
from bench.training.predictor import Predictor, assemble
from bench.training.updates import (
    Needs,
    Objective,
    Optimizer,
    evaluation_weights,
    global_norm,
    has_evaluation_weights,
)

DIAGNOSTICS = ("loss", "gradient_norm", "update_norm")


class Lane(NamedTuple):
    seed: PyTree
    traced: Mapping[str, PyTree]


class Learner(NamedTuple):
    weights: Weights  # those that are scored
    optimizer: optax.OptState


class Unscored(NamedTuple):
    """A learner's `optimizer`, where the parameters that train are not those that are scored."""

    params: PyTree
    state: optax.OptState
    average: PyTree = None  # the moving average in float32, where some parameters have fewer bits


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
    may_flatten: bool = True  # whether the protocol's optimiser may work on one flat vector
    _needs: list[Needs] = field(default_factory=list, init=False, repr=False)  # its optimiser's, once known

    def setting(self, lane: Lane) -> Setting:
        return {**self.architecture, **lane.traced}

    def predictor(self, lane: Lane) -> Predictor:
        return assemble(self.idea, self.setting(lane), self.track.for_seed(lane.seed))

    def optimizer(self, lane: Lane, params: PyTree) -> Optimizer:
        setting = self.setting(lane)
        rate = rate_for(self.idea, setting, self.protocol, self.budget.steps)
        optimizer = Optimizer(self.idea, setting, self.protocol, rate, Needs())
        if not self._needs:
            is_muon = self.idea.optimizer is None and self.protocol.optimizer == "muon"
            needs = Needs(matrices=self.matrices(lane)) if is_muon else optimizer.fitted_to(params).needs
            self._needs.append(needs._replace(flat=needs.flat and self.may_flatten))
        return replace(optimizer, needs=self._needs[0])

    def matrices(self, lane: Lane) -> dict[str, Matrix]:
        """The parameters that the forward pass multiplies by as matrices, by path."""
        predictor, key = self.predictor(lane), Stream.WEIGHTS.key(0)

        def first(source: PyTree) -> tuple[Weights, PyTree]:
            x = self.track.batch(source, self.track.generate(key, "train", 1)).x
            return predictor.init(key, first_of(x)), x

        def forward(weights: Weights, x: PyTree) -> Array:
            return predictor.apply_batch(weights, x, key, training=True).y

        return matrices_in(forward, *jax.eval_shape(first, self.track.source))


def start(job: Job, source: PyTree, lane: Lane, examples: PyTree) -> Progress:
    idea, setting = job.idea, job.setting(lane)
    first = job.track.batch(source, jax.tree.map(lambda column: column[:1], examples))
    weights = job.predictor(lane).init(Stream.WEIGHTS.key(lane.seed), first_of(first.x))
    if idea.init is not None:
        weights = weights._replace(params=initialised(job, lane, weights.params))
    state = job.optimizer(lane, weights.params).init(weights.params)
    is_averaged = idea.training_value("ema", setting) is not None
    if idea.eval_params or is_averaged or has_evaluation_weights(state):
        state = Unscored(weights.params, state, hooks.widened(weights.params) if is_averaged else None)
    return Progress(Learner(weights, state), jnp.zeros((job.budget.steps, len(DIAGNOSTICS))))


def initialised(job: Job, lane: Lane, params: PyTree) -> PyTree:
    return hooks.initialised(job.idea, job.setting(lane), Stream.INIT.key(lane.seed), params)


def augmented(job: Job, lane: Lane, batch: Batch, number: Array | int) -> Batch:
    if job.idea.augment is None:
        return batch
    key = jax.random.fold_in(Stream.AUGMENT.key(lane.seed), number)
    return hooks.augmented(job.idea, job.setting(lane), key, batch)


def step(
    job: Job, learner: Learner, lane: Lane, batch: Batch, number: Array, same_augmentation: bool = False
) -> tuple[Learner, Array]:
    """One optimiser step, and its diagnostics."""
    idea, setting, predictor = job.idea, job.setting(lane), job.predictor(lane)
    key = jax.random.fold_in(Stream.NOISE.key(lane.seed), number)
    labels, batch = batch.y, augmented(job, lane, batch, 0 if same_augmentation else number)
    is_unscored = isinstance(learner.optimizer, Unscored)
    before, moments, average = (
        learner.optimizer if is_unscored else (learner.weights.params, learner.optimizer, None)
    )
    keeping = functools.partial(hooks.where_frozen, hooks.frozen_in(idea, before))

    def objective(params: PyTree) -> tuple[Array, tuple[Array, PyTree]]:
        weights, track = (
            Weights(keeping(before, params), learner.weights.state),
            job.track.for_seed(lane.seed),
        )
        return Forward(idea, setting, track, predictor, weights, key, labels).minimised(batch)

    def differentiated(params: PyTree) -> tuple[PyTree, PyTree]:
        results, gradients = jax.value_and_grad(objective, has_aux=True)(params)
        # JAX's gradient by a complex parameter is the conjugate of the direction of steepest ascent.
        return results, jax.tree.map(jnp.conj, gradients)

    (value, (loss, state)), gradients = differentiated(before)
    asked = Objective(value, lambda params: objective(params)[0], lambda params: differentiated(params)[1])
    optimizer = job.optimizer(lane, before)
    updates, moments = optimizer.update(gradients, moments, before, number, asked)
    updates = keeping(gradients, updates)  # which are zero there
    params = optax.apply_updates(before, updates)
    if idea.after_step is not None:
        model = params["model"]
        params = {**params, "model": hooks.changed_params(idea, "after_step", setting, model, model, number)}
    params = keeping(before, params)
    diagnostics = jnp.stack([loss, global_norm(gradients), global_norm(updates)])
    if is_unscored:
        params, moments = _to_score(optimizer, Unscored(params, moments, average), learner.weights, number)
        params = keeping(before, params)
    return Learner(Weights(params, state), moments), diagnostics


def _to_score(
    optimizer: Optimizer, training: Unscored, last_scored: Weights, number: Array
) -> tuple[PyTree, Unscored]:
    """The parameters to score after a step, and `training` with its average brought up to date."""
    idea, setting, params = optimizer.idea, optimizer.setting, training.params
    if idea.eval_params is None:
        params = evaluation_weights(training.state, params)
    else:
        state = optimizer.own_state(training.state)
        params = hooks.changed_params(idea, "eval_params", setting, params, params, state)
    if (decay := idea.training_value("ema", setting)) is None:
        return params, training
    if training.average is None:
        return hooks.averaged(last_scored.params, params, decay, number), training
    average = hooks.averaged(training.average, params, decay, number)
    return optax.tree.cast_like(average, params), training._replace(average=average)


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
    """Advances by a span of at most `length` steps. Steps past its end are computed and discarded.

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
