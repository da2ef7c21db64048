"""Recall the value that a key was given earlier, past stretches of noise.

    input   a 3 # % b 1 a 3 & # b 1
    scored              3       1

As `recall`, but the upper half of the vocabulary is noise, which fills a fraction of the slots for pairs.
From MAD: Poli et al. (2024), arXiv:2403.17844.
"""

from bench import Budget, InputError, Track
from bench.parts import MAD_BUDGET, MOST_TOKENS, Size, chosen_size, require_between, require_number
from bench.tracks.recall import recall_track

SIZES = {
    "small": Size(
        vocabulary=16,
        length=16,
        budget=Budget(epochs=1, batch_size=16, n_train=24_000, n_val=256, n_test=1024),
    ),
    "hard": Size(
        vocabulary=40,
        length=24,
        budget=Budget(epochs=1, batch_size=16, n_train=24_000, n_val=256, n_test=1024),
    ),
    "paper": Size(vocabulary=32, length=128, budget=MAD_BUDGET),
}


def track(
    size: str = "small", length: int | None = None, vocabulary: int | None = None, noise: float = 0.2
) -> Track:
    chosen = chosen_size(SIZES, size, length=length, vocabulary=vocabulary)
    require_between("vocabulary", chosen.vocabulary, 8, MOST_TOKENS)
    require_number("track.noise", noise, zero=True)
    if noise >= 1:
        raise InputError(
            f"track.noise is a fraction of the slots, so below 1, not {noise}. For 20%, write 0.2."
        )
    return recall_track("noisy_recall", chosen, chosen.vocabulary // 2, float(noise))
