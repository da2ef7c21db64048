"""The `text` track: from a file to windows of characters or tokens, split in order."""

import itertools
import math
import os
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError
from bench.core.protocol import Budget
from bench.core.text import plain
from bench.core.track import Batch, Metric, Predict, Track
from bench.core.types import Split
from bench.data.arrays.blocks import blocks_in_time
from bench.data.arrays.budget import describe_sizes
from bench.data.arrays.splits import (
    ONE_SPLIT,
    SPLITS,
    content_hash,
    fixed_examples,
    require_holdout,
)
from bench.data.heads import linear_head
from bench.data.metrics import BITS_PER_CHARACTER, cross_entropy
from bench.data.tokens import references
from bench.data.tokens.corpus import MOST_CHARACTERS, Corpus, read_corpus, repeated_passages
from bench.data.tokens.sizes import LONGEST, require_between
from bench.data.tokens.synthetic import embedding
from bench.data.tokens.tokenizer import Tokenized, tokenized

LEAST_WINDOWS = 4  # in each split


def text_track(
    path: str | os.PathLike[str],
    window: int,
    budget: Budget,
    holdout: float = 0.1,
    encoding: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
) -> Track:
    """Builds a track of next-token prediction on windows of a text file.

    Args:
        path: The text file.
        window: The number of tokens in a window.
        budget: The training budget, which shrinks to fit a short file.
        holdout: The fraction of the text for validation, and as much again for the test.
        encoding: The file's encoding. By default it is detected.
        tokenizer: A Hugging Face tokenizer's name, or a tokenizer.json. By default a token is a character.
    """
    require_between("length", window, 2, LONGEST)
    require_holdout("track.holdout", holdout, blocks=2)
    corpus = read_corpus(path, encoding)
    parts = split_in_order(corpus, window, holdout)
    texts = [corpus.text[part] for part in parts.values()]
    if tokenizer is None:
        coded, unit = Tokenized(corpus.tokens, list(map(len, texts)), corpus.alphabet), "characters"
    else:
        coded, unit = tokenized(texts, tokenizer), "tokens"
        if min(coded.counts) <= LEAST_WINDOWS * window:
            raise InputError(
                f"A split of {corpus.source} has {min(coded.counts):,} tokens, too few for {LEAST_WINDOWS} "
                f"windows of {window}. Give a longer text, or lower track.length."
            )
    # A window's last target is the next one's first input.
    spans = zip(SPLITS, itertools.pairwise(itertools.accumulate(coded.counts, initial=0)), strict=True)
    starts = {split: np.arange(first, end - window, window, dtype=np.int32) for split, (first, end) in spans}
    counts = {split: len(starts[split]) for split in SPLITS}
    budget, vocabulary = fitted(budget, counts), len(coded.vocabulary)

    def batch(tokens: Array, starts: Array) -> Batch:
        windows = jnp.asarray(tokens)[starts[:, None] + np.arange(window + 1)].astype(jnp.int32)
        return Batch(windows[:, :-1], windows[:, 1:], jnp.ones((len(starts), window), jnp.float32))

    blocks = blocks_in_time(starts["test"])
    train, validation, test = map(len, texts)
    summary = [
        f"Read {len(corpus.text):,} characters, {len(corpus.alphabet):,} of them distinct, "
        f"from {corpus.source}.",
        f"In order, {train:,} train, {validation:,} validate and {test:,} test.",
        describe_sizes(counts, f"windows of {window}"),
    ]
    if tokenizer is not None:
        summary.insert(2, f"{plain(tokenizer)} gives {len(coded.tokens):,} tokens, {vocabulary:,} distinct.")
    predictors = {
        "chance": references.chance(vocabulary, range(vocabulary)),
        "unigram": references.unigram(vocabulary),
    }
    if vocabulary <= MOST_CHARACTERS:
        predictors["bigram"] = references.bigram(vocabulary)
    code_points = np.array([*map(ord, "".join(coded.vocabulary))], np.uint32)
    return Track(
        name="text",
        generate=fixed_examples(starts),
        source=coded.tokens,
        batch=batch,
        encoder=embedding(vocabulary),
        head=linear_head(vocabulary, every_position=True),
        loss=cross_entropy,
        metric=BITS_PER_CHARACTER if coded.characters is None else _bits_per_character(coded.characters),
        references=predictors,
        budget=budget,
        every_position=True,
        blocks=lambda own: blocks[np.searchsorted(starts["test"], own)],
        caveat=f"{ONE_SPLIT} Each window starts without context, so no model uses over {window} {unit}.",
        data={
            "rows": len(corpus.text),
            "columns": ["text"],
            "missing": {"text": 0},
            "hash": content_hash(coded.tokens, code_points),
            "left_out": {},
            "examples": counts,
            "folds": 1,
            "classes": list(coded.vocabulary),
            "summary": summary,
        },
        notices=(*corpus.warnings, *coded.warnings, *repeated_passages(texts[0], texts[-1])),
    )


def _bits_per_character(characters: np.ndarray) -> Metric:
    """The bits of all tokens, over the characters that they stand for."""

    def tally(predict: Predict, batch: Batch) -> tuple[Array, Array]:
        bits, _ = BITS_PER_CHARACTER.tally(predict, batch)
        return bits, (jnp.asarray(characters)[batch.y] * batch.weights).sum()

    return replace(BITS_PER_CHARACTER, tally=tally)


def split_in_order(corpus: Corpus, window: int, holdout: float) -> dict[Split, slice]:
    total, least = len(corpus.text), LEAST_WINDOWS * window + 1
    held = int(total * holdout)
    if min(held, total - 2 * held) < least:
        needed = math.ceil(least / min(holdout, 1 - 2 * holdout))
        raise InputError(
            f"{corpus.source} has {total:,} characters, but {LEAST_WINDOWS} windows of {window} in each "
            f"split take {needed:,}. Give a longer text, or lower track.length."
        )
    ends = (0, total - 2 * held, total - held, total)
    return {split: slice(*ends[at : at + 2]) for at, split in enumerate(SPLITS)}


def fitted(budget: Budget, counts: dict[Split, int]) -> Budget:
    """The budget cut to fit the text. A short text gets more epochs, for about the same number of steps."""
    n_train = min(budget.n_train, counts["train"])
    short = replace(
        budget,
        batch_size=min(budget.batch_size, n_train),
        n_train=n_train,
        n_val=min(budget.n_val, counts["validation"]),
        n_test=min(budget.n_test, counts["test"]),
    )
    return replace(short, epochs=round(budget.steps / short.steps_per_epoch))
