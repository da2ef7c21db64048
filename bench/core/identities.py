"""An idea's identities: facts that need no training, of which a false one voids the claim."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.core.errors import blamed_on

if TYPE_CHECKING:
    from bench.core.idea import Idea


def identities_of(idea: "Idea") -> Mapping[str, Any] | None:
    if idea.identities is None:
        return None
    with blamed_on(f"The identities of {idea.name}"):
        return {name: np.asarray(value).tolist() for name, value in idea.identities().items()}


def is_broken(identity: object) -> bool:
    """Whether an identity's value, as JSON holds it, has anything false or not finite in it."""
    if isinstance(identity, list):
        return any(map(is_broken, identity))
    return identity is False or identity is None
