"""Generates `report.schema.json` from the report's record: `python -m bench.report.schema`."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from bench.core.record import Json
from bench.core.verdict import INVALID
from bench.report.record import RunRecord

SCHEMA_FILE = Path(__file__).with_name("report.schema.json")

_SETTING = {"required": ["lr", "weight_decay"], "properties": {"weight_decay": {"type": "number"}}}
# The types allow for an invalid run, which has no scores. These say what every other run has.
_TRAINED = {
    "properties": {
        "best_cfg": {"type": "object"},
        "mean": {"type": "number"},
        "per_seed": {"minItems": 1, "items": {"type": "number"}},
        "sweep": {"minItems": 1},
    },
    # The user's own program need not have these.
    "if": {"not": {"required": ["runs"]}},
    "then": {
        "properties": {
            "best_cfg": _SETTING,
            "params": {"type": "integer"},
            "sweep": {"items": {"properties": {"cfg": _SETTING}}},
        }
    },
}
_SCORED = {
    "required": ["p_holm"],
    "properties": {
        "verdict": {"not": {"const": INVALID}},
        "per_seed_diffs": {"type": "array", "minItems": 1, "items": {"type": "number"}},
        **{key: {"type": "number"} for key in ("delta_mean", "p_value", "alpha", "idea_wins", "n_pairs")},
    },
}
_CONTROL = {"$ref": "#/$defs/trained", "properties": {"comparison": {"$ref": "#/$defs/scored"}}}
_UNLESS_INVALID = {
    "if": {"properties": {"practical_verdict": {"const": INVALID}}},
    "then": {"properties": {"comparison": {"properties": {"verdict": {"const": INVALID}}}}},
    "else": {
        "properties": {
            "baseline": {"$ref": "#/$defs/trained"},
            "idea": {"$ref": "#/$defs/trained"},
            "comparison": {"$ref": "#/$defs/scored"},
            "matched": {"additionalProperties": _CONTROL},
            "ablation": _CONTROL,
            "components": {"additionalProperties": _CONTROL},
            "controls": {
                "properties": {
                    "recipe": _CONTROL,
                    "switches": {"additionalProperties": _CONTROL},
                    "mechanism": _CONTROL,
                    "rest": _CONTROL,
                }
            },
        }
    },
}


class _AsWritten(GenerateJsonSchema):
    """Describes what the kit writes today. The defaults, which are for older files, are left out."""

    def model_schema(self, schema: Any) -> Json:
        described, record = super().model_schema(schema), schema["cls"]
        described["required"] = [key for key in record.model_fields if key not in record.OPTIONAL]
        if not record.OPEN:
            del described["additionalProperties"]
        return described

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return re.sub(
            r"(?<=[a-z])(?=[A-Z])", "_", super().normalize_name(name).removesuffix("Record")
        ).lower()


def report_schema() -> Json:
    schema = RunRecord.model_json_schema(
        mode="serialization", union_format="primitive_type_array", schema_generator=_AsWritten
    )
    definitions = schema.pop("$defs") | {"trained": _TRAINED, "scored": _SCORED}
    title = {"$schema": _AsWritten.schema_dialect, "title": "bench_report.json, version 2"}
    return {**title, **schema, **title, **_UNLESS_INVALID, "$defs": definitions}


def _laid_out(schema: Any, key: str = "", indent: str = "") -> str:
    """The schema as JSON with a line for each property, so that a change to a record is a short diff."""
    if not isinstance(schema, dict) or not (key in ("$defs", "properties") or "properties" in schema):
        return json.dumps(schema)
    lines = (f'{indent}  "{name}": {_laid_out(item, name, indent + "  ")}' for name, item in schema.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(_laid_out(report_schema()) + "\n", encoding="utf-8")
