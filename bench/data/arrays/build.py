"""`Track.from_arrays`: detects the kind of data that it is given, and builds the track."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bench.core.errors import InputError, require_switch, unknown
from bench.core.track import Metric, Task, Track
from bench.core.warning import ResultWarning
from bench.data.arrays.columns import Column, frame_columns, is_frame, table_inputs
from bench.data.arrays.examples import fixed_track
from bench.data.arrays.inputs import Inputs, array_inputs, dict_inputs, image_inputs
from bench.data.arrays.markers import marker_warnings
from bench.data.arrays.partition import Splitting
from bench.data.arrays.sequences import as_sequences, is_ragged, padded, ragged_inputs, token_inputs, trimmed
from bench.data.arrays.suspects import without_suspects
from bench.data.arrays.targets import Targets, read_forecasts, read_targets, target_shape
from bench.data.arrays.tasks import task_of
from bench.data.arrays.validation import as_array, as_groups, joined, precision_warnings

UNSCORED_TOKEN = -100  # as PyTorch's losses have it
_MAY_BE_TOKENS = ResultWarning(
    "ambiguous_input",
    "x holds integers, which were read as amounts. If they are the ids of tokens, pass vocabulary= with "
    "their number. If they are amounts, pass floats.",
)
_MAY_BE_A_FORECAST = ResultWarning(
    "ambiguous_input",
    "x and y have one shape, so each step of y is predicted from x up to that step. If y is what follows x, "
    "pass forecast=True. If not, pass every_position=True.",
)


def track_from_arrays(
    x: Any,
    y: Any,
    *,
    task: Task | None,
    every_position: bool | None,
    groups: ArrayLike | None,
    shuffle: bool,
    holdout: float | None,
    folds: int,
    test: Sequence[Any] | None,
    name: str,
    lengths: ArrayLike | None,
    vocabulary: int | None,
    forecast: bool,
    metric: Metric | str | None,
    positive: object,
    keep: Sequence[str | int] | str | int,
) -> Track:
    require_switch("forecast", forecast)
    if forecast and (every_position or task == "classification" or vocabulary is not None):
        raise InputError(
            "A forecast is one block of amounts, so it has no tokens, classes or every_position."
        )
    if test is not None and (not isinstance(test, tuple | list) or len(test) != 2 + (lengths is not None)):
        form = "a pair (x, y)" if lengths is None else "(x, y, lengths), since x is padded"
        raise InputError(f"test must be {form}. To set the size of the test split, use `holdout`.")
    task = task or task_of(metric)
    sets = [(x, y, lengths)]
    if test is not None:
        sets.append((test[0], test[1], None if lengths is None else test[2]))
    counts = [_count(*each[:2]) for each in sets]
    every_position = False if forecast else every_position
    xs, ys, stepwise = zip(*(_unpadded(*each, task, every_position) for each in sets), strict=True)

    is_sequences = vocabulary is not None or lengths is not None or any(map(is_ragged, xs))
    is_table = is_frame(x) and not is_sequences
    columns = frame_columns(xs) if is_table else []
    numbers = {each.name: each.values for each in columns if each.kind == "numbers"}
    if is_table:
        coarse = [each for name, own in numbers.items() for each in precision_warnings(f"x[{name!r}]", own)]
        inputs = table_inputs(columns, coarse)
    elif is_sequences:
        sequences = as_sequences(xs)
        inputs = ragged_inputs(sequences) if vocabulary is None else token_inputs(sequences, vocabulary)
        numbers = _features(inputs) if vocabulary is None else {}
    elif isinstance(x, Mapping):
        inputs = dict_inputs(xs)
    elif (array := joined("x", xs)).ndim == 4:
        inputs = image_inputs(array)
    else:
        numbers = _features(inputs := array_inputs(array))
        columns = [Column(name, "numbers", own) for name, own in numbers.items() if array.ndim == 2]

    if any(stepwise):
        answers, every_position = _padded_like(inputs, ys, every_position), True
    else:
        answers = joined("y", ys)
    if forecast:
        targets = read_forecasts(answers, inputs)
    elif vocabulary is not None and answers.shape == inputs.values.shape and answers.dtype.kind in "iu":
        targets = _token_targets(answers, inputs, task, every_position)
    else:
        targets = read_targets(answers, inputs, task, every_position)

    doubts = [_MAY_BE_TOKENS] if vocabulary is None and _may_be_tokens(xs[0]) else []
    if every_position is None and targets.every_position and answers.shape == inputs.values.shape:
        doubts += [] if targets.classes else [_MAY_BE_A_FORECAST]
    own = counts[0]
    splitting = Splitting(
        own,
        test is not None,
        holdout,
        folds,
        shuffle,
        None if groups is None else as_groups(groups, own, sum(counts)),
        place=lambda at: f"example {at}" if at < own else f"example {at - own} of `test`",
        inputs_may_recur=is_table,
    )
    kept = _kept(keep, [*numbers, *(column.name for column in columns), "y"])
    odd = list(_odd_values(numbers, targets, kept, is_table))
    inputs = replace(inputs, warnings=[*inputs.warnings, *odd, *doubts])
    inputs, left_out = without_suspects(
        inputs, targets, splitting, columns, kept, lambda name: f"To use it, pass keep=[{name!r}]."
    )
    return fixed_track(name, inputs, targets, splitting, metric, positive, left_out)


def _features(inputs: Inputs) -> dict[str, NDArray[Any]]:
    """The columns along an array's last axis, each named by its number."""
    return {str(at): own for at, own in enumerate(inputs.values.reshape(-1, inputs.values.shape[-1]).T)}


