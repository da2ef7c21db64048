"""Values as strict JSON holds them."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any, TypeAlias

from bench.render.text import label

Json: TypeAlias = dict[str, Any]


def strict(value: Any) -> Any:
    """NaN and infinity become None, arrays and tuples lists, and a function its name."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if is_dataclass(value) and not isinstance(value, type) and not callable(value):
        return strict(asdict(value))
    return label(value)


def dumps(content: Json) -> str:
    # ASCII alone, so that every terminal, pipe and locale passes it on unchanged.
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
