"""A task: its data, what surrounds the model, and how predictions are scored."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from bench.core import direction
from bench.core.errors import InputError, blamed_on
from bench.core.model import Model
from bench.core.protocol import Budget
from bench.core.types import PyTree, Split
from bench.core.warning import ResultWarning


class Batch(NamedTuple):
    """Examples, one in each row."""

    x: PyTree  # (examples, time, features); or tokens, images, or a dict of arrays
    y: Array
    weights: Array  # of the loss's shape; 0 marks what is not scored


Fold: TypeAlias = Array | int
Task: TypeAlias = Literal["regression", "classification"]
Predict: TypeAlias = Callable[[PyTree], Array]  # a batch's x -> its predictions
Reference: TypeAlias = Callable[[Batch, Batch], Predict]  # (training data, validation data) -> predict


@dataclass(frozen=True)
class Metric:
    """A score of a whole split, which does not depend on how the split is cut into batches.

    Args:
        tally: `(predict, batch) -> sums`. It may call `predict` many times, as a free run does.
        finish: From the sums over a whole split to the score.
        higher_is_better: Needed unless the name leaves no doubt, as a loss's or an accuracy's does.
        in_numpy: `tally` gives rows in place of sums, and `finish` gets all of them as NumPy arrays.
    """

    name: str
    tally: Callable[[Predict, Batch], PyTree]
    finish: Callable[[PyTree], Array | float]
    higher_is_better: bool = None  # type: ignore[assignment]  # a bool once the record is made
    in_numpy: bool = False

    def __post_init__(self) -> None:
        is_higher = direction.higher_is_better(str(self.name), self.higher_is_better)
        object.__setattr__(self, "higher_is_better", is_higher)

    @staticmethod
    def from_function(
        function: Callable[[Any, Any], Any], *, higher_is_better: bool | None = None, name: str | None = None
    ) -> "Metric":
        """A metric from `function(predictions, targets)`, in NumPy, which sees a whole split at once.

        Both have a row for each scored example or position. A classifier's predictions are logits,
        `(rows, classes)`, and its targets count classes from 0. Otherwise both are `(rows, outputs)`,
        or for a forecast `(rows, horizon, channels)`. `higher_is_better` is needed unless the name,
        by default the function's, leaves no doubt.

        >>> worst = bench.Metric.from_function(
        ...     lambda predictions, targets: abs(predictions - targets).max(),
        ...     name="worst error",
        ...     higher_is_better=False,
        ... )
        """
        if not callable(function):
            raise InputError(f"Expected a function of (predictions, targets), not {function!r:.60}.")
        own_name = getattr(function, "__name__", "")
        name = str(name or (own_name if own_name.isidentifier() else "score"))
        if inspect.isfunction(function) and [*inspect.signature(function).parameters][:1] == ["y_true"]:
            raise InputError(
                f"{own_name} takes the targets first, and a metric the predictions. Wrap it, as in "
                f"`lambda predictions, targets: {own_name}(targets, predictions)`. A classifier's "
                "predictions are logits, so its labels are `predictions.argmax(-1)`."
            )
        is_higher = direction.higher_is_better(name, higher_is_better)
        return Metric(name, _rows, functools.partial(_of_rows, function, name), is_higher, True)

    def value(self, result: PyTree) -> float:
        """The score, from what a compiled program could compute of it."""
        return float(self.finish(result) if self.in_numpy else result)


def _rows(predict: Predict, batch: Batch) -> tuple[Array, Array, Array]:
    return predict(batch.x), batch.y, batch.weights > 0


def _of_rows(function: Callable[[Any, Any], Any], name: str, rows: PyTree) -> float:
    *both, scored = map(np.asarray, rows)
    predictions, targets = (part[scored].astype(int if part.dtype.kind in "iu" else float) for part in both)
    # A logit of -inf is sound beside a finite one. Anything else that is not finite has diverged.
    if not np.isfinite(predictions.reshape(len(predictions), -1).max(1)).all():
        return math.nan
    subject = f"The metric {name}, given predictions {predictions.shape} and targets {targets.shape},"
    with blamed_on(subject):
        score = np.asarray(function(predictions, targets))
    if score.size != 1 or score.dtype.kind not in "biuf":
        raise InputError(f"{subject} must return one real number, not {score.tolist()!r:.60}.")
    return float(score.item())


@dataclass(frozen=True)
class Readings:
    """Further figures of a trained model on test data. They are reported, and decide nothing.

    Args:
        tally: As a `Metric`'s.
        finish: From the sums over the whole split to numbers or curves, by name.
        along: What the points of a curve count, from 1.
        trained_to: The last point that training sees, which a plot marks.
    """

    tally: Callable[[Predict, Batch], PyTree]
    finish: Callable[[PyTree], Mapping[str, Array]]
    along: str = "step"
    trained_to: int | None = None


@dataclass(frozen=True)
class Forecast:
    """How a track reads a model's own forecast: `(horizon, features)`, in the units of the model's input."""

    horizon: int
    to_prediction: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Folds:
    """Several splits of fixed data. Seed s has fold s % count, and what is fitted to its training rows.

    Args:
        fields_of: From a fold's number, which may be traced, to the fields of `Track` that are its own.
        first: The first fold's fields, which the track itself has.
        unfolded: Builds the track on one split, for a report that was run so.
    """

    count: int
    fields_of: Callable[[Fold], Mapping[str, Any]]
    first: Mapping[str, Any]
    unfolded: Callable[[], "Track"]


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
        model_size: The `width`, `layers` and `heads` that the built-in stacks of blocks take on this track.
        encoder: From the model's `width` to the model that embeds `x`. None passes `x` on as it is.
        source: Fixed arrays that all seeds share.
        batch: `(source, examples) -> Batch`, for examples that are indices into `source`.
        every_position: Whether all positions are scored, so that a model must not read the future.
            By default, whether a batch has a weight for each position.
        output_scale: The spread of the targets, where the encoder standardises the inputs. Sensitivities
            are divided by it, so that they do not depend on the unit.
        v1_budget: The sizes that the earlier bench used, if it had this track.
        quick_budget: The sizes of a smoke run, where `budget` grows with the data.
        version: Rises whenever the data of a seed changes.
        caveat: What a result on this track does not show.
        data: For a user's own data, the report's `data`: `rows`, `columns`, `missing`, a `hash` of the
            content, `left_out`, and a `summary` in plain sentences.
        notices: Warnings about the data, which join the report's.
        length_of: For sequences that are padded at their end, from one `x` to the number of its real steps.
        read: From new inputs, in the form in which the user holds them, to a batch's `x`.
        readings: What else to report of each trained arm, such as its error against the horizon.
        forecast: Where the targets continue the input. A model that takes `horizon` then needs no head.
        blocks: For fixed data, from test examples in NumPy to the block of each, from 0 to 15. A verdict must
            then hold over the blocks too. Examples that depend on each other belong in one block.
        folds: Set by `from_arrays`, where seeds have different splits.
    """

    name: str
    generate: Callable[[Array, Split, int], PyTree]
    head: Model
    loss: Callable[[Array, Array], Array]
    metric: Metric
    references: Mapping[str, Reference]
    budget: Budget
    baseline: str = "rnn_small"
    model_size: Mapping[str, int] = field(default_factory=dict)
    encoder: Callable[[int], Model] | None = None
    source: PyTree = field(default=(), repr=False)
    batch: Callable[[PyTree, PyTree], Batch] = _already_a_batch
    every_position: bool | None = None
    output_scale: ArrayLike = 1.0
    v1_budget: Budget | None = None
    quick_budget: Budget | None = None
    version: int = 1
    caveat: str = ""
    data: Mapping[str, Any] | None = field(default=None, repr=False)
    notices: Sequence[ResultWarning] = ()
    readings: Readings | None = None
    length_of: Callable[[Array], Array] | None = None
    read: Callable[[Any], PyTree] | None = None
    forecast: Forecast | None = None
    blocks: Callable[[PyTree], ArrayLike] | None = None
    folds: Folds | None = field(default=None, repr=False)

    def for_seed(self, seed: Array | int) -> "Track":
        """The track as this seed has it. A field that the user has replaced stays as it is."""
        if self.folds is None or self.generate is not self.folds.first["generate"]:
            return self
        own, first = self.folds.fields_of(seed % self.folds.count), self.folds.first
        return replace(
            self, folds=None, **{name: own[name] for name in own if getattr(self, name) is first[name]}
        )

    @functools.cached_property
    def needs_causality(self) -> bool:
        if self.every_position is not None:
            return self.every_position
        batch = jax.eval_shape(
            lambda source: self.batch(source, self.generate(jax.random.key(0), "train", 1)), self.source
        )
        return batch.weights.shape[1:2] == batch.x.shape[1:2]

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", str(self.name))
        if not self.references:
            raise InputError(f"The track {self.name!r} needs a reference predictor, such as the mean.")

    @staticmethod
    def from_arrays(
        x: Any,
        y: Any,
        *,
        task: Task | None = None,
        every_position: bool | None = None,
        groups: ArrayLike | None = None,
        shuffle: bool = True,
        holdout: float | None = None,
        folds: int = 8,
        test: Sequence[Any] | None = None,
        name: str = "arrays",
        lengths: ArrayLike | None = None,
        vocabulary: int | None = None,
        forecast: bool = False,
        metric: Metric | str | None = None,
        positive: object = None,
        keep: Sequence[str | int] | str | int = (),
    ) -> "Track":
        """A track on fixed examples, scaled by their training split and scored in their own units.

        >>> x = jax.random.normal(jax.random.key(0), (200, 10, 1))
        >>> track = bench.Track.from_arrays(x, x.sum(axis=(1, 2)))

        Args:
            x: `(examples, time, features)`, `(examples, features)`, a list of sequences of any lengths,
                images as `(examples, height, width, channels)`, a DataFrame, or a dict of arrays.
            y: For each example, or each position of it, a number, a vector or a label.
            task: By default floats mean regression, and text, booleans or a few integers classes.
            every_position: Whether `y` has a time axis, where its shape does not tell.
            groups: A label for each example, such as its patient. A group stays in one split.
            shuffle: False keeps the order: training first, then validation, then test.
            holdout: The fraction that is kept for validation, and as much again for the test.
                By default an eighth with folds, and otherwise 0.15.
            folds: Seeds take turns among so many splits, unless `test` or `shuffle=False` sets the split.
            test: `(x, y)` of a separate test set; with `lengths`, `(x, y, lengths)`.
            lengths: The number of real steps in each sequence, where `x` is padded at the end.
            vocabulary: How many tokens there are, where `x` holds their ids, from 0.
            forecast: `y` is what follows `x`, as `(examples, horizon, channels)`.
            metric: accuracy, auc, f1, balanced_accuracy, log_loss, mse, mae, rmse, r2, or a `Metric`.
            positive: The class that f1 scores. By default the rarer of two.
            keep: Columns, by name or number, to use as they are, though they look like a leak or an id, or
                seem to hold a marker for missing values. "y" is the target.
        """
        from bench.data.arrays.build import track_from_arrays  # which builds on this module

        return track_from_arrays(
            x,
            y,
            task=task,
            every_position=every_position,
            groups=groups,
            shuffle=shuffle,
            holdout=holdout,
            folds=folds,
            test=test,
            name=name,
            lengths=lengths,
            vocabulary=vocabulary,
            forecast=forecast,
            metric=metric,
            positive=positive,
            keep=keep,
        )

    @staticmethod
    def from_function(
        example: Callable[[Array], tuple[Array, Array]],
        *,
        classes: int | None = None,
        every_position: bool | None = None,
        name: str | None = None,
        metric: Metric | str | None = None,
    ) -> "Track":
        """A track on which each seed draws its own examples.

        >>> def total(key):
        ...     x = jax.random.normal(key, (10, 1))
        ...     return x, x.sum()
        >>> track = bench.Track.from_function(total)

        Args:
            example: `key -> (x, y)` in JAX code, shaped as one example of `from_arrays`.
            classes: How many there are, where `y` holds labels from 0. None means regression.
            every_position: Whether `y` has a time axis, where its shape does not tell.
            metric: As in `from_arrays`.
        """
        from bench.data.arrays.function import track_from_function  # which builds on this module

        return track_from_function(example, classes, every_position, metric, name)
