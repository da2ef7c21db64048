"""The shortest command line that gives a resolved config again."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields
from typing import Any

from bench.core import catalog
from bench.core.protocol import Budget, Protocol
from bench.core.record import Json, json_safe
from bench.core.sweep import Sweep
from bench.core.text import quoted

_USUAL = {
    "seeds": list(range(8)),
    "judge": "score",
    "target": None,
    "match": "auto",
    "ablate": None,
    "margin": None,
    "effect": None,
    "matmul": "highest",
    "deterministic": True,
}
_BARE_WORD = re.compile(r"(?!(?:true|false|null)$)[a-z_/][\w./-]*$", re.IGNORECASE | re.ASCII)


def command_for(config: Json) -> str:
    return command_of(settings_for(config))


def command_of(arguments: Iterable[str]) -> str:
    """Not `python -m bench`, which would run a user's own bench.py in the working folder."""
    return " ".join(["pairedbench", *map(quoted, arguments)])


def settings_for(config: Json) -> list[str]:
    words = []
    for group, key in (("idea", "+idea"), ("track", "track"), ("model", "model")):
        words += [
            f"{key}={config[group]['name']}",
            *_changes(group, config[group], {"name": config[group]["name"]}),
        ]
    for group, record in (("protocol", Protocol), ("sweep", Sweep)):
        if (name := config[group]["name"]) in catalog.files(group):
            words += [f"{group}={name}"] if name != record().name else []
            # A config leaves out a `range_share` of 1, which a preset may not have.
            given = {"range_share": 1.0, **config[group]} if record is Protocol else config[group]
            words += _changes(group, given, json_safe(asdict(record(**catalog.preset(group, name)))))
        else:  # the user's own is spelled out, so that the command needs no config folder
            words += _changes(group, config[group], {size.name: None for size in fields(Budget)})
    for key, usual in _USUAL.items():
        value: Any = config.get(key, usual)
        if value != usual:
            is_count = key == "seeds" and value == list(range(len(value)))
            words.append(f"{key}={spelled(len(value) if is_count else value)}")
    return words


def _changes(group: str, values: Json, usual: Json) -> Iterator[str]:
    return (
        f"{group}.{key}={spelled(value)}" for key, value in values.items() if usual.get(key, ...) != value
    )


def spelled(value: Any) -> str:
    """A value in Hydra's override grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{spelled(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spelled, value)) + "]"
    if isinstance(value, str):
        return value if _BARE_WORD.match(value) else '"' + re.sub(r'(\\*)("|$)', _escaped, value) + '"'
    return json.dumps(value)


def _escaped(found: re.Match[str]) -> str:
    """Hydra reads backslashes as escapes only where they stand before a quote."""
    return found[1] * 2 + ('\\"' if found[2] else "")
