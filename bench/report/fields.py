"""Reads a stored report's fields without trusting their types."""

import math
from typing import Any

from bench.core.record import Json
from bench.report.reading import is_number


def object_at(owner: Json, key: str) -> Json:
    value = owner.get(key)
    return value if isinstance(value, dict) else {}


def list_at(owner: Json, key: str) -> list[Any]:
    value = owner.get(key)
    return value if isinstance(value, list) else []


def objects_at(owner: Json, key: str) -> list[Json]:
    return [item for item in list_at(owner, key) if isinstance(item, dict)]


def number_at(owner: Json, key: str) -> float | None:
    return float(owner[key]) if is_number(owner.get(key)) else None


def scores_at(owner: Json, key: str = "per_seed") -> list[float]:
    return [float(value) if is_number(value) else math.nan for value in list_at(owner, key)]
