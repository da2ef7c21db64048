"""The generated token tracks: their answers follow from their inputs, and their splits stay apart."""

import functools
import zlib
from collections import Counter

import jax
import numpy as np
import pytest
from scipy.stats import chisquare

import bench
from bench.core import catalog
from bench.core.track import Batch
from bench.data.arrays.splits import SPLITS
from bench.data.tokens.synthetic import distinct
from bench.report.learning import WITH_HARD_SIZE
from bench.training.data import Stream
from bench.training.lane import Job, Lane, start, step
from bench.training.runtime import numerics
from tests.data.tokens.solvers import solver_for
from tests.models.support import quick_jit
from tests.support import SETTING

COUNT = 300
# The first test input of seed 0, and a checksum of all three splits.
PINNED = {
    "compression": ([4, 14, 0, 14, 3, 14, 7, 15], 1918139091),
    "fuzzy_recall": ([15, 15, 15, 15, 3, 4, 6, 9, 13, 11, 3, 4], 913783361),
    "memorization": ([1, 255, 51, 255, 39, 255, 73, 255, 11, 255, 57, 255], 2526899667),
    "mqar": ([11, 26, 2, 20, 15, 21, 8, 23, 11, 0, 2, 0], 4098449951),
    "noisy_recall": ([0, 4, 3, 4, 0, 4, 2, 6, 9, 10, 2, 6], 872093430),
    "parity": ([1, 0, 1, 0, 1, 0, 0, 1, 1, 0, 1, 0], 4254325373),
    "recall": ([3, 9, 1, 9, 6, 10, 1, 9, 1, 9, 3, 9], 1561011949),
    "selective_copy": ([14, 14, 14, 13, 10, 14, 14, 14, 14, 14, 9, 14], 1632453774),
}
# Training examples, length and vocabulary of the published settings.
PUBLISHED = {
    "compression": (12_800, 32, 16),
    "fuzzy_recall": (12_800, 128, 16),
    "memorization": (256, 32, 256),
    "mod_arith": (128_000, 40, 8),
    "mqar": (100_000, 64, 8192),
    "noisy_recall": (12_800, 128, 32),
    "parity": (12_800, 40, 2),
    "recall": (12_800, 128, 16),
    "selective_copy": (12_800, 256, 16),
    "state_tracking": (128_000, 32, 6),
}
SMALLEST = {
    "compression": {"length": 8, "vocabulary": 3},
    "fuzzy_recall": {"length": 12, "vocabulary": 7},
    "memorization": {"length": 16, "vocabulary": 5},
    "mod_arith": {"length": 8, "test_length": 9},
    "mqar": {"length": 8, "vocabulary": 12, "pairs": 2},
    "noisy_recall": {"length": 16, "vocabulary": 8, "noise": 0.99},
    "parity": {"length": 8, "test_length": 9},
    "recall": {"length": 16, "vocabulary": 4},
    "selective_copy": {"length": 16, "vocabulary": 4, "tokens": 2},
    "state_tracking": {"length": 8, "test_length": 9, "group": "Z5"},
}


def splits_of(track, count=COUNT):
    def batch(split):
        return track.batch((), track.generate(Stream[split.upper()].key(0), split, count))

    with numerics():
        return jax.device_get(quick_jit(lambda: {split: batch(split) for split in SPLITS})())


@functools.cache
def small(name):
    track = catalog.load_track(name)()
    return track, splits_of(track)


def vocabulary_of(track):
    return jax.eval_shape(track.encoder(1).init, jax.random.key(0), None)["table"].shape[0]


def score(track, predict, batch):
    return float(quick_jit(lambda b: track.metric.finish(track.metric.tally(predict, b)))(batch))


def assert_solved(track, splits):
    vocabulary, solve = vocabulary_of(track), solver_for(track.name, splits["train"])
    for batch in (splits["validation"], splits["test"]):
        assert batch.weights.any(1).all()
        answers = np.zeros_like(batch.y)
        for example, position in np.argwhere(batch.weights):
            answers[example, position] = solve(batch.x[example, : position + 1].tolist(), vocabulary)
        np.testing.assert_array_equal(answers[batch.weights > 0], batch.y[batch.weights > 0])
    assert score(track, lambda x: jax.nn.one_hot(answers, vocabulary), batch) == pytest.approx(1)


def assert_apart(splits):
    length = splits["train"].x.shape[1]
    train, validation, test = ({tuple(x[:length]) for x in splits[split].x.tolist()} for split in SPLITS)
    assert not (train & validation or train & test or validation & test)


@pytest.mark.parametrize("name", PINNED)
def test_version_1_keeps_its_values(name):
    track, splits = small(name)
    checksum = zlib.crc32(b"".join(array.astype("<i4").tobytes() for array in jax.tree.leaves(splits)))
    assert (track.version, splits["test"].x[0, :12].tolist(), checksum) == (1, *PINNED[name])


