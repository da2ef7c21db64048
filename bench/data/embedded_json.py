"""JSON values inside a text that may hold more: title lines, a code fence, a log's last words."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bench.core.errors import InputError

# What opens an object or a list of objects; a bare bracket in a title does not.
_OPENING = re.compile(r'(\[\s*)?\{\s*"(?:[^"\\\n]|\\.){0,1000}"\s*:')
# A key whose object never opened, or an object that ends within its first key.
_FRAGMENT = re.compile(r""""\s*:[\s\[]*\Z|"\s*:[^}\n]{0,200}\s*\}|\{\s*"[^"\n]*"?$""", re.MULTILINE)


def json_values(text: str, source: str, **options: Any) -> Iterator[Any]:
    """Each outermost object, or list of objects. A damaged one is refused, never read in part."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found and found[key] != value:
                raise InputError(f"{source} gives {key!r} twice in one object, with different values.")
            found[key] = value
        return found

    decoder = json.JSONDecoder(object_pairs_hook=without_repeats, **options)
    position = 0
    while opening := _OPENING.search(text, position):
        _refuse_fragment(text, position, opening.start(), source)
        try:
            value, position = decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
                "Was it cut short or edited?"
            ) from None
        except InputError:
            raise
        except (RecursionError, ValueError):
            raise InputError(f"{source} holds JSON that is nested too deeply, or a huge number.") from None
        yield value
    _refuse_fragment(text, position, len(text), source)


def _refuse_fragment(text: str, start: int, end: int, source: str) -> None:
    """Raises an error if the text between two values is the remains of a damaged one."""
    if fragment := _FRAGMENT.search(text, start, end):
        line = text.count("\n", 0, fragment.start()) + 1
        raise InputError(f"{source} is not valid JSON at line {line}. Was it cut short or edited?")
