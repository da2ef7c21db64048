"""An idea's identities: facts that are checked without training. A false one voids the claim."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from bench.core.errors import InputError, blamed_on
from bench.core.record import json_safe

if TYPE_CHECKING:
    from bench.core.idea import Idea

_NAMES_AN_ERROR = re.compile("error|residual|gap|diff|violation|mismatch|count", re.IGNORECASE)


def identities_of(idea: "Idea") -> Mapping[str, Any] | None:
    """The values of an idea's identities, as JSON. Booleans are judged; finite numbers are only recorded.

    Raises:
        InputError: The identities cannot be computed, or one has a 0 that may stand for False.
    """
    if idea.identities is None:
        return None
    with blamed_on(f"The identities of {idea.name}"):
        facts = {name: json_safe(value) for name, value in idea.identities().items()}
    for name, value in facts.items():
        _require_plain_meaning(f"{idea.name}'s identity", str(name), value)
    return facts


def is_broken(identity: object) -> bool:
    """Whether an identity's JSON value contains False, or a number that was not finite."""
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
            f"{subject} {name!r} has the whole number 0, which could mean either false or zero error. "
            "Return True or False, or put `error` or `count` in its name to have the number recorded."
        )


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(inner)
    else:
        yield value
