"""A command with placeholders. It is split first and filled afterwards, so a value stays one argument."""

import os
import shlex
import string
from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.errors import InputError
from bench.core.types import Setting

_BRACES = "A placeholder is a name alone, as in {lr}. For a literal brace, write {{ or }}."


@dataclass(frozen=True)
class Template:
    """
    >>> Template.parse("train --name 'a {kind}' --json {{}}").filled({"kind": "b; c"})
    ['train', '--name', 'a b; c', '--json', '{}']
    """

    words: tuple[str, ...]

    @classmethod
    def parse(cls, command: str) -> "Template":
        # A backslash is part of a path on Windows. Before a line's end it only continues the command.
        text = command.replace("\\", "\\\\") if os.name == "nt" else command.replace("\\\n", "")
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise InputError(f"Cannot split the command {command!r}: {error}.") from None
        if not words or "\0" in command:
            raise InputError(f"Expected a command, as in 'python train.py --seed {{seed}}', not {command!r}.")
        for word in words:
            keys_in(word)
        return cls(tuple(words))

    @property
    def keys(self) -> set[str]:
        return {key for word in self.words for key in keys_in(word)}

    def filled(self, values: Setting) -> list[str]:
        return [fill(word, values) for word in self.words]


def fill(word: str, values: Setting) -> str:
    parts = string.Formatter().parse(word)
    return "".join(text + ("" if key is None else str(values[key])) for text, key, _, _ in parts)


def keys_in(word: str) -> Sequence[str]:
    try:
        fields = [field for _, *field in string.Formatter().parse(word) if field[0] is not None]
    except ValueError:
        raise InputError(f"{word!r} has a brace without its partner. {_BRACES}") from None
    if any(not key or form or conversion for key, form, conversion in fields):
        raise InputError(f"Cannot fill {word!r}. {_BRACES}")
    return [str(key) for key, _, _ in fields]