@pytest.mark.parametrize("name", PINNED)
def test_a_rule_scores_100_percent_from_the_inputs(name):
    assert_solved(*small(name))


@pytest.mark.parametrize("name", PINNED)
def test_no_two_splits_share_an_input(name):
    # Drawn independently, 300 of parity's 4,096 strings would share about 20 with another 300.
    assert_apart(small(name)[1])


@pytest.mark.parametrize("name", ["recall", "noisy_recall", "fuzzy_recall"])
def test_recall_trains_on_every_next_token(name):
    train = small(name)[1]["train"]
    np.testing.assert_array_equal(train.y[:, :-1], train.x[:, 1:])
    assert train.weights[:, :-1].all()
    assert not train.weights[:, -1].any()


@pytest.mark.parametrize("name", ["recall", "noisy_recall"])
def test_recall_scores_exactly_the_keys_seen_before(name):
    track, splits = small(name)
    keys = vocabulary_of(track) // (2 if name == "recall" else 4)
    expected = [
        [token < keys and token in x[:at] for at, token in enumerate(x)] for x in splits["test"].x.tolist()
    ]
    np.testing.assert_array_equal(splits["test"].weights, expected)


def test_noise_fills_a_fifth_of_the_slots_besides_the_two_that_are_kept_for_a_repeat():
    track, splits = small("noisy_recall")
    x = splits["train"].x
    is_noise, slots = x >= vocabulary_of(track) // 2, x.shape[1] // 2
    np.testing.assert_array_equal(is_noise[:, ::2], is_noise[:, 1::2])
    assert is_noise.mean() == pytest.approx(0.2 * (slots - 2) / slots, abs=0.02)


def test_fuzzy_keys_have_one_to_three_tokens_in_training_and_three_in_the_test():
    track, splits = small("fuzzy_recall")

    def key_lengths(split):
        is_key = np.pad(splits[split].x < (vocabulary_of(track) - 1) // 2, ((0, 0), (1, 1)))
        return set(np.diff(np.flatnonzero(np.diff(is_key.ravel())))[::2].tolist())

    assert (key_lengths("train"), key_lengths("test")) == ({1, 2, 3}, {3})


def test_memorized_values_never_appear_in_an_input():
    _, splits = small("memorization")
    assert not np.isin(splits["train"].y[splits["train"].weights > 0], splits["test"].x).any()


def test_mqar_asks_each_of_its_distinct_keys_once_at_a_power_law_distance():
    splits = splits_of(catalog.load_track("mqar")(length=14, pairs=2), 4000)
    x, _, weights = splits["train"]
    assert (x[:, :2] != x[:, 2:4]).all()
    np.testing.assert_array_equal(np.sort(x[weights > 0].reshape(-1, 2)), np.sort(x[:, :4:2]))
    assert not x[:, 4:][weights[:, 4:] == 0].any()
    # The first key takes the first draw, which nothing has been removed from.
    offsets = (x[:, 4::2] == x[:, :1]).argmax(1)
    shares = np.arange(1, 6) ** -0.99
    assert chisquare(np.bincount(offsets), len(x) * shares / shares.sum()).pvalue > 0.001


def test_parity_scores_only_positions_that_training_never_had():
    _, splits = small("parity")
    assert [splits[split].x.shape[1] for split in SPLITS] == [12, 30, 48]
    assert splits["train"].weights.all()
    assert np.flatnonzero(splits["test"].weights.any(0)).tolist() == list(range(12, 48))


@pytest.mark.parametrize("group", ["Z5", "A5", "S5"])
def test_products_in_each_group_are_those_of_its_matrices(group):
    track = catalog.load_track("state_tracking")(group=group)
    assert vocabulary_of(track) == {"Z5": 5, "A5": 60, "S5": 120}[group]
    assert_solved(track, splits_of(track, 8))


def test_the_accuracy_by_position_also_covers_the_training_length_and_skips_filling():
    track, splits = small("parity")
    batch = splits["test"]._replace(weights=splits["test"].weights * (np.arange(COUNT) < 100)[:, None])
    parities = np.cumsum(batch.x, 1) % 2
    answers = np.where((np.arange(48) < 20) & (np.arange(COUNT) < 75)[:, None], parities, 1 - parities)
    taken = track.readings.finish(track.readings.tally(lambda x: np.eye(2, dtype="f")[answers], batch))
    assert (taken["accuracy"].tolist(), track.readings.trained_to) == ([0.75] * 20 + [0] * 28, 12)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_HARD_SIZE)
