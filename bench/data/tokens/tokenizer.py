"""A text as the tokens of a Hugging Face tokenizer, with the characters that each stands for."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.core.errors import InputError, import_optional
from bench.core.files import user_path
from bench.core.text import one_line, plain
from bench.core.warning import ResultWarning

_PIECE = re.compile(r".{1,100000}[^\n]{0,100000}", re.DOTALL)  # encoded at a time, up to a line's end


@dataclass(frozen=True, eq=False)
class Tokenized:
    """Several texts in one vocabulary, which holds only the tokens that occur in them."""

    tokens: np.ndarray  # of all the texts, one after another
    counts: Sequence[int]  # the tokens of each text
    vocabulary: Sequence[str]
    characters: np.ndarray | None = None  # that each token stands for; None where it is one
    warnings: Sequence[ResultWarning] = ()


def tokenized(texts: Sequence[str], name: object) -> Tokenized:
    """Encodes each split's text by itself, so all tokenizers get the same characters. The test is last."""
    tokenizer, encoded, is_lossy = _loaded(name), list[np.ndarray](), False
    for text in texts:
        pieces = []
        for piece in _PIECE.findall(text):
            ids = tokenizer.encode(piece, add_special_tokens=False).ids
            is_lossy |= tokenizer.decode(ids, skip_special_tokens=False).strip(" ") != piece.strip(" ")
            pieces.append(np.array(ids, np.int32))
        encoded.append(np.concatenate(pieces))
    used, tokens = np.unique(np.concatenate(encoded), return_inverse=True)
    lengths = np.array(
        [max(len(tokenizer.decode([each], skip_special_tokens=False)), 1) for each in used.tolist()]
    )
    # A token may be part of a character, or lose its space when it stands alone. The test's total is exact.
    scale = len(texts[-1]) / max(lengths[np.searchsorted(used, encoded[-1])].sum(), 1)
    lossy = ResultWarning(
        "lossy_tokenizer",
        f"The tokenizer {plain(name)} does not give this text back as it was. What it drops, such as "
        "capitals or line ends, costs no bits, so do not compare these scores with another tokenizer's.",
    )
    return Tokenized(
        tokens.astype(np.int32),
        list(map(len, encoded)),
        list(map(tokenizer.id_to_token, used.tolist())),
        (scale * lengths).astype(np.float32),
        [lossy] if is_lossy else [],
    )


def _loaded(name: object) -> Any:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"track.tokenizer is a name such as gpt2, or a tokenizer.json, not {name!r:.60}.")
    kind = import_optional("tokenizers", "track.tokenizer", "tokenizer").Tokenizer
    path = user_path(name) / "tokenizer.json" if user_path(name).is_dir() else user_path(name)
    try:
        is_file = path.exists() or path.suffix == ".json"
        given = kind.from_file(str(path)) if is_file else kind.from_pretrained(os.fspath(name))
        # A file may ask for padding and for truncation, which would cut the text short.
        tokenizer = kind.from_str(
            json.dumps(json.loads(given.to_str()) | {"padding": None, "truncation": None})
        )
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # as version 1 needs
    except Exception as error:  # the library raises plain ones
        raise InputError(
            f"Cannot load the tokenizer {plain(name)}: {one_line(error)} Give the name of a model on the "
            "Hugging Face Hub, or the path of a tokenizer.json."
        ) from None
