"""Predict the next character or token of your own text file, in bits per character.

    python -m bench +idea=mealy track=text track.path=book.txt

The file is split in order: training, then validation, then the test. Each part is cut into windows
that share no target, and none crosses a split.
"""

import os
from dataclasses import replace

from bench import Budget, Track
from bench.parts import require_choice, text_track

# The window's length, the budget for a file that is long enough, and the transformer's size. "medium" and
# "paper" follow the character models of Karpathy's nanoGPT, on a CPU and on a GPU.
SIZES = {
    "small": (32, Budget(epochs=1, batch_size=16, n_train=6400, n_val=512, n_test=3200), {}),
    "medium": (
        64,
        Budget(epochs=1, batch_size=12, n_train=24_000, n_val=512, n_test=3200),
        {"width": 128, "layers": 4, "heads": 4},
    ),
    "paper": (
        256,
        Budget(epochs=1, batch_size=64, n_train=320_000, n_val=2000, n_test=10_000),
        {"width": 384, "layers": 6, "heads": 6},
    ),
}


def track(
    path: str | os.PathLike[str],
    size: str = "small",
    length: int | None = None,
    holdout: float = 0.1,
    encoding: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
) -> Track:
    """Next-token prediction on the file at `path`.

    Args:
        length: The number of tokens in a window.
        holdout: The fraction of the text for validation, and as much again for the test.
        encoding: The file's encoding, by any name that Python knows. By default it is detected.
        tokenizer: A Hugging Face tokenizer, by its name or its file. By default a token is a character.
    """
    require_choice("track.size", size, tuple(SIZES))
    window, budget, model_size = SIZES[size]
    built = text_track(path, window if length is None else length, budget, holdout, encoding, tokenizer)
    return replace(built, baseline="transformer_tiny", model_size=model_size) if model_size else built
