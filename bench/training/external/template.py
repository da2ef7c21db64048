"""A command with placeholders. It is split first and filled afterwards, so a value stays one argument."""

import os
import shlex
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.core.errors import InputError
from bench.core.types import Setting
from bench.training.external.credentials import PLACEHOLDER

OUT = "out"  # the placeholder for a run's own empty folder
_BRACES = "A placeholder is a name alone, as in {lr}. For a literal brace, write {{ or }}."


@dataclass(frozen=True)
class Template:
    """A command, split into arguments that may hold placeholders.

    >>> Template.parse("train --name 'a {kind}' --json {{}}").filled({"kind": "b; c"})
    ['train', '--name', 'a b; c', '--json', '{}']
    """

    words: tuple[str, ...]

    @classmethod
    def parse(cls, command: str) -> "Template":
        template = cls(tuple(words_of(command)))
        for word in template.words:
            keys_in(word)
        return template

    @property
    def keys(self) -> set[str]:
        return {key for word in self.words for key in keys_in(word)}

    def filled(self, values: Setting, secrets: Mapping[str, str] | None = None) -> list[str]:
        return [fill(word, values, secrets) for word in self.words]


def words_of(command: str) -> list[str]:
    """A command's arguments. No message repeats the command, since it may hold a secret."""
    # A backslash is part of a path on Windows. Before a line's end it only continues the command.
    text = command.replace("\\", "\\\\") if os.name == "nt" else command.replace("\\\n", "")
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"Cannot split a command into its arguments: {error}.") from None
    if not words or "\0" in command:
        raise InputError(
            "A command is empty or holds a NUL. Expected one like 'python train.py --seed {seed}'."
        )
    return words


def fill(word: str, values: Setting, secrets: Mapping[str, str] | None = None) -> str:
    """Fills the placeholders in one argument. Without `secrets`, each `{env:NAME}` stays as it is."""

    def value(key: str, variable: str | None) -> str:
        if not variable:
            return str(values[key])
        return f"{{env:{variable}}}" if secrets is None else secrets[variable]

    parts = string.Formatter().parse(word)
    return "".join(text + ("" if key is None else value(key, form)) for text, key, form, _ in parts)


def keys_in(word: str) -> Sequence[str]:
    try:
        fields = [field for _, *field in string.Formatter().parse(PLACEHOLDER.sub("", word))]
    except ValueError:
        raise InputError(f"{word!r} has an unmatched brace. {_BRACES}") from None
    if any(key == "" or form or conversion for key, form, conversion in fields):
        raise InputError(f"Cannot fill {word!r}. {_BRACES}")
    return [key for key, _, _ in fields if key]
