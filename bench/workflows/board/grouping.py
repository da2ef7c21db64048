"""Which runs may be ranked together: those in which nothing differs but the idea and the seeds."""

import json
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from bench.core.catalog import is_file_name
from bench.core.record import Json
from bench.report.fields import list_at, number_at, object_at
from bench.report.view import View


@dataclass(frozen=True, order=True)
class Conditions:
    """What an idea was tested under. The facts are JSON text, so that it hashes and sorts."""

    track: str
    baseline: str
    facts: str  # an object; `conditions_of` lists its keys
    witness: str  # for version 1, which records too little, the baseline's scores; else null


def comparable(content: Json) -> Conditions:
    """Equal for two reports exactly when their ideas may be ranked together."""
    view = View(content)
    scores = [view.baseline.get("per_seed"), number_at(view.baseline, "mean")]
    return Conditions(
        str(content.get("track")),
        str(view.baseline["name"]),
        canonical(conditions_of(view)),
        canonical(scores if content["bench_version"] == 1 else None),
    )


def conditions_of(view: View) -> Json:
    """Flat, under the names by which a reader is told what sets two columns of one track apart."""
    metric = {"metric": view.metric, "higher_is_better": view.higher_is_better}
    if view.content["bench_version"] == 1:
        return {"bench_version": 1, **metric}
    config, data = object_at(view.provenance, "config"), object_at(view.content, "data").get("hash")
    return {
        "bench_version": view.content["bench_version"],
        **metric,
        "track_version": view.provenance.get("track_version"),
        "track_source": _own_source(view, "track"),
        "data": data,
        # The same data may lie under another path on another machine.
        **within("track", object_at(config, "track"), ("name", "path") if data else ("name",)),
        "model_source": _own_source(view, "model"),
        "model_file": _own_source(view, "model") and object_at(view.provenance, "file_hashes").get("model"),
        **within("model", object_at(config, "model"), ("name",)),
        **within("protocol", view.protocol, ("seeds",)),
        **within("sweep", object_at(config, "sweep"), ("name", "idea")),
        "matmul": object_at(view.provenance, "precision").get("matmul"),
    }


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def within(group: str, values: Json, but: Container[str]) -> Json:
    # Two spellings of one number, as in clip=1 and clip=1.0, are the same condition.
    return {
        f"{group}.{key}": int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in values.items()
        if key not in but
    }


def _own_source(view: View, part: str) -> Any:
    """A user's track or baseline can change under its name, so its code is what identifies it."""
    name = str(object_at(object_at(view.provenance, "config"), part).get("name"))
    if part in list_at(view.provenance, "python_objects") or is_file_name(name):
        hashes = (
            view.provenance.get(f"{part}_source_hash"),
            object_at(view.provenance, "object_hashes").get(part),
        )
        return "".join(str(each) for each in hashes if each) or name
    return None
