"""A few steps of training on a few examples, and what they show of a model."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.errors import InputError, blamed_on
from bench.core.idea import Idea
from bench.core.model import Weights
from bench.core.protocol import FIRST_TUNING_SEED, Protocol
from bench.core.sweep import Sweep
from bench.core.track import Batch, Track
from bench.core.types import PyTree, Setting
from bench.experiment.checks.padding import PaddingEffects, padding_effects
from bench.experiment.tuning.space import space_for
from bench.signatures.invariants import causality
from bench.signatures.probe import Probe
from bench.signatures.training_mode import leak_in_training, leak_with_statistics
from bench.training import hooks, lane
from bench.training.compilation.compiler import UNOPTIMISED, accepted_options
from bench.training.data import Stream, first_of
from bench.training.lane import Job, Lane, Learner
from bench.training.predictor import follows_time, is_sequence
from bench.training.trainer import job_for

EXAMPLES = 4
STEPS = 40


class Leaks(NamedTuple):
    """The effect of later inputs on earlier outputs."""

    evaluation: Array
    training: Array  # with batch statistics held fixed
    statistics: Array


class Measurements(NamedTuple):
    """What a dry run shows. Each gap is relative to the size of the outputs."""

    repeat_gap: Array
    mapping_gap: Array
    leaks: Leaks | None  # of a model whose output has a time axis
    padding: PaddingEffects | None  # on a track that has padding
    diagnostics: Array
    unmoved: PyTree  # for each parameter, whether training left it at a value other than 0
    learned_gap: Array  # between predictions with the model's trained parameters and with its first


def small_job(idea: Idea, track: Track, setting: Setting | None) -> tuple[Job, Lane]:
    """The idea on one small batch, at the setting that tuning starts from."""
    if idea.build is None:
        raise InputError(f"{idea.name} has no model of its own. Give it the baseline's `build` first.")
    space = space_for(idea, Sweep())
    # The middle rate: at the lowest, a sound model's loss may hardly move in so few steps.
    rate = space.rates[(len(space.rates) - 1) // 2]
    chosen = {**space.start, "lr": rate, "weight_decay": 0.0, **(setting or {})}
    budget = replace(track.budget, epochs=STEPS, batch_size=EXAMPLES, n_train=EXAMPLES)
    return job_for(idea, chosen, track, Protocol(), budget, FIRST_TUNING_SEED)


def quickly(function: Callable[..., PyTree], *fixed: Any) -> Callable[..., PyTree]:
    """The function, jitted without optimisation, since it will run for milliseconds."""
    return jax.jit(functools.partial(function, *fixed), compiler_options=accepted_options(**UNOPTIMISED))


def generate(track: Track) -> PyTree:
    return track.generate(Stream.TRAIN.key(FIRST_TUNING_SEED), "train", EXAMPLES)


@functools.lru_cache(maxsize=8)
def examples_of(track: Track) -> PyTree:
    with blamed_on(f"The track {track.name}"):
        return quickly(generate, track)()


def train(job: Job, source: PyTree, one_lane: Lane, examples: PyTree) -> tuple[Learner, Learner, Array]:
    """The learner before and after the trainer's own step has run `STEPS` times on one batch."""
    first, batch = lane.start(job, source, one_lane, examples).learner, job.track.batch(source, examples)

    def step(learner: Learner, number: Array) -> tuple[Learner, Array]:
        return lane.step(job, learner, one_lane, batch, number, same_augmentation=True)

    last, diagnostics = jax.lax.scan(step, first, jnp.arange(STEPS))
    return first, last, diagnostics


