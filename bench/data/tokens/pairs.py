"""The key-value pairs of `recall` and `noisy_recall`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.track import Track
from bench.core.types import Split
from bench.data.tokens.drawing import Example, first_places, interleaved, next_token_example
from bench.data.tokens.references import commonest
from bench.data.tokens.sizes import LONGEST, Size, require_between
from bench.data.tokens.synthetic import synthetic_track

CAVEAT = "Keys are few and come back often, so a small state is enough. `mqar` asks for more memory."


def recall_track(name: str, size: Size, noise_tokens: int = 0, noise: float = 0.0) -> Track:
    """The vocabulary is the keys, the values and then the noise. `noise` is the share of slots it fills."""
    require_between("length", size.length, 16, LONGEST, even=True)
    slots, first_noise = size.length // 2, size.vocabulary - noise_tokens
    values = range(first_noise // 2, first_noise)

    def draw(key: Array, split: Split) -> Example:
        for_tokens, for_noise, for_probe = jax.random.split(key, 3)
        lows = np.array([0, values.start, first_noise, first_noise])[:, None]
        highs = np.array([values.start, values.stop, size.vocabulary, size.vocabulary])[:, None]
        keys, offered, *filler = jax.random.randint(for_tokens, (4, slots), lows, highs)
        # The last pair repeats an earlier one, so that every sequence has something to recall.
        probe, places = jax.random.randint(for_probe, (), 0, slots - 1), np.arange(slots)
        keys = keys.at[-1].set(keys[probe])
        is_noise = jax.random.bernoulli(for_noise, noise, (slots,)) & (places != probe) & (places < slots - 1)
        first = first_places(jnp.where(is_noise, -1 - places, keys))
        tokens = interleaved(*jnp.where(is_noise, jnp.stack(filler), jnp.stack([keys, offered[first]])))
        return next_token_example(tokens, interleaved(False, first < places), split)

    references = {"commonest": commonest(size.vocabulary, values)}
    return synthetic_track(name, draw, size, answers=values, references=references, caveat=CAVEAT)
