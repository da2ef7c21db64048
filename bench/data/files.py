"""A user's file as bytes and as text, whatever saved it."""

import codecs
from pathlib import Path

from bench.core.errors import InputError
from bench.core.text import plain

MAX_BYTES = 2**30

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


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


def decode(content: bytes, source: str) -> str:
    """Text with plain line ends. Without a mark it is UTF-8, else Windows' superset of Latin-1."""
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), None) or _wide(content)
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding:
            raise InputError(
                f"{source} starts as {encoding.upper()} text but is damaged at byte {error.start}. "
                "Save it again as UTF-8."
            ) from None
        try:
            text = content.decode("cp1252")
        except UnicodeDecodeError:
            text = content.decode("latin-1")
    text = text.lstrip("\ufeff").rstrip("\x00\x1a")  # old tools pad the end, or mark it with Ctrl-Z
    if "\x00" in text:
        raise InputError(f"{source} holds binary data, not text. Save it as UTF-8 text.")
    if not text or text.isspace():
        raise InputError(f"{source} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _wide(content: bytes) -> str | None:
    """UTF-16 without a mark shows as a zero in every other byte."""
    start = content[:4096]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
