"""Recall the value that a key was given earlier in the sequence.

    input   a 3 b 1 a 3 c 1 b 1
    scored          3       1

Keys come from the lower half of the vocabulary and values from the upper. A key keeps the value
that it first gets in a sequence. Training predicts every next token; the score counts only the values
of keys seen before. From MAD: Poli et al. (2024), arXiv:2403.17844.
"""

from bench.core.protocol import Budget
from bench.core.track import Track
from bench.data.tokens.pairs import recall_track
from bench.data.tokens.sizes import MAD_BUDGET, MOST_TOKENS, Size, chosen_size, require_between

SIZES = {
    "small": Size(
        vocabulary=16,
        length=16,
        budget=Budget(epochs=1, batch_size=16, n_train=24_000, n_val=256, n_test=1024),
    ),
    "paper": Size(vocabulary=16, length=128, budget=MAD_BUDGET),
}


def track(size: str = "small", length: int | None = None, vocabulary: int | None = None) -> Track:
    chosen = chosen_size(SIZES, size, length=length, vocabulary=vocabulary)
    require_between("vocabulary", chosen.vocabulary, 4, MOST_TOKENS)
    return recall_track("recall", chosen)
