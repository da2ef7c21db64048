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
    """A track with further options adds them in a subclass."""

    vocabulary: int
    length: int
    budget: Budget


def chosen_size(sizes: Mapping[str, AnySize], name: str, **options: Any) -> AnySize:
    """The named size, with each option that is not None in place of its own value."""
    require_choice("track.size", name, tuple(sizes))
    return replace(sizes[name], **{key: value for key, value in options.items() if value is not None})


def require_between(option: str, value: int, least: int, most: int, *, even: bool = False) -> None:
    require_count(f"track.{option}", value, least)
    if value > most:
        raise InputError(f"track.{option} goes up to {most}, not {value}.")
    if even and value % 2:
        raise InputError(f"track.{option} must be even, since the tokens come in pairs, not {value}.")
