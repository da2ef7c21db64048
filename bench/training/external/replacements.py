"""`--replace FILE:OLD=NEW`, which gives a value to a program that has no flag for it."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.core.errors import InputError
from bench.core.text import counted
from bench.core.types import Setting
from bench.training.external.credentials import PLACEHOLDER, Secrets
from bench.training.external.template import fill, keys_in

_FORM = "FILE:OLD=NEW, as in 'train.py:1337={seed}'"
_MOST_LINES = 10


@dataclass(frozen=True)
class Replacement:
    """A text in a file, and the template that takes its place in each run's copy.

    >>> Replacement.parse("run.py:seed = 2021=seed = {seed}")
    Replacement(file='run.py', old='seed = 2021', new='seed = {seed}')
    """

    file: str
    old: str
    new: str

    @classmethod
    def parse(cls, text: str) -> "Replacement":
        found = re.fullmatch(r"((?:[A-Za-z]:[\\/])?[^:\0]+):(.+=.*)", text, re.DOTALL)
        parts = re.split(r"(?<!\\)=", found[2]) if found else []
        if not found or len(parts) < 2 or not parts[0]:
            raise InputError(f"--replace takes {_FORM}, not {text!r}.")
        half = len(parts) // 2
        if len(parts) > 2 and (len(parts) % 2 or parts[0] != parts[half]):
            raise InputError(
                f"Cannot tell which = divides --replace {text!r}. Begin both sides alike, as in "
                "'seed = 1=seed = {seed}', or write \\= for each = that is part of the text."
            )
        old, new = ("=".join(side).replace("\\=", "=") for side in (parts[:half], parts[half:]))
        keys_in(new)
        return cls(found[1], old, new)

    def span_in(self, content: bytes, whose: str, secrets: Secrets) -> tuple[int, int]:
        """The span of the old text. A match within a longer word or number, as 42 in 0.425, is ignored.

        Raises:
            InputError: It is absent, or stands more than once.
        """
        old = PLACEHOLDER.sub(lambda found: secrets.values[found[1]], self.old)
        before = rb"(?<!\w)(?<!\d\.)" * old[0].isalnum()
        after = rb"(?!\w)(?!\.\d)" * old[-1].isalnum()
        spans = [each.span() for each in re.finditer(before + re.escape(os.fsencode(old)) + after, content)]
        if len(spans) == 1:
            return spans[0]
        lines = content.decode(errors="replace").split("\n")
        if spans:
            numbers = list(dict.fromkeys(content.count(b"\n", 0, start) for start, _ in spans))
            cause = f"stands {counted(len(spans), 'time')} in {whose} {self.file}. Add the words around one:"
        else:
            words = set(re.findall(r"\w+", old))
            numbers = [at for at, line in enumerate(lines) if any(word in line for word in words)]
            cause = f"is not in {whose} {self.file}.{' These lines have a part of it:' * bool(numbers)}"
        shown = "".join(f"\n  {at + 1}: {lines[at].strip()}" for at in numbers[:_MOST_LINES])
        raise InputError(secrets.scrubbed(f"Cannot replace {self.old!r}, which {cause}{shown}"))


@dataclass(frozen=True)
class Rewrite:
    """One file's content, cut at the places of its replacements."""

    kept: Sequence[bytes]
    templates: Sequence[str]  # one fewer

    @classmethod
    def of(cls, content: bytes, wanted: Sequence[Replacement], whose: str, secrets: Secrets) -> "Rewrite":
        places = sorted((each.span_in(content, whose, secrets), each.new) for each in wanted)
        cuts = [0, *(end for span, _ in places for end in span), len(content)]
        if any(later < earlier for earlier, later in itertools.pairwise(cuts)):
            raise InputError(f"Two of the replacements in {wanted[0].file} overlap. Make them one.")
        kept = [content[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
        return cls(kept, [new for _, new in places])

    def filled(self, values: Setting, secrets: Mapping[str, str]) -> bytes:
        new = [os.fsencode(fill(template, values, secrets)) for template in self.templates]
        return b"".join(itertools.chain(*zip(self.kept, [*new, b""], strict=True)))
