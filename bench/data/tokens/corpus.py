"""A user's text file as a sequence of tokens, one for each character."""

import os
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.text import plain
from bench.core.warning import ResultWarning
from bench.data.files import decode, read_bytes

MOST_CHARACTERS = 10_000  # distinct ones; the bigram's table grows with their square
MOST_CONTROL = 0.02  # the fraction of control codes beyond which a file is not text; random bytes have 0.11
PASSAGE, PASSAGES = 64, 50  # the length and the number of those that are looked up in the training text
_PIECE = 2**24  # characters converted at a time, to bound memory
_SPACING = "\t\n\v\f"


@dataclass(frozen=True, eq=False)
class Corpus:
    source: str  # the file's name, safe to show
    text: str
    alphabet: str  # in the order of their code points; a token is a place in it
    tokens: np.ndarray
    warnings: tuple[ResultWarning, ...]


def read_corpus(path: object, encoding: str | None = None) -> Corpus:
    """Reads a text file. Line ends and accents are normalised, so the program that saved it has no effect."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"track.path must be the path of a text file, not {path!r:.80}.")
    file = user_path(path)
    source, content = plain(file), read_bytes(file)
    text = unicodedata.normalize("NFC", decode(content, source, encoding))
    counts = np.zeros(sys.maxunicode + 1, np.int64)
    for piece in _code_points(text):
        counts += np.bincount(piece, minlength=len(counts))
    alphabet = "".join(map(chr, np.flatnonzero(counts)))
    control = [ord(sign) for sign in alphabet if unicodedata.category(sign) == "Cc" and sign not in _SPACING]
    if (fraction := counts[control].sum() / len(text)) > MOST_CONTROL:
        raise InputError(
            f"{source} holds binary data, not text: it is {fraction:.0%} control codes. Save it as UTF-8."
        )
    if not 2 <= len(alphabet) <= MOST_CHARACTERS:
        raise InputError(
            f"The text track takes from 2 to {MOST_CHARACTERS:,} distinct characters, but {source} has "
            f"{len(alphabet):,}. Give another text."
        )
    token_of = (np.cumsum(counts > 0) - 1).astype(np.uint8 if len(alphabet) <= 256 else np.uint16)
    tokens = np.concatenate([token_of[piece] for piece in _code_points(text)])
    warnings = tuple(_guessed_encoding(content, source)) if encoding is None else ()
    return Corpus(source, text, alphabet, tokens, warnings)


def repeated_passages(train: str, test: str) -> Iterator[ResultWarning]:
    starts = np.unique(np.linspace(0, max(len(test) - PASSAGE, 0), PASSAGES).astype(int))
    repeated = sum(test[start : start + PASSAGE] in train for start in starts)
    if 10 * repeated > len(starts):
        yield ResultWarning(
            "test_overlaps",
            f"{repeated} of {len(starts)} passages of {min(PASSAGE, len(test))} characters from the test "
            "text are in the training text too, so the score rewards learning it by heart.",
        )


def _code_points(text: str) -> Iterator[np.ndarray]:
    for start in range(0, len(text), _PIECE):
        yield np.frombuffer(text[start : start + _PIECE].encode("utf-32-le"), "<u4")


def _guessed_encoding(content: bytes, source: str) -> Iterator[ResultWarning]:
    """Warns if the file is not Unicode, since a damaged byte or an old encoding reads as Western text."""
    if content.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in content.rstrip(b"\0"):  # UTF-16 or UTF-32
        return
    try:
        content.decode("utf-8")
    except UnicodeDecodeError as error:
        yield ResultWarning(
            "encoding_guessed",
            f"{source} is not UTF-8 (first at byte {error.start:,}), so it was read as Western European, "
            "one character to a byte. If it is in another encoding, set track.encoding.",
        )