def test_each_hard_size_that_the_warning_names_is_solved_by_the_rule(name):
    track = catalog.load_track(name)(size="hard")
    assert_solved(track, splits_of(track, 16))


def test_compression_decodes_from_the_last_position_alone():
    track, _ = small("compression")
    features = np.random.default_rng(0).normal(size=(8, 5)).astype(np.float32)

    def total(features):
        return track.head.apply(track.head.init(jax.random.key(0), features), features).var()

    assert quick_jit(jax.grad(total))(features).any(1).tolist() == [False] * 7 + [True]


@pytest.mark.parametrize(("name", "answers"), [("recall", 8), ("selective_copy", 14), ("compression", 15)])
def test_chance_is_one_in_the_number_of_answers(name, answers):
    track, splits = small(name)
    predict = track.references["chance"](splits["train"], splits["validation"])
    assert score(track, predict, splits["test"]) == pytest.approx(1 / answers)


def test_the_commonest_value_is_counted_up_to_each_position():
    track, _ = small("recall")
    x = np.array([[0, 9, 1, 12, 1, 12, 0, 9, 0, 9]])
    predict = track.references["commonest"](None, None)
    assert quick_jit(predict)(x).argmax(-1)[0, [2, 6, 9]].tolist() == [9, 12, 9]


def test_per_class_accuracy_weighs_a_rare_answer_as_much_as_a_common_one():
    track, _ = small("recall")
    batch = Batch(np.zeros((1, 5), int), np.array([[8, 8, 8, 9, 10]]), np.array([[1.0, 1, 1, 1, 0]]))
    assert score(track, lambda x: jax.nn.one_hot(x + 8, 16), batch) == 0.5


def test_distinct_numbers_are_uniform_over_all_orders():
    draw = quick_jit(
        lambda: jax.vmap(lambda key: distinct(key, 3, 4))(jax.random.split(jax.random.key(0), 2400))
    )
    counts = Counter(map(tuple, draw().tolist()))
    assert {len(set(drawn)) for drawn in counts} == {3}
    assert len(counts) == 24
    assert chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        ("recall", {"size": "smal"}, "small"),
        ("recall", {"length": 17}, "track.length must be even"),
        ("recall", {"vocabulary": 2**15 + 1}, "track.vocabulary goes up to"),
        ("noisy_recall", {"noise": 20}, "write 0.2"),
        ("fuzzy_recall", {"length": 16.5}, "track.length must be a whole number"),
        ("selective_copy", {"tokens": 12}, "track.length of at least 25"),
        ("compression", {"vocabulary": 2}, "track.vocabulary"),
        ("memorization", {"length": "long"}, "track.length"),
        ("mqar", {"pairs": 5}, "track.length of at least 20"),
        ("mqar", {"pairs": 16, "length": 64}, "track.vocabulary of at least 34"),
        ("mqar", {"size": "paper", "length": 100}, "set track.pairs"),
        ("parity", {"test_length": 12}, "must be above 12"),
        ("state_tracking", {"group": "s5"}, "S5"),
    ],
)
def test_bad_options_are_named(name, options, advice):
    with pytest.raises(bench.InputError, match=advice):
        catalog.load_track(name)(**options)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALLEST)
def test_the_smallest_options_leave_every_split_its_own_examples(name):
    track = catalog.load_track(name)(**SMALLEST[name])
    splits = splits_of(track)
    assert_apart(splits)
    assert_solved(track, splits)


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_paper_size_is_generated_whole_solved_and_trained_on(name):
    track = catalog.load_track(name)(size="paper")
    splits = splits_of(track, 256 if name == "memorization" else 16)
    assert_solved(track, splits)
    job = Job(catalog.load_idea("model", "mlp"), {}, track, bench.Protocol(), track.budget)
    one_lane = Lane(0, SETTING)

    def first_step():
        examples = track.generate(Stream.TRAIN.key(0), "train", track.budget.n_train)
        batch = track.batch((), jax.tree.map(lambda column: column[: track.budget.batch_size], examples))
        return examples.x, step(job, start(job, (), one_lane, examples).learner, one_lane, batch, 0)[1]

    with numerics():
        x, (loss, gradient_norm, _) = jax.device_get(quick_jit(first_step)())
    assert (*x.shape, vocabulary_of(track)) == PUBLISHED[name]
    assert x.any(1).all()
    assert loss == pytest.approx(np.log(vocabulary_of(track)), abs=0.5)
    assert 0 < gradient_norm < np.inf


@pytest.mark.slow
def test_the_longest_published_mqar_has_64_pairs():
    track = catalog.load_track("mqar")(size="paper", length=512)
    splits = splits_of(track, 4)
    assert splits["test"].weights.sum(1).tolist() == [64] * 4
    assert_solved(track, splits)
