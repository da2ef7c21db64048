"""Gathers the arrays that a report keeps, once the verdict is fixed."""

import functools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.model import Weights
from bench.core.types import PyTree
from bench.experiment.arm import Findings
from bench.experiment.backends.jax.arm import ModelArm
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.backends.jax.weights import flattened
from bench.report.archive import CURVES, MOST_SAMPLES, PREDICTIONS, SCORED, TARGETS, Archive, weight_arrays
from bench.training.data import batch_at, count_of
from bench.training.lane import DIAGNOSTICS, Job, Lane
from bench.training.runtime import shapes_of
from bench.training.trainer import Trained


def collect(context: RunContext, findings: Findings) -> Archive:
    arrays = _samples(context, {"baseline": findings.baseline, "idea": findings.idea})
    for role, arm in findings.arms.items():
        arrays |= {f"{role}/{CURVES}/{name}": curve for name, curve in _curves(arm.lanes).items()}
        arrays |= weight_arrays(role, [flattened(lane.weights) for lane in arm.lanes])
    return Archive(arrays)


def _curves(lanes: Sequence[Trained]) -> dict[str, np.ndarray]:
    # Seeds that chose their own batch sizes took different numbers of steps.
    diagnostics = np.full((len(lanes), *max(lane.diagnostics.shape for lane in lanes)), np.nan, np.float32)
    for rows, lane in zip(diagnostics, lanes, strict=True):
        rows[: len(lane.diagnostics)] = lane.diagnostics
    steps = sorted({step for lane in lanes for step in lane.validation})
    return {
        **{name: diagnostics[..., column].copy() for column, name in enumerate(DIAGNOSTICS)},
        "validation": np.array([[lane.validation.get(step, np.nan) for step in steps] for lane in lanes]),
        "validation_steps": np.array(steps, np.int64),
    }


def _samples(context: RunContext, arms: Mapping[str, ModelArm]) -> dict[str, np.ndarray]:
    """Both arms on the same test examples of the first seed."""
    calls = {}
    for role, arm in arms.items():
        trainer, first = arm.spec.trainer, arm.lanes[0]
        examples = context.data.examples(first.seed, "test")
        own = jax.device_get(
            (context.data.source, trainer.lane(first.setting, first.seed), examples, first.weights)
        )
        predict = functools.partial(sample_predictions, trainer.programs(first.setting).job)
        calls[role] = context.runtime.compile(predict, *shapes_of(own)), own
    arrays: dict[str, np.ndarray] = {}
    for role, (program, own) in calls.items():
        if sample := program.ready()(*own):
            arrays |= dict(
                zip((f"{role}/{PREDICTIONS}", TARGETS, SCORED), map(np.array, sample), strict=True)
            )
    return arrays


def sample_predictions(
    job: Job, source: PyTree, lane: Lane, examples: PyTree, weights: Weights
) -> tuple[Array, ...]:
    """Predictions, targets and which are scored; nothing where predictions are not of the targets' kind."""
    order = jnp.arange(count_of(examples))
    # Spread over the split, since neighbouring windows of a series are nearly alike.
    order = order[:: max(1, len(order) // MOST_SAMPLES)][:MOST_SAMPLES]

    def predict(place: Array) -> tuple[PyTree, PyTree, Array]:
        batch = batch_at(job.track, source, examples, order, place, 1)
        one = job.predictor(lane).predict(weights, batch.x), batch.y, batch.weights > 0
        return jax.tree.map(lambda leaf: leaf[0], one)

    predicted, y, scored = jax.lax.map(predict, jnp.arange(len(order)))
    if not (isinstance(predicted, Array) and isinstance(y, Array)) or scored.shape != y.shape[: scored.ndim]:
        return ()
    if predicted.shape == y.shape:
        return predicted.astype(jnp.float32), y.astype(jnp.float32), scored
    if jnp.issubdtype(y.dtype, jnp.integer) and predicted.shape[:-1] == y.shape and predicted.shape[-1] > 1:
        # A diverged model names no class.
        return jnp.where(jnp.isnan(predicted).any(-1), -1, predicted.argmax(-1)), y, scored
    return ()
