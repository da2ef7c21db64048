"""Predict the next character of your own text file, in bits per character.

    python -m bench +idea=mealy track=text track.path=book.txt

The file is split in order: training, then validation, then the test. Each part is cut into windows
that share no target, and none crosses a split.
"""

import os

from bench import Budget, Track
from bench.parts import require_choice, text_track

# The window's length, and the budget for a file that is long enough. "paper" has the window, the batch
# and the 5,000 steps of the character model in Karpathy's nanoGPT.
SIZES = {
    "small": (32, Budget(epochs=1, batch_size=16, n_train=6400, n_val=512, n_test=3200)),
    "paper": (256, Budget(epochs=1, batch_size=64, n_train=320_000, n_val=2000, n_test=10_000)),
}


def track(
    path: str | os.PathLike[str],
    size: str = "small",
    length: int | None = None,
    holdout: float = 0.1,
    encoding: str | None = None,
) -> Track:
    """Next-character prediction on the file at `path`.

    Args:
        length: Characters in a window.
        holdout: The fraction of the text for validation, and as much again for the test.
        encoding: The file's, by any name that Python knows. By default it is detected.
    """
    require_choice("track.size", size, tuple(SIZES))
    window, budget = SIZES[size]
    return text_track(path, window if length is None else length, budget, holdout, encoding)
