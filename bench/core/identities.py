"""An idea's identities: facts that need no training, of which a false one voids the claim."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from bench.core.errors import InputError, blamed_on
from bench.core.record import json_safe

if TYPE_CHECKING:
    from bench.core.idea import Idea

_NAMES_AN_ERROR = re.compile("error|residual|gap|diff|violation|mismatch|count", re.IGNORECASE)


def identities_of(idea: "Idea") -> Mapping[str, Any] | None:
    """Their values as JSON holds them. True and False are judged, and a finite number is only recorded.

    Raises:
        InputError: They cannot be computed, or one has a 0 that may stand for False.
    """
    if idea.identities is None:
        return None
    with blamed_on(f"The identities of {idea.name}"):
        facts = {name: json_safe(value) for name, value in idea.identities().items()}
    for name, value in facts.items():
        _require_plain_meaning(f"{idea.name}'s identity", str(name), value)
    return facts


def is_broken(identity: object) -> bool:
    """Whether an identity's value, as JSON holds it, has anything false or not finite in it."""
    return any(leaf is False or leaf is None for leaf in _leaves(identity))


def can_fail(identity: object) -> bool:
    return any(isinstance(leaf, bool) for leaf in _leaves(identity))


def _require_plain_meaning(subject: str, name: str, value: object) -> None:
    if _NAMES_AN_ERROR.search(name):
        return
    if isinstance(value, Mapping):
        for key, inner in value.items():
            _require_plain_meaning(subject, f"{name}.{key}", inner)
        return
    integers = {leaf for leaf in _leaves(value) if type(leaf) is int}
    if 0 in integers and integers <= {0, 1}:
        raise InputError(
            f"{subject} {name!r} has the whole number 0, which could mean false or an error of none. "
            "Return True or False, or put `error` or `count` in its name to have the number recorded."
        )


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(inner)
    else:
        yield value
