"""A track: a task's data, the encoder and head around the model, and the metric."""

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
    """A batch of examples, with one example in each row of every array.

    Attributes:
        x: The inputs: `(examples, time, features)`, or tokens, images or a dict of arrays.
        y: The targets.
        weights: The weight of each loss, in the shape of the losses. 0 marks a target that is not scored.
    """

    x: PyTree
    y: Array
    weights: Array


Fold: TypeAlias = Array | int
Task: TypeAlias = Literal["regression", "classification"]
Predict: TypeAlias = Callable[[PyTree], Array]
"""A function from a batch's `x` to its predictions."""
Reference: TypeAlias = Callable[[Batch, Batch], Predict]
"""A predictor that needs no training run: `(training data, validation data) -> Predict`."""


@dataclass(frozen=True)
class Metric:
    """A score of a whole split, computed so that it does not depend on how the split is cut into batches.

    `Metric.from_function` makes one from an ordinary function of predictions and targets.

    Args:
        name: The metric's name in the report.
        tally: `(predict, batch) -> sums`, which are added up over the batches. It may call `predict` many
            times, for example to feed a model its own predictions.
        finish: `(sums) -> score`, given the sums over the whole split.
        higher_is_better: Whether a higher score is better. It is required unless the name is unambiguous,
            like "loss" or "accuracy".
        in_numpy: Whether `tally` returns rows instead of sums. `finish` then gets all rows as NumPy arrays.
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
        """Makes a metric from a NumPy function that sees a whole split at once.

        Args:
            function: `(predictions, targets) -> number`. Both arrays have a row for each scored example or
                position. A classifier's predictions are logits, `(rows, classes)`, and its targets are class
                numbers from 0. Otherwise both are `(rows, outputs)`, or `(rows, horizon, channels)` for a
                forecast.
            higher_is_better: Whether a higher score is better. It is required unless the name is unambiguous.
            name: The metric's name in the report. The default is the function's name.

        Examples:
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
        """The score as a float, from a compiled program's result: the score, or the rows if `in_numpy`."""
        return float(self.finish(result) if self.in_numpy else result)


def _rows(predict: Predict, batch: Batch) -> tuple[Array, Array, Array]:
    return predict(batch.x), batch.y, batch.weights > 0


def _of_rows(function: Callable[[Any, Any], Any], name: str, rows: PyTree) -> float:
    *both, scored = map(np.asarray, rows)
    predictions, targets = (part[scored].astype(int if part.dtype.kind in "iu" else float) for part in both)
    # A logit of -inf is valid beside a finite one. Any other non-finite value means divergence.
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
    """Further metrics of a trained model on test data. They are reported, and do not affect the verdict.

    Args:
        tally: `(predict, batch) -> sums`, as in a `Metric`.
        finish: `(sums) -> {name: number or curve}`, given the sums over the whole split.
        along: The name of a curve's horizontal axis, whose points are numbered from 1.
        trained_to: The last point of a curve that training covers. Plots mark it.
    """

    tally: Callable[[Predict, Batch], PyTree]
    finish: Callable[[PyTree], Mapping[str, Array]]
    along: str = "step"
    trained_to: int | None = None


@dataclass(frozen=True)
class Forecast:
    """The link between a track and a model that makes its own forecast, and so needs no head.

    Args:
        horizon: The number of steps to forecast.
        to_prediction: A function from the model's forecast to the track's prediction. The forecast is
            `(horizon, features)`, in the units of the model's input.
    """

    horizon: int
    to_prediction: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Folds:
    """Several splits of fixed data. Seed s uses fold s % count, and what was fitted to its training rows.

    Args:
        count: The number of folds.
        fields_of: A function from a fold's number, which may be traced, to that fold's fields of `Track`.
        first: The first fold's fields, which the track itself has.
        unfolded: A function that builds the track on one split, for a report that was made without folds.
    """

    count: int
    fields_of: Callable[[Fold], Mapping[str, Any]]
    first: Mapping[str, Any]
    unfolded: Callable[[], "Track"]


def _already_a_batch(source: PyTree, examples: PyTree) -> Batch:
    return Batch(*examples)


