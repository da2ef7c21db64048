"""A task: its data, what surrounds the model, and how predictions are scored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from jax import Array

from bench.core.model import Model
from bench.core.protocol import Budget
from bench.core.types import PyTree, Split
from bench.errors import InputError
from bench.report.notice import Notice


class Batch(NamedTuple):
    x: Array  # (examples, time, features), or (examples, time) for tokens
    y: Array
    weights: Array  # of the loss's shape; 0 marks what is not scored


Predict: TypeAlias = Callable[[Array], Array]  # a batch's x -> its predictions
Reference: TypeAlias = Callable[[Batch, Batch], Predict]  # (training data, validation data) -> predict


@dataclass(frozen=True)
class Metric:
    """A score built from sums, so that it does not depend on how a split is cut into batches.

    Args:
        tally: `(predict, batch) -> sums`. It may call `predict` many times, as a free run does.
        finish: From the sums over a whole split to the score.
    """

    name: str
    tally: Callable[[Predict, Batch], PyTree]
    finish: Callable[[PyTree], Array]
    higher_is_better: bool = False


def _already_a_batch(source: PyTree, examples: PyTree) -> Batch:
    return Batch(*examples)


@dataclass(frozen=True, kw_only=True, eq=False)
class Track:
    """A task on which two arms are compared.

    Args:
        generate: `(key, split, count) -> examples`, arrays with one row per example, in JAX code.
        head: From the model's output, `(time, width)`, to one prediction.
        loss: `(predictions, y) -> losses` of a batch, in the shape of its weights.
        references: Predictors that need no training. The first is the trivial one, whose score
            stands in for a seed that diverged.
        encoder: From the model's `width` to the model that embeds `x`. None passes `x` on as it is.
        source: Fixed arrays that all seeds share.
        batch: `(source, examples) -> Batch`, for examples that are indices into `source`.
        every_position: Whether all positions are scored, so that a model must not read the future.
        v1_budget: The sizes that the earlier bench used, if it had this track.
        version: Rises whenever the data of a seed changes.
        caveat: What a result on this track does not show.
        data: For a user's own data, the report's `data`: `rows`, `columns`, `missing`, a `hash` of the
            content, `left_out`, and a `summary` in plain sentences.
        notices: Doubts about the data, which join the report's warnings.
    """

    name: str
    generate: Callable[[Array, Split, int], PyTree]
    head: Model
    loss: Callable[[Array, Array], Array]
    metric: Metric
    references: Mapping[str, Reference]
    budget: Budget
    baseline: str = "rnn_small"
    encoder: Callable[[int], Model] | None = None
    source: PyTree = field(default=(), repr=False)
    batch: Callable[[PyTree, PyTree], Batch] = _already_a_batch
    every_position: bool = False
    v1_budget: Budget | None = None
    version: int = 1
    caveat: str = ""
    data: Mapping[str, Any] | None = field(default=None, repr=False)
    notices: Sequence[Notice] = ()

    def __post_init__(self) -> None:
        if not self.references:
            raise InputError(f"The track {self.name!r} needs a reference predictor, such as the mean.")
