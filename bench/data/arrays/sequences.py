"""Sequences of unequal length, and tokens.

They are padded to the longest, with NaN or with the token -1, so that an input shows its own length.
The user's own padding is dropped here, so its value and length have no effect.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.errors import InputError, require_count
from bench.data.arrays.inputs import Encoding, Inputs, fitted_scale, standardising
from bench.data.arrays.scaling import Scale
from bench.data.arrays.splits import Ids, Mask
from bench.data.arrays.validation import (
    MOST_VALUES,
    as_array,
    as_numbers,
    column_warnings,
    require_few_values,
)
from bench.data.references import RIDGE_FEATURES
from bench.data.tokens.synthetic import embedding

MOST_TOKENS = 1_000_000
_PADDING_TOKEN = -1


def is_ragged(given: Any) -> bool:
    """Whether `given` holds sequences that NumPy cannot stack into one array of values."""
    is_objects = getattr(given, "ndim", 0) == 1 and getattr(given, "dtype", None) == np.dtype(object)
    if not (is_objects or isinstance(given, list | tuple)) or not len(given):
        return False
    return all(map(_is_sequence, given)) and (is_objects or len(set(map(len, given))) > 1)


def _is_sequence(item: Any) -> bool:
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0


def trimmed(name: str, given: Any, lengths: Any) -> list[Any]:
    """The real steps of each row of a padded array."""
    counts = as_array("lengths", lengths)
    if counts.shape != (len(given),) or counts.dtype.kind not in "iu":
        raise InputError(
            f"lengths must hold a whole number for each of {len(given):,} examples, not {counts.dtype} in "
            f"the shape {counts.shape}. From a mask, pass mask.sum(1)."
        )
    rows = list(given if is_ragged(given) else np.asanyarray(given))
    for at, (row, count) in enumerate(zip(rows, counts.tolist(), strict=True)):
        if not 0 <= count <= (steps := len(row) if _is_sequence(row) else 0):
            raise InputError(f"lengths[{at}] is {count}, but {name}[{at}] has {steps} steps.")
    return [row[:count] for row, count in zip(rows, counts.tolist(), strict=True)]


def padded(name: str, sequences: Sequence[Any], least: int = 1) -> tuple[NDArray[Any], Ids]:
    """The sequences as one array, and their lengths. Each repeats its last step, so no new value appears."""
    rows = []
    for at, sequence in enumerate(sequences):
        if _is_sequence(sequence) and not len(sequence):
            raise InputError(f"{name}[{at}] is an empty sequence. Leave that example out.")
        rows.append(as_array(f"{name}[{at}]", sequence))
        if rows[at].shape[1:] != rows[0].shape[1:]:
            raise InputError(
                f"{name}[{at}] has the shape {rows[at].shape}, and {name}[0] has {rows[0].shape}. Sequences "
                "may differ only in their first axis, which is time."
            )
    if not rows:
        raise InputError(f"{name} holds no sequences.")
    lengths = np.array(list(map(len, rows)))
    time = max(int(lengths.max()), least)
    if len(rows) * time * rows[0][:1].size > MOST_VALUES:
        raise InputError(
            f"Padded to the {time:,} steps of {name}[{lengths.argmax()}], {name} is above the limit of "
            f"{MOST_VALUES:,} values. Cut the longest sequences, or give fewer."
        )
    starts = lengths.cumsum() - lengths
    return np.concatenate(rows)[starts[:, None] + np.minimum(np.arange(time), lengths[:, None] - 1)], lengths


def real_steps(lengths: Ids, time: int) -> Mask:
    return np.arange(time) < lengths[:, None]


def ragged_inputs(sequences: Sequence[Any]) -> Inputs:
    exact, lengths = _numbers(sequences)
    values, (time, features) = exact.astype(np.float32), exact.shape[1:]
    missing = np.isnan(values).sum((1, 2)) - (time - lengths) * features
    is_padded = lengths.min() < time

    def read(new: Any) -> NDArray[Any]:
        numbers, own = _numbers(_listed(new), time if is_padded else 1)
        if len(gaps := np.argwhere(np.isnan(numbers).any(2) & real_steps(own, numbers.shape[1]))):
            raise InputError(
                f"x[{gaps[0, 0]}] has a missing value at step {gaps[0, 1]}. Give only real steps."
            )
        return numbers.astype(np.float32)

    def encoding(scale: Scale) -> Encoding:
        plain = replace(standardising(scale), read=read)
        return replace(plain, features=_digest, length_of=_length) if is_padded else plain

    return Inputs(
        values=values,
        about=f"that are sequences of {_span(lengths)} steps of the shape ({features},)",
        baseline="rnn_small",
        fit=fitted_scale(values, encoding),
        complete=missing == 0,
        missing={"x": int(missing.sum())},
        time=time,
        lengths=lengths,
        cost=time,
        warnings=column_warnings("x", exact),
    )


def _numbers(sequences: Sequence[Any], least: int = 1) -> tuple[NDArray[Any], Ids]:
    array, lengths = padded("x", sequences, least)
    if array.ndim > 3:
        raise InputError(
            f"A sequence must have the shape (time,) or (time, features), but a step of x[0] has the shape "
            f"{array.shape[2:]}. Flatten each step, or give images one size."
        )
    numbers = as_numbers("x", array).reshape(*array.shape[:2], -1)
    numbers[~real_steps(lengths, array.shape[1])] = np.nan
    return numbers, lengths


def _length(x: Array) -> Array:
    return (~jnp.isnan(x[:, 0])).sum()


def _digest(x: Array) -> Array:
    """The mean, deviation, sum and last value of each feature, and the length. All 0 for pure padding."""
    statistics = [statistic(x, axis=0) for statistic in (jnp.nanmean, jnp.nanstd, jnp.nansum)]
    return jnp.nan_to_num(jnp.concatenate([*statistics, x[_length(x) - 1], _length(x)[None]]))


def token_inputs(sequences: Sequence[Any], vocabulary: int) -> Inputs:
    require_count("vocabulary", vocabulary, least=2)
    if vocabulary > MOST_TOKENS:
        raise InputError(f"vocabulary={vocabulary} is above the limit of {MOST_TOKENS:,}.")
    values, lengths = _tokens(sequences, vocabulary)
    time = values.shape[1]
    is_padded = lengths.min() < time

    def read(new: Any) -> NDArray[Any]:
        tokens, own = _tokens(_listed(new), vocabulary, time if is_padded else 1)
        if not is_padded and own.min() < own.max():
            raise InputError("The track's sequences all have one length, so these must have one too.")
        return tokens

    encoding = Encoding(
        embedding(vocabulary),
        features=_counts(min(vocabulary, RIDGE_FEATURES)),
        read=read,
        length_of=(lambda tokens: (tokens != _PADDING_TOKEN).sum()) if is_padded else None,
        vocabulary=vocabulary,
    )
    return Inputs(
        values=values,
        about=f"that are sequences of {_span(lengths)} tokens from a vocabulary of {vocabulary:,}",
        baseline="transformer_tiny",
        fit=lambda trains: lambda fold: encoding,
        complete=np.ones(len(values), bool),
        missing={"x": 0},
        time=time,
        lengths=lengths,
        cost=time,
    )


def _tokens(sequences: Sequence[Any], vocabulary: int, least: int = 1) -> tuple[NDArray[np.int32], Ids]:
    array, lengths = padded("x", sequences, least)
    if array.ndim != 2 or array.dtype.kind not in "iuf":
        raise InputError(
            "With `vocabulary`, an example of x is a sequence of whole numbers, but x[0] holds "
            f"{array.dtype} in the shape {np.shape(sequences[0])}."
        )
    if len(strays := np.argwhere((array < 0) | (array >= vocabulary) | (array != np.floor(array)))):
        example, step = strays[0]
        raise InputError(
            f"x[{example}] has the token {array[example, step]} at step {step}, outside the vocabulary of "
            f"0 to {vocabulary - 1}. Raise `vocabulary` or, if this is padding, pass `lengths`."
        )
    return np.where(real_steps(lengths, array.shape[1]), array.astype(np.int32), _PADDING_TOKEN), lengths


def _counts(bins: int) -> Callable[[Array], Array]:
    """A function that counts each token. In a vocabulary larger than `bins`, tokens share bins."""
    return lambda tokens: jnp.zeros(bins).at[tokens % bins].add(tokens != _PADDING_TOKEN)


def as_sequences(parts: Sequence[Any]) -> list[Any]:
    return [sequence for part in parts for sequence in _listed(part)]


def _listed(given: Any) -> list[Any]:
    if isinstance(given, Mapping | str) or not hasattr(given, "__len__"):
        raise InputError(f"Expected a list of sequences, not {given!r:.60}.")
    require_few_values("x", given)
    return list(given if isinstance(given, list | tuple) else np.asanyarray(given))


def _span(lengths: Ids) -> str:
    return " to ".join(dict.fromkeys(f"{length:,}" for length in (lengths.min(), lengths.max())))