@dataclass(frozen=True, kw_only=True, eq=False)
class Track:
    """A task on which the arms are compared, with its data, loss and metric.

    `Track.from_arrays` and `Track.from_function` make a track from your own data, and fill in these fields.

    Args:
        name: The track's name in reports.
        generate: `(key, split, count) -> examples`, in JAX code. The examples are arrays with one row each.
        head: The model that turns the arm's output, `(time, width)`, into one example's prediction.
        loss: `(predictions, y) -> losses` for a batch, in the shape of the batch's weights.
        metric: The score by which the arms are tuned and compared.
        references: Predictors that need no training, by name. The first is the trivial one, whose score
            stands in for a seed that diverged.
        budget: The sizes of the splits, the batch size and the number of epochs.
        baseline: The name of the default baseline.
        model_size: The `width`, `layers` and `heads` that the built-in stacks of blocks use on this track.
        encoder: A function from the arm's `width` to the model that embeds `x`. None leaves `x` unchanged.
        source: Fixed arrays that all seeds share.
        batch: `(source, examples) -> Batch`, for examples that are indices into `source`.
        every_position: Whether all positions are scored, so that a model must not read the future.
            By default it is true if a batch has a weight for each position.
        output_scale: The spread of the targets, if the encoder standardises the inputs. Sensitivities
            are divided by it, so that they do not depend on the unit.
        v1_budget: The budget under `protocol=v1`, if that protocol had this track.
        quick_budget: The budget of a smoke test, for a track whose `budget` grows with its data.
        version: A number to increase whenever the data that a seed draws changes.
        caveat: What a result on this track does not show.
        data: The report's description of a user's own data: `rows`, `columns`, `missing`, a `hash` of the
            content, `left_out`, and a `summary` in plain sentences.
        notices: Warnings about the data, which are added to the report's warnings.
        readings: Further metrics to report for each trained arm, such as its error against the horizon.
        length_of: A function from one `x` to its number of real steps, if sequences are padded at the end.
        read: A function from new inputs, in the form in which the user holds them, to a batch's `x`.
        forecast: How to read a model's own forecast, if the targets continue the input. A model that takes
            `horizon` then needs no head.
        blocks: A function from test examples, in NumPy, to the block of each, from 0 to 15. It is for fixed
            data, where a verdict must also hold over the blocks. Put dependent examples in the same block.
        folds: The splits of the data, if seeds use different ones. `from_arrays` sets it.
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
        """The track with this seed's fold of the data. A field that the user has replaced is kept."""
        if self.folds is None or self.generate is not self.folds.first["generate"]:
            return self
        own, first = self.folds.fields_of(seed % self.folds.count), self.folds.first
        return replace(
            self, folds=None, **{name: own[name] for name in own if getattr(self, name) is first[name]}
        )

    @functools.cached_property
    def needs_causality(self) -> bool:
        """Whether every position is scored, so that a model must not read later inputs."""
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
        """Makes a track from a fixed data set.

        The data is scaled with the statistics of the training split, and scored in its original units.

        Args:
            x: The inputs: `(examples, time, features)`, `(examples, features)`, a list of sequences of any
                lengths, images as `(examples, height, width, channels)`, a DataFrame, or a dict of arrays.
            y: The targets: a number, a vector or a label for each example, or for each of its positions.
            task: "regression" or "classification". By default floats mean regression, and text, booleans
                or a few distinct integers mean classification.
            every_position: Whether `y` has a time axis. It is needed only if the shape is ambiguous.
            groups: A label for each example, such as its patient. A group stays in one split.
            shuffle: Whether to shuffle before splitting. False keeps the order: training, validation, test.
            holdout: The fraction held out for validation. The test split is as large. The default is an
                eighth with folds, and otherwise 0.15.
            folds: The number of different splits, which the seeds use in turn. There is only one split if
                `test` or `shuffle=False` determines it.
            test: A separate test set, as `(x, y)`, or as `(x, y, lengths)` if `lengths` is given.
            name: The track's name in reports.
            lengths: The number of real steps in each sequence, if `x` is padded at the end.
            vocabulary: The number of different tokens, if `x` holds token ids from 0.
            forecast: Whether `y` is the continuation of `x`, as `(examples, horizon, channels)`.
            metric: accuracy, auc, f1, balanced_accuracy, log_loss, mse, mae, rmse, r2, or a `Metric`.
            positive: The class that f1 scores. The default is the rarer of two classes.
            keep: Columns, by name or number, to use unchanged even if they look like a leak or an id, or
                seem to hold a marker for missing values. "y" names the target.

        Examples:
            >>> x = jax.random.normal(jax.random.key(0), (200, 10, 1))
            >>> track = bench.Track.from_arrays(x, x.sum(axis=(1, 2)))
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
        """Makes a track from a function that draws one example. Each seed draws its own data.

        Args:
            example: `key -> (x, y)` in JAX code, shaped like one example of `from_arrays`.
            classes: The number of classes, if `y` holds labels from 0. None means regression.
            every_position: Whether `y` has a time axis. It is needed only if the shape is ambiguous.
            name: The track's name in reports.
            metric: A `Metric`, or one of the names that `from_arrays` takes.

        Examples:
            >>> def total(key):
            ...     x = jax.random.normal(key, (10, 1))
            ...     return x, x.sum()
            >>> track = bench.Track.from_function(total)
        """
        from bench.data.arrays.function import track_from_function  # which builds on this module

        return track_from_function(example, classes, every_position, metric, name)
