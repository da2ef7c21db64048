"""Reads the command line into one spelling, before Hydra sees it.

Left to itself, Hydra accepts any key after a plus, wants a plus on some keys and refuses it on others,
and fails on paths with `~`, `=`, brackets or letters beyond ASCII.
"""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from bench.core.errors import InputError, unknown
from bench.core.files import user_path

GROUPS = ("idea", "model", "track", "protocol", "sweep", "suite")
BATCH_SETTINGS = ("out", "timeout", "drop", "distributed")  # of a command, and not of an experiment
SETTINGS = (
    "seeds",
    "judge",
    "target",
    "match",
    "ablate",
    "margin",
    "effect",
    "matmul",
    "deterministic",
    "cache",
    *BATCH_SETTINGS,
)
_PATHS = (
    "out",
    "track.path",
    "track.test_path",
    "track.tokenizer",
    "track.sheet",
    "track.separator",
)  # taken as typed, commas included
# These name columns, such as CO(GT) or 1.10, which Hydra would read as a call or a number.
_COLUMN = ("track.target", "track.test_target")
_COLUMNS = (
    "track.inputs",
    "track.test_inputs",
    "track.time",
    "track.group",
    "track.ignore",
    "track.categories",
)
_SWITCHES = {"-m": "multirun", "--multirun": "multirun", "--json": "as_json", "--cfg": "show_config"}


@dataclass(frozen=True)
class Arguments:
    values: dict[str, list[Any]]  # by dotted key; more than one value only in a sweep
    multirun: bool = False
    as_json: bool = False
    show_config: bool = False
    config_dir: Path | None = None
    launcher: tuple[str, ...] = ()  # Hydra's own overrides, as typed

    def combinations(self) -> list[dict[str, Any]]:
        return [
            dict(zip(self.values, values, strict=True)) for values in itertools.product(*self.values.values())
        ]

    @property
    def swept(self) -> list[str]:
        return [key for key, values in self.values.items() if len(values) > 1]


def parse(argv: list[str]) -> Arguments:
    flags: dict[str, Any] = {}
    texts: dict[str, str] = {}
    words = iter(argv)
    for word in words:
        key, equals, text = word.partition("=")
        if word in _SWITCHES:
            flags[_SWITCHES[word]] = True
        elif key in ("--config-dir", "-cd"):
            flags["config_dir"] = _folder(text or next(words, ""))
        elif word.startswith("-"):
            flag_names = [*_SWITCHES, "--config-dir", "--help", "--version"]
            raise InputError(f"{unknown('flag', key, flag_names)} Settings are written key=value.")
        elif not equals or not text:
            raise InputError(f"Expected key=value, such as track=dynamics, but got {word!r}.")
        elif key.lstrip("+") == "hydra/launcher" or key.lstrip("+").startswith("hydra.launcher."):
            flags["launcher"] = (*flags.get("launcher", ()), word.lstrip("+") if "/" in key else word)
        elif (key := _known_key(key.lstrip("+"))) in texts:
            raise InputError(f"{key} is given twice. To run both values, write -m {key}={texts[key]},{text}.")
        else:
            texts[key] = text
    multirun = flags.get("multirun", False)
    return Arguments({key: _values(key, text, multirun) for key, text in texts.items()}, **flags)


def _folder(text: str) -> Path:
    if not text or not user_path(text).is_dir():
        raise InputError(f"--config-dir needs a folder, and {text!r} is not one.")
    return user_path(text).resolve()


def _known_key(key: str) -> str:
    """Keys inside a group are checked later, by the record or the function that takes them."""
    head, *rest = key.split(".")
    if (head in GROUPS and all(part.isidentifier() for part in rest)) or key in SETTINGS:
        return key
    if re.match(r"hydra\b|launcher$", head):
        raise InputError(
            f"Unknown key {key!r}. Hydra's keys are hydra/launcher=NAME and hydra.launcher.KEY=VALUE."
        )
    if head == "baseline":
        raise InputError(
            f"Unknown key {key!r}. The baseline is called `model`: {key.replace(head, 'model', 1)}."
        )
    raise InputError(
        f"{unknown('key', key if head in GROUPS else head, (*GROUPS, *SETTINGS))} "
        "Sizes and hyperparameters belong to a group, as in protocol.epochs=40 or idea.step=0.2."
    )


def _values(key: str, text: str, multirun: bool) -> list[Any]:
    if key in _PATHS:
        return [None if text == "null" else _unquoted(text)]
    if key in (*_COLUMN, *_COLUMNS) and not set(text) & set("'\"") and text != "null":
        values: list[Any] = _column_names(text, may_be_list=key in _COLUMNS or "," in text)
    elif key in GROUPS:
        is_one = text[0] in "'\"" or "," not in text or _exists(text)
        values = [_unquoted(text)] if is_one else [name.strip() for name in text.split(",")]
    else:
        values = _parsed(key, text)
    if not values:
        raise InputError(f"{key}={text} gives no values.")
    if len(values) > 1 and not multirun:
        if key == "seeds":
            return [values]
        raise InputError(f"{key}={text} has several values. Add -m to run each, or write a list as [a,b].")
    if any(value in values[:at] for at, value in enumerate(values)):
        raise InputError(f"{key}={text} has duplicate values. List each once.")
    return values


def _column_names(text: str, may_be_list: bool) -> list[Any]:
    def split(names: str) -> list[str]:
        """Splits text at the commas outside brackets."""
        return [name.strip() for name in re.findall(r"(?:\[(?:[^][]|\[[^]]*\])*\]|\([^)]*\)|[^,])+", names)]

    return [
        split(part[1:-1]) if may_be_list and part[:1] + part[-1:] == "[]" else part for part in split(text)
    ]


def _exists(text: str) -> bool:
    try:
        return user_path(text).exists()
    except OSError:
        return False


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return str(_parsed("a quoted value", text)[0]) if is_quoted else text


def _parsed(key: str, text: str) -> list[Any]:
    parser = OverridesParser.create()
    try:
        override = parser.parse_override(f"key={text}")
        if not override.is_sweep_override():
            return [override.value()]
        return [parser.parse_override(f"key={each}").value() for each in override.sweep_string_iterator()]
    except HydraException:
        if text[0] in "[{'\"":
            raise InputError(
                f"Cannot read {key}={text}. Write a list as [1,'a b'] and a mapping as {{a:1}}."
            ) from None
        return [text]  # words that Hydra's grammar has no form for are meant as they stand
