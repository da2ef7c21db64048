"""What a training step minimises: the track's loss, or an idea's own, with any auxiliary loss."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.idea import Idea
from bench.core.model import Output, Weights
from bench.core.track import Batch, Track
from bench.core.types import PyTree, Setting
from bench.data.metrics import weighted_sums
from bench.training import hooks
from bench.training.predictor import Predictor

_OWN_NOISE = 2**31  # apart from the keys of its passes


@dataclass(frozen=True)
class Forward:
    """The model during one training step, which an idea's `objective` gets as `predict`."""

    idea: Idea
    setting: Setting
    track: Track
    predictor: Predictor
    weights: Weights
    key: Array
    labels: PyTree  # the batch's targets before any augmentation
    _calls: Iterator[int] = field(default_factory=itertools.count)

    @property
    def params(self) -> PyTree:
        """All that is trained: a dict of `encoder`, `model` and `head`."""
        return self.weights.params

    def __call__(self, x: PyTree, params: PyTree = None) -> Array:
        """The predictions for a batch, in training mode. Each call draws its own noise, such as dropout."""
        weights = self.weights if params is None else self.weights._replace(params=params)
        key = jax.random.fold_in(self.key, call) if (call := next(self._calls)) else self.key
        return self.predictor.apply_batch(weights, x, key, training=True).y

    def loss(self, predictions: Array, batch: Batch) -> Array:
        """The usual loss, as a mean over what the batch scores."""
        return _mean(
            hooks.losses(self.idea, self.setting, self.track, predictions, batch, self.labels), batch
        )

    def minimised(self, batch: Batch) -> tuple[Array, tuple[Array, PyTree]]:
        """The value to minimise, with the loss that a report plots and the model's next state."""
        idea, output = self.idea, Output(None, self.weights.state, {})
        # An objective's own passes may lie inside a gradient, so state and intermediates come from this one.
        if idea.objective is None or idea.aux_loss or jax.tree.leaves(self.weights.state):
            output = self.predictor.apply_batch(self.weights, batch.x, self.key, training=True)
        if idea.objective is None:
            loss = self.loss(output.y, batch)
        else:
            losses = hooks.objective(
                idea, self.setting, self, batch, jax.random.fold_in(self.key, _OWN_NOISE)
            )
            loss = _mean(losses, batch) if losses.ndim else losses
        if idea.aux_loss is None:
            return loss, (loss, output.state)
        scored = (batch.weights > 0).reshape(len(batch.weights), -1).any(1)
        aux_loss = functools.partial(hooks.aux_loss, idea, self.setting, self.params["model"])
        extras = jax.vmap(aux_loss, axis_size=len(scored))(output.intermediates)
        return loss + (extras * scored).sum() / jnp.maximum(scored.sum(), 1), (loss, output.state)


def _mean(losses: Array, batch: Batch) -> Array:
    total, weight = weighted_sums(losses, batch.weights)
    return total / jnp.where(weight > 0, weight, 1)
