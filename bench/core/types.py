"""Names for the kinds of value that pass between the parts."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

PyTree: TypeAlias = Any
Setting: TypeAlias = Mapping[str, Any]  # hyperparameters by name
Split: TypeAlias = Literal["train", "validation", "test"]