def _kept(keep: object, known: Sequence[str]) -> set[str]:
    names = set(map(str, np.ravel(np.array(keep, object))))
    for name in names.difference(known):
        raise unknown("column in `keep`", name, known)
    return names


def _count(x: Any, y: Any) -> int:
    def rows(name: str, given: Any) -> int:
        return len(given if is_frame(given) or is_ragged(given) else as_array(name, given))

    inputs = rows("An entry of x", next(iter(x.values()))) if isinstance(x, Mapping) and x else rows("x", x)
    if inputs != (targets := rows("y", y)):
        raise InputError(f"x has {inputs:,} examples and y has {targets:,}. They must match.")
    return inputs


def _unpadded(
    x: Any, y: Any, lengths: Any, task: Task | None, every_position: bool | None
) -> tuple[Any, Any, bool]:
    """x and y without their padding, and whether y then holds a sequence for each example."""
    if lengths is None:
        return x, y, is_ragged(y)
    if isinstance(x, Mapping):
        raise InputError(
            "`lengths` is for one array of sequences. In a dict, give a mask as a further entry."
        )
    stepwise = is_ragged(y)
    if (
        not (stepwise or every_position is False or is_ragged(x))
        and np.shape(y)[1:2] == np.shape(x)[1:2] != ()
    ):
        is_labels = task == "classification" if task else np.asarray(y).dtype.kind != "f"
        _, stepwise = target_shape(np.shape(x)[1], np.shape(y)[1:], is_labels, every_position)
    return trimmed("x", x, lengths), trimmed("y", y, lengths) if stepwise else y, stepwise


def _padded_like(inputs: Inputs, ys: Sequence[Any], every_position: bool | None) -> NDArray[Any]:
    if inputs.lengths is None or every_position is False:
        raise InputError(
            "The examples of y differ in length, which suits only a target for each step of sequences that "
            "differ in the same way. Otherwise they must all have one shape."
        )
    answers, lengths = padded("y", as_sequences(ys))
    if len(others := np.flatnonzero(lengths != inputs.lengths)):
        at = others[0]
        raise InputError(f"x[{at}] has {inputs.lengths[at]} steps, but y[{at}] has {lengths[at]} targets.")
    return answers


def _token_targets(
    y: NDArray[Any], inputs: Inputs, task: Task | None, every_position: bool | None
) -> Targets:
    """The targets for token inputs. Integers count as labels, however many distinct ones there are."""
    unscored = y == UNSCORED_TOKEN
    filled = np.where(unscored, y.max(), y)
    targets = read_targets(filled, inputs, task or "classification", every_position)
    targets.values[unscored] = np.nan
    return targets


def _may_be_tokens(x: Any) -> bool:
    if is_frame(x) or isinstance(x, Mapping):
        return False
    examples = [np.asarray(example) for example in x] if is_ragged(x) else np.asarray(x)
    return all(each.ndim == 1 and each.dtype.kind in "iu" and each.min() >= 0 for each in examples[:1000])


def _odd_values(
    numbers: Mapping[str, NDArray[Any]], targets: Targets, keep: Container[str], is_table: bool
) -> Iterator[ResultWarning]:
    """Refuses a marker for missing values in a column that is not kept, and warns of a lone extreme."""
    places = [(name, f"x[{name!r}]" if is_table else f"x[..., {name}]", own) for name, own in numbers.items()]
    if not targets.classes:
        y = np.atleast_3d(targets.values) if targets.forecast else targets.values
        places += [("y", f"y[..., {at}]", own) for at, own in enumerate(y.reshape(-1, y.shape[-1]).T)]

    def checked(name: str, place: str, values: NDArray[Any]) -> list[ResultWarning]:
        advice = f"marks a missing value, replace it with NaN. If it is a measurement, pass keep=[{name!r}]."
        return (
            []
            if name in keep
            else marker_warnings(values, lambda at: place, lambda text: f"If {text} {advice}")
        )

    return (warning for each in places for warning in checked(*each))
