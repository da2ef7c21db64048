"""The shipped schema, and the same with every key that it does not list forbidden."""

import json
from importlib import resources

from jsonschema import Draft202012Validator

SCHEMA = json.loads((resources.files("bench.report") / "report.schema.json").read_text())


def closed(schema):
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return {"additionalProperties": False, **inner} if {"type", "properties"} <= set(schema) else inner


def faults(content, schema=SCHEMA):
    errors = Draft202012Validator(schema).iter_errors(content)
    return [f"{error.json_path}: {error.message:.200}" for error in errors]
