"""The `text` track, and a whole experiment on tokens."""

import math
from collections import Counter

import jax
import numpy as np
import pytest

import bench
from bench.data.arrays.splits import SPLITS
from bench.data.tokens.corpus import read_corpus
from bench.tracks.text import track
from tests.models.support import quick_jit
from tests.support import CURVED, run

LETTERS = "<ab \n"


def chain(count, seed=0):
    """Each letter is followed by itself or the next, as a coin falls: 1 bit a character, given the last."""
    steps = np.random.default_rng(seed).integers(0, 2, count)
    return "".join(LETTERS[at] for at in np.cumsum(steps) % len(LETTERS))


def saved(folder, content):
    path = folder / "book.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def splits_of(text_track):
    def batch(source, split):
        count = text_track.data["examples"][split]
        return text_track.batch(source, text_track.generate(jax.random.key(0), split, count))

    return jax.device_get(quick_jit(lambda source: {s: batch(source, s) for s in SPLITS})(text_track.source))


def test_version_1_cuts_the_text_in_order_into_windows_that_stay_inside_their_split(tmp_path):
    text = "".join(chr(0x100 + at) for at in range(100))  # so that a token is its own place
    text_track = track(saved(tmp_path, text), length=4, holdout=0.2)
    splits = splits_of(text_track)
    assert text_track.version == 1
    for split, (first, last) in zip(SPLITS, [(0, 56), (60, 76), (80, 96)], strict=True):
        assert splits[split].x.ravel().tolist() == list(range(first, last))
        assert splits[split].y.ravel().tolist() == list(range(first + 1, last + 1))


def test_the_references_reach_the_entropies_of_a_known_source(tmp_path):
    text = chain(20_000)
    text_track = track(saved(tmp_path, text))
    splits = splits_of(text_track)

    def scores(train, validation, test):
        metric = text_track.metric
        return {
            name: metric.finish(metric.tally(fit(train, validation), test))
            for name, fit in text_track.references.items()
        }

    bits = quick_jit(scores)(*(splits[split] for split in SPLITS))
    counts = Counter(splits["train"].y.ravel().tolist())
    by_hand = np.mean(
        [-math.log2((counts[y] + 1) / (counts.total() + 5)) for y in splits["test"].y.ravel().tolist()]
    )
    assert bits["chance"] == pytest.approx(math.log2(5), abs=1e-4)
    assert bits["unigram"] == pytest.approx(by_hand, abs=1e-4)
    assert bits["bigram"] == pytest.approx(1, abs=0.005)
    assert not text_track.metric.higher_is_better


def test_a_character_that_training_never_saw_costs_a_finite_amount(tmp_path):
    text_track = track(saved(tmp_path, chain(1900) + "?" * 100))
    train, validation, test = map(splits_of(text_track).get, SPLITS)
    predict = quick_jit(lambda *fitted: text_track.references["bigram"](*fitted)(test.x))
    assert np.isfinite(predict(train, validation)).all()


@pytest.mark.parametrize(
    "content",
    [
        "café\r\nthé\r\n".encode(),
        "café\rthé\r".encode(),
        "café\nthé\n".encode("utf-8-sig"),
        "café\nthé\n".encode("utf-16"),
        "cafe\u0301\nthe\u0301\n".encode(),
    ],
)
def test_it_does_not_matter_what_saved_the_file(tmp_path, content):
    corpus = read_corpus(saved(tmp_path, content))
    assert (corpus.text, corpus.alphabet, corpus.warnings) == ("café\nthé\n", "\nacfhté", ())
    assert corpus.tokens.tolist() == [2, 1, 3, 6, 0, 5, 4, 6, 0]


@pytest.mark.parametrize(
    ("content", "warnings"),
    [
        (chain(4000), []),
        (chain(2000) * 2, ["test_overlaps"]),
        (f"é{chain(4000)}".encode("cp1252"), ["encoding_guessed"]),
    ],
    ids=["sound", "doubled", "not UTF-8"],
)
def test_a_suspect_file_draws_a_warning(tmp_path, content, warnings):
    assert [warning.code for warning in track(saved(tmp_path, content)).notices] == warnings


@pytest.mark.parametrize(
    ("content", "options", "advice"),
    [
        ("", {}, "is empty"),
        ("a" * 5000, {}, "has 1"),
        (bytes(range(1, 256)) * 20, {}, "binary data"),
        (chain(500), {}, "take 1,290"),
        (chain(5000), {"holdout": 0.5}, "track.holdout"),
        (chain(5000), {"length": 1}, "track.length"),
    ],
    ids=["empty", "one letter", "binary", "short", "holdout", "length"],
)
def test_an_unusable_text_is_refused_with_the_cause(tmp_path, content, options, advice):
    with pytest.raises(bench.InputError, match=advice):
        track(saved(tmp_path, content), **options)


@pytest.mark.parametrize(("size", "steps"), [("small", 400), ("paper", 5000)])
def test_a_short_text_is_read_again_for_as_many_steps(tmp_path, size, steps):
    assert track(saved(tmp_path, chain(30_000)), size).budget.steps == pytest.approx(steps, rel=0.1)


@pytest.mark.slow
def test_an_experiment_on_text_learns_the_source_and_is_saved_with_its_weights_and_page(tmp_path):
    path = saved(tmp_path, chain(8000))
    options = {"protocol": {"name": "quick", "trials": 2}, "sweep": {"lr": [0.03, 0.1]}, "match": "none"}
    run(CURVED, {"name": "text", "path": str(path), "length": 8}, **options).save(tmp_path / "run")
    report = bench.load(tmp_path / "run")
    content = report.to_dict()
    assert content["idea"]["mean"] == pytest.approx(1, abs=0.05)
    classes = content["data"]["classes"]
    logits = report.predictor(idea=CURVED)([[classes.index("a"), classes.index(" ")]])
    likeliest = [{classes[token] for token in np.argsort(row)[-2:]} for row in logits[0]]
    assert likeliest == [{"a", "b"}, {" ", "\n"}]
    page = (tmp_path / "run/report.html").read_text()
    assert all(f"<td>{shown}</td>" in page for shown in ("&lt;", "␣", "↵"))


def test_a_given_encoding_gives_the_data_of_the_same_text_in_utf_8(tmp_path):
    text = f"気温{chain(4000)}"
    expected = track(saved(tmp_path, text)).data
    stated = track(saved(tmp_path, text.encode("shift_jis")), encoding="shift_jis")
    assert (stated.data, stated.notices) == (expected, ())