def measure(job: Job, source: PyTree, one_lane: Lane, examples: PyTree) -> Measurements:
    """Takes every measurement of the dry run, in one program."""
    first, last, diagnostics = train(job, source, one_lane, examples)
    batch, predictor = job.track.batch(source, examples), job.predictor(one_lane)
    x = batch.x
    # Trained weights, since a gate that starts at zero hides what lies behind it; unless training failed.
    weights = jax.tree.map(
        lambda new, old: jnp.where(jnp.isfinite(new), new, old), last.weights, first.weights
    )
    first_model = first.weights.params["model"]
    only_head_trained = weights._replace(params={**weights.params, "model": first_model})
    lanes = jax.tree.map(lambda *each: jnp.stack(each), first.weights, weights, only_head_trained)

    def one_by_one(weights: Weights) -> Array:
        return jax.lax.map(lambda example: predictor.predict(weights, _as_batch(example))[0], x)

    def together(lanes: Weights) -> Array:
        return jax.vmap(job.predictor(one_lane).predict, (0, None))(lanes, x)

    # Each call runs the model's Python again. Where that changes nothing, XLA merges the copies.
    again = lane.start(job, source, one_lane, examples).learner.weights
    mapped = together(lanes)
    views = [lane.augmented(job, one_lane, batch, 0) if job.idea.augment else () for _ in range(2)]
    views = jax.tree.map(jnp.nan_to_num, views)  # padding may be NaN
    repeat_gap = _gap((first.weights, mapped, views[0]), (again, together(lanes), views[1]))
    is_trained = not all(jax.tree.leaves(hooks.frozen_in(job.idea, weights.params)["model"]))
    trained = last.optimizer.params if isinstance(last.optimizer, lane.Unscored) else last.weights.params
    probe = Probe(predictor, weights, x, job.setting(one_lane), {})
    return Measurements(
        repeat_gap=repeat_gap,
        mapping_gap=_gap(mapped, jax.lax.map(one_by_one, lanes)),
        leaks=_leaks(probe),
        padding=padding_effects(job, source, one_lane, examples, weights) if job.track.length_of else None,
        diagnostics=diagnostics,
        unmoved=jax.tree.map(_is_unmoved, first.weights.params, trained),
        learned_gap=_gap(mapped[1], mapped[2]) if is_trained else jnp.ones(()),
    )


def _is_unmoved(first: Array, last: Array) -> Array:
    return (first == last).all() & first.any()


def _as_batch(example: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[None], example)


def _leaks(probe: Probe) -> Leaks | None:
    x = first_of(probe.inputs)
    if not (is_sequence(x) and follows_time(first_of(probe.outputs), x)):
        return None
    return Leaks(
        jnp.asarray(causality().measure(probe)), leak_in_training(probe), leak_with_statistics(probe)
    )


def _gap(one: PyTree, other: PyTree) -> Array:
    """The largest difference between two trees, relative to the size of the array that it is in."""
    pairs = zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True)
    gaps = [jnp.abs(1.0 * a - b).max() / (jnp.abs(a).max() + 1e-6) for a, b in pairs if a.size]
    return jnp.array(gaps or [0.0]).max()


def finite_gradients(job: Job, source: PyTree, one_lane: Lane, examples: PyTree) -> PyTree:
    """A tree that says whether each parameter's first gradient is finite."""
    weights = lane.start(job, source, one_lane, examples).learner.weights
    gradients = _gradients(job, source, one_lane, examples, weights)
    return jax.tree.map(lambda gradient: jnp.isfinite(gradient).all(), gradients)


def without_gradient(job: Job, source: PyTree, one_lane: Lane, examples: PyTree) -> PyTree:
    """A tree that says whether each parameter's gradient is zero after the dry run."""
    weights = train(job, source, one_lane, examples)[1].weights
    gradients = _gradients(job, source, one_lane, examples, weights)
    return jax.tree.map(lambda gradient: ~gradient.any(), gradients)


def _gradients(job: Job, source: PyTree, one_lane: Lane, examples: PyTree, weights: Weights) -> PyTree:
    plain: Batch = job.track.batch(source, examples)
    batch = lane.augmented(job, one_lane, plain, 0)

    def loss(params: PyTree) -> Array:
        changed = weights._replace(params=params)
        y = job.predictor(one_lane).apply_batch(changed, batch.x, jax.random.key(0), training=True).y
        losses = hooks.losses(job.idea, job.setting(one_lane), job.track, y, batch, plain.y)
        return jnp.where(batch.weights > 0, losses, 0).sum()

    return jax.grad(loss)(weights.params)
