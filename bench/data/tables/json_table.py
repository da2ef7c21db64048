"""Tables in JSON: records, one record a line, columns, rows, and the layouts that pandas writes."""

import json
import re
from collections.abc import Sequence
from typing import Any

from bench.core.errors import InputError
from bench.data.embedded_json import json_values
from bench.data.tables.assembly import assemble, require_size
from bench.data.tables.header import Header, RawRow, find_header, first_rows
from bench.data.tables.table import DataTable, folded

KEY_COLUMN = "json_key"  # holds the keys of an object whose entries are the rows
_DEEPEST = 8
_FIRST_RECORD = re.compile(r'\{\s*"[^"\n]*"\s*:(?!\s*[\[{])')

JsonObject = dict[str, Any]


def looks_like_json(text: str) -> bool:
    return bool(re.search(r'^\s{0,100}(\[\s*)?(\{\s*"[^"\n]*"\s*:|\[\s*\[)', text[:10_000], re.MULTILINE))


def read_json(text: str, source: str, expected: Sequence[str], given: bool | int | None) -> DataTable:
    """Reads a table in JSON. Its rows are numbered by their place among the records, from 1."""
    if opening := _FIRST_RECORD.search(text, 0, 10_000):  # records open alike, so they are counted unparsed
        require_size(text.count(opening[0]), 1, source)
    values = list(json_values(text, source)) or [_whole(text, source)]
    wanted = set(map(folded, expected))
    value = _unwrapped(values[0] if len(values) == 1 else values, wanted)
    for part in value.values() if isinstance(value, dict) else [value]:
        require_size(len(part) if isinstance(part, list | dict) else 0, 1, source)
    if _all_of(value, list):
        rows = [RawRow(number, list(map(_text, row))) for number, row in enumerate(value, start=1)]
        if head := first_rows(rows):
            header = find_header(head, source, expected, given)
            return assemble(
                source, header, rows[header.body_starts - 1 :], len(header.names) or header.length
            )
    records = [_flat(record) for record in _records(value, wanted)]
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise InputError(
            f'{source} holds no table. Expected records, [{{"seed": 0, "a": 0.5}}, ...], '
            'or columns, {"a": [0.5, ...]}.'
        )
    rows = [RawRow(at, [_text(record.get(name)) for name in names]) for at, record in enumerate(records, 1)]
    return assemble(source, Header(names, None, 1, len(names)), rows, len(names))


def _whole(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}.") from None


def _all_of(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _unwrapped(value: Any, wanted: set[str]) -> Any:
    """The table inside {"results": ..., "date": ...} and the like."""
    while isinstance(value, dict) and not (wanted and wanted <= set(map(folded, value))):
        if _all_of(value.get("columns"), str) and _all_of(value.get("data"), list):
            return [value["columns"], *value["data"]]
        inner = [each for each in value.values() if _all_of(each, dict)] or [
            each
            for each in value.values()
            if isinstance(each, dict) and any(isinstance(part, list | dict) for part in each.values())
        ]
        if len(inner) != 1:
            break
        value = inner[0]
    return value


def _records(value: Any, wanted: set[str]) -> list[JsonObject]:
    if _all_of(value, dict):
        return value
    if not isinstance(value, dict):
        return []
    if columns := {name: cells for name, cells in value.items() if isinstance(cells, list)}:
        length = max(map(len, columns.values()))
        return [
            {name: cells[at] for name, cells in columns.items() if at < len(cells)} for at in range(length)
        ]
    mappings = {name: cells for name, cells in value.items() if isinstance(cells, dict)}
    inner_keys = list(dict.fromkeys(key for cells in mappings.values() for key in cells))
    if wanted and wanted <= set(map(folded, inner_keys)):  # {seed: {arm: score}}
        return [{KEY_COLUMN: name} | cells for name, cells in mappings.items()]
    return [{KEY_COLUMN: key} | {name: mappings[name].get(key) for name in mappings} for key in inner_keys]


def _flat(record: JsonObject, prefix: str = "", depth: int = 0) -> JsonObject:
    flat = {}
    for name, value in record.items():
        if isinstance(value, dict) and depth < _DEEPEST:
            flat.update(_flat(value, f"{prefix}{name}.", depth + 1))
        else:
            flat[prefix + name] = value
    return flat


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        return "[...]"
    return "" if value is None else str(value).encode(errors="replace").decode().strip()
