"""A cell's input projection leaves the scan, and nothing else changes."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench.models.rnn_small import GRUCell


def products_in_the_loop(jaxpr):
    (scan,) = (equation for equation in jaxpr.eqns if equation.primitive.name == "scan")
    return sum(equation.primitive.name == "dot_general" for equation in scan.params["jaxpr"].eqns)


class Squashing(nn.Module):
    """Multiplies no weight with the input as it comes."""

    width: int = 8

    @nn.compact
    def __call__(self, hidden, x):
        return jnp.tanh(nn.Dense(self.width, kernel_init=nn.initializers.normal(0.3))(jnp.append(hidden, x)))


@pytest.mark.parametrize(
    ("cell", "features", "left"), [(GRUCell, 16, 1), (GRUCell, 3, 2), (Squashing, 16, 1)]
)
def test_the_gradients_are_those_of_a_python_loop(cell, features, left):
    network, key = bench.recurrent(cell)(width=8), jax.random.key(0)
    x = np.random.default_rng(0).normal(size=(3, features)).astype(np.float32)
    weights = jax.jit(network.init)(key, x)

    def scanned(weights, x):
        return (network.apply(weights, x, key=key, training=False).y ** 2).sum()

    def looped(weights, x):
        hidden, total = jnp.zeros(8), 0
        for x_t in x:
            hidden = cell(width=8).apply({"params": weights.params}, hidden, x_t)
            total += (hidden**2).sum()
        return total

    assert products_in_the_loop(jax.make_jaxpr(scanned)(weights, x).jaxpr) == left
    ours, theirs = (jax.jit(jax.value_and_grad(loss, (0, 1)))(weights, x) for loss in (scanned, looped))
    jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=1e-5), ours, theirs)
