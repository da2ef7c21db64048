"""From a user's targets to the head, loss, metric and references."""

from collections.abc import Callable
from typing import Any

from jax import Array
from numpy.typing import NDArray

from bench.core.errors import InputError, require_choice
from bench.core.track import Metric, Reference, Task
from bench.data.arrays.inputs import Encoding
from bench.data.arrays.scaling import Scale
from bench.parts import references
from bench.parts.heads import linear_head
from bench.parts.metrics import F1, MAE, OF_AMOUNTS, OF_LABELS, cross_entropy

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
    y: NDArray[Any],
    classes: int | None,
    every_position: bool,
    metric: Metric,
    last_step: Callable[[Array], Array] | None = None,
) -> dict[str, Any]:
    """The fields of a `Track` that follow from its task, scaled by these training targets.

    `last_step` gives an input's latest values, where the targets continue them.
    """
    simple: dict[str, Reference]
    linear: Reference
    # Which prediction does best without the input depends on the metric. The user's own meets them all.
    is_own = metric not in (*OF_LABELS.values(), *OF_AMOUNTS.values())
    if classes is None:
        fields, linear = _regression(y, every_position), references.ridge
        simple = {"median": references.median} if metric is MAE else {"mean": references.mean}
        simple |= {"median": references.median} if is_own else {}
    else:
        fields = {"head": linear_head(classes, every_position=every_position), "loss": cross_entropy}
        simple, linear = {"majority": references.majority(classes)}, references.ridge_classifier(classes)
        if metric is F1 and classes == 2:
            simple = {"always_positive": references.always_positive}
        elif metric is F1 or is_own:
            simple["guess"] = references.guess(classes)
            simple |= {"always_positive": references.always_positive} if classes == 2 else {}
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


def _regression(y: NDArray[Any], every_position: bool) -> dict[str, Any]:
    scale = Scale.of(y)
    if every_position or y.ndim == 2:
        return {
            "head": scale.head(every_position=every_position),
            "loss": scale.loss,
            "output_scale": scale.std,
        }
    shape = y.shape[1:]  # (horizon, channels)
    flat = scale.repeated(shape[0])
    head, loss = flat.in_shape(shape)
    return {"head": head, "loss": loss, "output_scale": flat.std.reshape(shape)}
