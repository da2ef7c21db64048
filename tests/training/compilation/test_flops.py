import jax
import jax.numpy as jnp
import pytest

from bench.core import catalog
from bench.training.compilation.flops import count_flops
from tests.support import SETTING, trainer_for


def flops(function, *shapes):
    return count_flops(jax.make_jaxpr(function)(*map(jnp.ones, shapes)).jaxpr)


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
    ],
)
def test_counts_worked_on_paper(function, shapes, expected):
    assert flops(function, *shapes) == expected


def gru_programs(length):
    with trainer_for(
        catalog.load_idea("model", "rnn_small"), catalog.load_track("dynamics")(length=length)
    ) as trainer:
        return trainer.programs(SETTING)


def test_the_gru_has_13313_parameters_and_its_flops_follow_the_length():
    short, long = gru_programs(8), gru_programs(16)
    assert short.parameters == 13_313
    # For one lane: the hidden product forward and twice backward, and the input product twice.
    products = 2 * 50 * 8 * 192 * (3 * 64 + 2 * 3)
    assert products < short.step_flops < 1.1 * products
    assert long.step_flops / short.step_flops == pytest.approx(2, rel=0.01)
