"""Reads a user's file as bytes, or as text in any common encoding."""

import codecs
from pathlib import Path

import chardet

from bench.core.errors import InputError
from bench.core.text import plain

MAX_BYTES = 2**30

# Offered every encoding, the detector takes a Western table with few letters for Thai or Icelandic.
_DETECTED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "latin-1")


def read_bytes(path: Path) -> bytes:
    too_large = InputError(f"{plain(path)} is larger than the limit of {MAX_BYTES / 2**30:g} GiB.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        with path.open("rb") as file:
            content = file.read(path.stat().st_size or MAX_BYTES + 1)  # a pipe tells no size
    except OSError as error:
        raise InputError(f"Cannot read {plain(path)}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise too_large
    return content


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text with plain line ends. The encoding is detected unless it is given."""
    return decode(read_bytes(path), plain(path), encoding)


def decode(content: bytes, source: str, encoding: str | None = None) -> str:
    return decode_naming(content, source, encoding)[0]


def decode_naming(content: bytes, source: str, encoding: str | None = None) -> tuple[str, str | None]:
    """The text, and the encoding that was detected, unless that is UTF-8."""
    name = _detected(content) if encoding is None else encoding
    try:
        text = content.decode(str(name))  # the command line turns a name such as 1252 into a number
    except UnicodeDecodeError as error:
        problem = "holds binary data or damaged text" if encoding is None else f"is not {plain(name)} text"
        raise InputError(
            f"{source} {problem}: byte {error.start:,} does not fit. Set `encoding`, or save it as UTF-8."
        ) from None
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown text encoding {encoding!r:.60}. Give a name that Python knows, such as utf-8, "
            "utf-16, cp1252 or shift_jis."
        ) from None
    text = text.lstrip("\ufeff").rstrip("\x00\x1a")  # old tools pad the end, or mark it with Ctrl-Z
    if "\x00" in text:
        raise InputError(f"{source} holds binary data, not text. Save it as UTF-8 text.")
    if not text or text.isspace():
        raise InputError(f"{source} is empty.")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return text, None if encoding is not None or name in ("ascii", "utf-8", "utf-8-sig") else name


def _detected(content: bytes) -> str:
    found = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_DETECTED)
    return codecs.lookup(found["encoding"] or "utf-8").name
