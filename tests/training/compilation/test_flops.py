import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench.core import catalog
from bench.training.compilation.flops import cost_of
from tests.support import SETTING, trainer_for


def cost(function, *shapes):
    return cost_of(jax.make_jaxpr(function)(*map(jnp.ones, shapes)))


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (jnp.matmul, [(3, 5), (5, 7)], 2 * 3 * 5 * 7),
        (jnp.matmul, [(4, 3, 5), (4, 5, 7)], 4 * 2 * 3 * 5 * 7),
        (lambda x: jnp.tanh(x).sum(), [(6, 2)], 24),
        (lambda x, w: jax.lax.conv(x, w, (1,), "VALID"), [(1, 2, 10), (4, 2, 3)], 2 * 4 * 8 * 2 * 3),
        (lambda x: jax.lax.cond(x[0] > 0, lambda: x * x * x, lambda: x * x), [(5,)], 10),
        (lambda x, w: jax.lax.scan(lambda h, _: (h @ w, None), x, length=9)[0], [(4,), (4, 4)], 9 * 32),
        (lambda x: jax.checkpoint(jnp.sin)(x.T.reshape(-1)), [(2, 3)], 6),
        (jax.vmap(lambda x: jax.lax.psum(x, "batch"), axis_name="batch"), [(4, 3)], 12),
    ],
)
def test_counts_worked_on_paper(function, shapes, expected):
    assert cost(function, *shapes) == (expected, True)


def gru_programs(length):
    with trainer_for(
        catalog.load_idea("model", "rnn_small"), catalog.load_track("dynamics")(length=length)
    ) as trainer:
        return trainer.programs(SETTING)


def test_the_gru_has_13313_parameters_and_its_flops_follow_the_length():
    short, long = gru_programs(8), gru_programs(16)
    assert short.parameters == 13_313
    assert short.flops_are_exact and short.fixed_weights == 0
    # For one lane: the hidden product forward and twice backward, and the input product twice.
    products = 2 * 50 * 8 * 192 * (3 * 64 + 2 * 3)
    assert products < short.step_flops < 1.1 * products
    assert long.step_flops / short.step_flops == pytest.approx(2, rel=0.01)


def repeated(x, times=7, stride=1, until=lambda h: True):
    def goes_on(carry):
        return (carry[0] < times) & until(carry[1])

    return jax.lax.while_loop(goes_on, lambda carry: (carry[0] + stride, jnp.sin(carry[1])), (0, x))[1]


@pytest.mark.parametrize(
    ("function", "sines", "counter"),
    [
        (repeated, 7, 7),
        (jax.vmap(repeated), 7, 7),
        (lambda x: repeated(x, stride=3), 3, 3),
        (lambda x: jax.jit(repeated)(x, 5), 5, 5),
        (lambda x: jax.vmap(repeated)(x, jnp.array([2, 5])), 5, 10),
        (lambda x: jax.lax.scan(lambda h, _: (repeated(h), None), x, length=3)[0], 21, 21),
    ],
)
def test_a_while_loop_with_a_counter_is_counted_in_full(function, sines, counter):
    assert cost(function, (2, 50)) == (100 * sines + counter, True)


@pytest.mark.parametrize(
    ("function", "is_exact"),
    [
        (lambda x: repeated(x, until=lambda h: h[0] > 0.5), False),
        (lambda x: repeated(x, times=x[0]), False),
        (lambda x: jax.pure_callback(np.sin, x, x), False),
        (lambda x: jax.ffi.ffi_call("mine", x)(x), False),
        (lambda x: jax.scipy.linalg.schur(jnp.diag(x)), False),
        (lambda x: jax.debug.print("{}", x), True),
        (lambda x: jax.vmap(jax.random.poisson)(jax.random.split(jax.random.key(0), 3), x), True),
        (
            lambda x: jax.random.binomial(jax.random.key(0), x, 0.5) + jax.random.gamma(jax.random.key(0), x),
            True,
        ),
    ],
)
def test_work_that_cannot_be_counted_is_flagged(function, is_exact):
    assert cost(function, (3,)).is_exact is is_exact


class Reservoir(nn.Module):
    @nn.compact
    def __call__(self, x, training):
        held = self.variable("reservoir", "input", lambda: jnp.ones((x.shape[-1], 20))).value
        closed_over, mask = np.random.default_rng(0).normal(size=(20, 20)), np.tri(20)
        return nn.BatchNorm(not training, axis_name="batch")(x @ held @ closed_over @ mask)


def test_fixed_weights_leave_out_masks_and_batch_statistics():
    with trainer_for(bench.Idea(Reservoir)) as trainer:
        programs = trainer.programs(SETTING)
        assert (programs.fixed_weights, programs.flops_are_exact) == (2 * 20 + 20 * 20, True)
