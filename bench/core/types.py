"""Type aliases that all layers share."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

PyTree: TypeAlias = Any
"""An array, or nested dicts, lists and tuples of arrays."""
Setting: TypeAlias = Mapping[str, Any]  # hyperparameters by name
Split: TypeAlias = Literal["train", "validation", "test"]
"""The name of one split of a track's data."""
