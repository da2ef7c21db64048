"""Chooses the head, loss, metric and reference predictors for a user's targets."""

from collections.abc import Callable
from typing import Any

from jax import Array

from bench.core.errors import InputError, require_choice
from bench.core.track import Metric, Reference, Task
from bench.data import references
from bench.data.arrays.inputs import Encoding
from bench.data.arrays.scaling import Scale
from bench.data.heads import linear_head
from bench.data.metrics import F1, MAE, OF_AMOUNTS, OF_LABELS, cross_entropy, f1_of

MOST_CLASSES = 10_000


def task_of(metric: object) -> Task | None:
    """The task that a metric's name implies."""
    if metric is None or isinstance(metric, Metric):
        return None
    if not isinstance(metric, str):
        raise InputError(
            f"metric must be a name or a bench.Metric, not {metric!r:.60}. Wrap a function in "
            "bench.Metric.from_function, which asks whether higher is better."
        )
    require_choice("metric", metric.lower(), [*OF_LABELS, *OF_AMOUNTS])
    return "classification" if metric.lower() in OF_LABELS else "regression"


def chosen_metric(metric: Metric | str | None, is_labels: bool) -> Metric:
    task, known = ("classification", OF_LABELS) if is_labels else ("regression", OF_AMOUNTS)
    if (implied := task_of(metric)) not in (None, task):
        raise InputError(
            f"The metric {metric} is for {implied}. For {task}, choose from: {', '.join(known)}."
        )
    return metric if isinstance(metric, Metric) else known[(metric or next(iter(known))).lower()]


def require_few_classes(classes: int | None) -> None:
    if (classes or 0) > MOST_CLASSES:
        raise InputError(
            f"y has {classes:,} classes, above the limit of {MOST_CLASSES:,}. Is it a regression?"
        )


def task_fields(
    encoding: Encoding,
    scale: Scale | None,
    shape: tuple[int, ...],
    classes: int | None,
    every_position: bool,
    metric: Metric,
    last_step: Callable[[Array], Array] | None = None,
    positive: int | None = None,
) -> dict[str, Any]:
    """The fields of a `Track` that follow from its task.

    Args:
        scale: The scale of the targets, in a regression.
        shape: The shape of one target.
        last_step: Gives an input's latest values, where the targets continue them.
        positive: The one class that F1 scores.
    """
    simple: dict[str, Reference]
    linear: Reference
    # The best prediction that ignores the input depends on the metric. A custom metric gets all of them.
    is_own = metric not in (*OF_LABELS.values(), *OF_AMOUNTS.values())
    if classes is None:
        assert scale is not None
        fields, linear = _regression(scale, shape, every_position), references.ridge
        simple = {"median": references.median} if metric is MAE else {"mean": references.mean}
        simple |= {"median": references.median} if is_own else {}
    else:
        fields = {"head": linear_head(classes, every_position=every_position), "loss": cross_entropy}
        simple, linear = {"majority": references.majority(classes)}, references.ridge_classifier(classes)
        if positive is not None:
            metric, simple = f1_of(positive), {"always_positive": references.always(positive, classes)}
        elif metric is F1 or is_own:
            simple["guess"] = references.guess(classes)
            simple |= {"always_positive": references.always(1, classes)} if classes == 2 else {}
    if last_step:
        simple["last_value"] = references.on_features(references.repeated, last_step)
    if every_position and encoding.vocabulary:
        simple["by_token"] = references.by_token(encoding.vocabulary, classes)
    else:
        simple["ridge"] = references.on_features(linear, encoding.features) if encoding.features else linear
    if every_position:
        simple = {name: references.at_each_position(reference) for name, reference in simple.items()}
    return {
        **fields,
        "encoder": encoding.encoder,
        "read": encoding.read,
        "length_of": encoding.length_of,
        "metric": metric,
        "references": simple,
        "every_position": every_position,
    }


def _regression(scale: Scale, shape: tuple[int, ...], every_position: bool) -> dict[str, Any]:
    if every_position or len(shape) == 1:
        return {
            "head": scale.head(every_position=every_position),
            "loss": scale.loss,
            "output_scale": scale.std,
        }
    flat = scale.repeated(shape[0])  # of (horizon, channels)
    head, loss = flat.in_shape(shape)
    return {"head": head, "loss": loss, "output_scale": flat.std.reshape(shape)}
