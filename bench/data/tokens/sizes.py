"""A token track's named sizes, and the options that change them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from bench.core.errors import InputError, require_choice, require_count
from bench.core.protocol import Budget

LONGEST = 8192
MOST_TOKENS = 2**15  # examples are kept as int16
MAD_BUDGET = Budget(epochs=200, batch_size=128, n_train=12_800, n_val=1280, n_test=1280)

AnySize = TypeVar("AnySize", bound=Any)  # a dataclass


@dataclass(frozen=True, kw_only=True)
class Size:
    """One named size of a token track. A track with further options adds them in a subclass.

    Args:
        vocabulary: The number of distinct tokens.
        length: The length of a training sequence.
        budget: The training budget.
    """

    vocabulary: int
    length: int
    budget: Budget


def chosen_size(sizes: Mapping[str, AnySize], name: str, **options: Any) -> AnySize:
    """The named size, with the options that the user set.

    Args:
        sizes: The track's sizes, by name.
        name: The name of the size to start from.
        **options: New values for its fields. None keeps the size's own value.
    """
    require_choice("track.size", name, tuple(sizes))
    return replace(sizes[name], **{key: value for key, value in options.items() if value is not None})


def require_between(option: str, value: int, least: int, most: int, *, even: bool = False) -> None:
    """Checks that a track's option is a whole number in a range.

    Args:
        option: The option's name, without `track.`.
        value: The value that the user gave.
        least: The smallest value allowed.
        most: The largest value allowed.
        even: Whether the value must be even, as for tokens that come in pairs.

    Raises:
        InputError: The value is not allowed.
    """
    require_count(f"track.{option}", value, least)
    if value > most:
        raise InputError(f"track.{option} goes up to {most}, not {value}.")
    if even and value % 2:
        raise InputError(f"track.{option} must be even, since the tokens come in pairs, not {value}.")
