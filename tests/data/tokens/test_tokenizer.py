"""`text` with a Hugging Face tokenizer, and at its larger sizes."""

import json
import math
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench.experiment.backends.jax.request import make_plan, track_of

WORDS = {"a": 0, "b": 1, "ab": 2, "abab": 3, "unused": 4}


@pytest.fixture
def text(tmp_path):
    """Its tokenizer merges `ab` and then `abab`, and asks for a truncation that must not happen."""
    rng = np.random.default_rng(0)
    (tmp_path / "text.txt").write_text("".join(rng.choice(["a", "b", "abab"], 3000)))
    empty = dict.fromkeys(("padding", "normalizer", "pre_tokenizer", "post_processor"))
    content = empty | {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {"direction": "Right", "max_length": 9, "strategy": "LongestFirst", "stride": 0},
        "decoder": {"type": "Fuse"},
        "model": {"type": "BPE", "vocab": WORDS, "merges": ["a b", "ab ab"]},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(content))
    return {
        "name": "text",
        "path": tmp_path / "text.txt",
        "length": 8,
        "tokenizer": tmp_path / "tokenizer.json",
    }


def test_a_score_is_the_bits_of_the_tokens_over_their_characters(text):
    track = track_of(text)
    classes = track.data["classes"]
    assert classes == ["a", "b", "ab", "abab"] and "lossy_tokenizer" not in [
        each.code for each in track.notices
    ]
    assert "".join(classes[token] for token in track.source) == text["path"].read_text()
    batch = track.batch(track.source, track.generate(jax.random.key(0), "test", track.budget.n_test))
    score = track.metric.finish(track.metric.tally(lambda x: jnp.zeros((*x.shape, 4)), batch))
    characters = sum(len(classes[token]) for token in np.ravel(batch.y))
    assert score == pytest.approx(math.log2(4) * batch.y.size / characters)


def test_a_tokenizer_that_drops_characters_is_warned_of(text):
    text["path"].write_text(text["path"].read_text().replace("bb", "b?"))
    assert "lossy_tokenizer" in [each.code for each in track_of(text).notices]


@pytest.mark.parametrize(("name", "cause"), [("absent.json", "Cannot load"), (3, "a name such as")])
def test_an_unusable_tokenizer_is_named(text, name, cause):
    with pytest.raises(bench.InputError, match=cause):
        track_of(text | {"tokenizer": name})


def test_a_missing_extra_names_its_command(text, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(bench.InputError, match="pip install tokenizers"):
        track_of(text)


def test_medium_meets_a_transformer_of_nanogpts_size(text):
    plan = make_plan(bench.Idea(tied=True), text | {"size": "medium", "tokenizer": None})
    assert (plan.baseline.name, plan.baseline.fixed) == (
        "transformer_tiny",
        {"width": 128, "layers": 4, "heads": 4},
    )
    assert plan.backend.budget.batch_size == 12 and abs(plan.backend.budget.steps - 2000) < 100
