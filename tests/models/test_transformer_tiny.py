import functools

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from scipy.special import softmax

from bench import InputError
from bench.models.transformer_tiny import TransformerTiny
from bench.parts import attention
from bench.parts.layers import Linear
from tests.models.support import in_float64, normal, quick_jit, random_weights, run

X = np.float32(normal(5, 3))


def parameter_count(**options):
    return sum(leaf.size for leaf in jax.tree.leaves(random_weights(TransformerTiny(**options), X)))


def initial_weights(**parts):
    # This generator compiles in a fraction of the default's time.
    key = jax.random.key(0, impl="rbg")
    return flatten_dict(quick_jit(TransformerTiny(width=4, layers=1, **parts).init)(key, X)["params"])


@pytest.fixture(scope="module")
def baseline_weights():
    return initial_weights()


@pytest.mark.parametrize(
    ("role", "part"),
    [
        ("attention", lambda x: Linear(x.shape[-1])(x).cumsum(0)),
        ("norm", nn.LayerNorm),
        ("feed_forward", functools.partial(Linear, features=4)),
    ],
)
def test_swapping_a_part_keeps_the_other_layers_initial_weights(baseline_weights, role, part):
    swapped = initial_weights(**{role: part})
    kept = {path for path in baseline_weights if not path[0].endswith(role)}
    assert kept == baseline_weights.keys() & swapped.keys()
    assert kept < swapped.keys()
    for path in kept:
        np.testing.assert_array_equal(swapped[path], baseline_weights[path])


def test_a_part_is_given_the_width_the_heads_and_the_training_flag_unless_it_binds_them():
    given = set()

    class Spy(nn.Module):
        width: int
        heads: int

        def __call__(self, x, training):
            given.add((self.width, self.heads, training))
            return x

    model = TransformerTiny(6, 1, 3, attention=Spy, feed_forward=functools.partial(Spy, heads=1))
    jax.eval_shape(functools.partial(model.init, training=True), jax.random.key(0), X)
    assert given == {(6, 3, True), (6, 1, True)}


@pytest.mark.parametrize(
    ("part", "complaint"),
    [
        ("linear", "class or a function"),
        (nn.LayerNorm(), "built already"),
        (lambda x: x[-1], "keep the shape"),
    ],
)
def test_an_unusable_part_is_named(part, complaint):
    with pytest.raises(InputError, match=f"block0_attention .*{complaint}"):
        parameter_count(attention=part)


def test_neighbouring_widths_are_close_enough_to_match_any_cost_within_a_tenth():
    counts = np.array([parameter_count(width=width, layers=1) for width in range(16, 23)])
    assert (np.diff(counts) > 0).all()
    assert (counts[1:] / counts[:-1]).max() < 1.1**2


def test_rope_is_a_complex_rotation_and_leaves_an_odd_feature():
    vectors = normal(6, 5)
    turned = in_float64(attention.rope, vectors)
    angles = np.arange(6)[:, None] * np.array([1, attention.ROPE_BASE**-0.5])
    expected = (vectors[:, :2] + 1j * vectors[:, 2:4]) * np.exp(1j * angles)
    np.testing.assert_allclose(turned, np.hstack([expected.real, expected.imag, vectors[:, 4:]]))


@pytest.mark.parametrize("block", [3, 512])
def test_attention_equals_a_loop_over_positions_in_blocks_or_whole(monkeypatch, block):
    monkeypatch.setattr(attention, "QUERY_BLOCK", block)
    queries, keys, values = normal(3, 2, 7, 4)
    mixed, least = in_float64(lambda *given: attention.attend(*given), queries, keys, values)
    for time in range(7):
        weights = softmax(np.einsum("hd,htd->ht", queries[:, time], keys[:, : time + 1]), axis=1)
        np.testing.assert_allclose(mixed[:, time], np.einsum("ht,htd->hd", weights, values[:, : time + 1]))
        assert least[time] == pytest.approx(weights.min())


def test_the_longest_sequence_trains_without_one_whole_attention_matrix():
    vectors = jax.ShapeDtypeStruct((1, 8192, 4), np.float32)
    gradient = jax.grad(lambda v: attention.attend(v, v, v)[0].sum())
    assert quick_jit(gradient).lower(vectors).compile().memory_analysis().temp_size_in_bytes < 8192**2 * 4


def test_it_tells_the_order_of_earlier_tokens():
    model = TransformerTiny(width=8, layers=1)
    weights = random_weights(model, X)
    straight, swapped = (run(model, weights, x).y[-1] for x in (X, X[[1, 0, 2, 3, 4]]))
    assert np.abs(straight - swapped).max() > 1e-6  # without positions, rounding alone
