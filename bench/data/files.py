"""A user's file as bytes and as text, whatever saved it."""

import codecs
import math
from contextlib import suppress
from pathlib import Path

import charset_normalizer

from bench.core.errors import InputError
from bench.core.text import plain

MAX_BYTES = 2**30

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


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
    if encoding is None:
        text, detected = _detected(content, source)
    else:
        text, detected = _decoded_as(encoding, content, source), None
    text = text.lstrip("\ufeff").rstrip("\x00\x1a")  # old tools pad the end, or mark it with Ctrl-Z
    if "\x00" in text:
        raise InputError(f"{source} holds binary data, not text. Save it as UTF-8 text.")
    if not text or text.isspace():
        raise InputError(f"{source} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, detected


def _decoded_as(encoding: str, content: bytes, source: str) -> str:
    try:
        return content.decode(str(encoding))  # the command line turns a name such as 1252 into a number
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source} is not {plain(encoding)} text: byte {error.start:,} does not fit. "
            "Give another encoding, or save the file as UTF-8."
        ) from None
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown text encoding {encoding!r:.60}. Give a name that Python knows, such as utf-8, "
            "utf-16, cp1252 or shift_jis."
        ) from None


def _detected(content: bytes, source: str) -> tuple[str, str | None]:
    """Offered every encoding, the library takes short UTF-8 files for cp1252, and binary data for UTF-16."""
    head = content[:4096].rstrip(b"\0")
    if head.startswith(_BYTE_ORDER_MARKS):
        candidates = ["utf_8", "utf_16", "utf_32"]
    elif head.count(0) > len(head) / 5:  # UTF-16; on digits, the library mistakes its byte order
        candidates = ["utf_16_be" if head[::2].count(0) > head[1::2].count(0) else "utf_16_le"]
    else:
        with suppress(UnicodeDecodeError):
            return content.decode("utf-8"), None
        candidates = ["cp1252", "latin_1"]
    # Tables look messy beside prose, so no candidate is dropped for that.
    match = charset_normalizer.from_bytes(
        content, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(f"{source} holds binary data or damaged text. Save it as UTF-8 text.")
    return str(match), None if match.encoding == "utf_8" else match.encoding.replace("_", "-")
