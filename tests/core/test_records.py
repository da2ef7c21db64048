import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench.core.adapters import as_network
from bench.core.protocol import Budget
from bench.core.sweep import Sweep
from bench.models.rnn_small import GRUCell
from tests.support import layer

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(5, 3)).astype("f")


def outputs(model):
    network = as_network(model)
    weights = jax.jit(network.init)(KEY, X)
    return weights.params, jax.jit(lambda w: network.apply(w, X, key=KEY, training=False).y)(weights)


def test_the_gru_follows_its_equations():
    params, actual = outputs(bench.recurrent(GRUCell)(width=4))
    hidden = np.zeros(4)
    for x, seen in zip(X, actual, strict=True):
        given = np.split(x @ params["input_kernel"] + params["input_bias"], 3)
        kept = np.split(hidden @ params["hidden_kernel"] + params["hidden_bias"], 3)
        reset, keep = (1 / (1 + np.exp(-given[at] - kept[at])) for at in (0, 1))
        hidden = (1 - keep) * np.tanh(given[2] + reset * kept[2]) + keep * hidden
        np.testing.assert_allclose(seen, hidden, atol=1e-6)


def test_a_flax_cell_gives_what_flax_s_own_scan_does():
    cell = functools.partial(nn.LSTMCell, features=2, recurrent_kernel_init=nn.initializers.ones)
    params, actual = outputs(bench.recurrent(cell)())
    np.testing.assert_allclose(
        actual, jax.jit(nn.RNN(cell()).apply)({"params": {"cell": params}}, X), atol=1e-6
    )


def test_a_cell_of_plain_functions():
    def summing(width=3):
        return bench.Model(lambda key, state, x: {}, lambda params, state, x: state + x)

    np.testing.assert_allclose(outputs(bench.recurrent(summing)())[1], X.cumsum(0), atol=1e-6)


@pytest.mark.parametrize(
    ("bounds", "values", "worst", "holds"),
    [
        ({"high": 1e-6}, [1e-30, 1e-25], 1e-25, True),
        ({"high": 1.0}, [0.5, 1.0], 1.0, True),
        ({"low": 1.0}, [3.0, 0.5], 0.5, False),
        ({"low": 0.0, "high": 1.0}, [0.4, 0.9], 0.9, True),
        ({"low": 0.0, "high": 1.0}, [-0.2, 1.1], -0.2, False),
        ({"high": 1.0}, [0.5, -math.inf], math.nan, False),
        ({"high": 1.0}, [], math.nan, False),
    ],
)
def test_a_measurement_is_its_worst_element(bounds, values, worst, holds):
    signature = bench.Signature("size", jnp.abs, **bounds)
    np.testing.assert_equal(signature.worst(values), worst)
    assert signature.holds(signature.worst(values)) is holds


def test_a_protocol_s_sizes_replace_the_track_s():
    budget = Budget(epochs=20, batch_size=50, n_train=101, n_val=7, n_test=9)
    assert bench.Protocol(epoch_share=0.2, n_val=3).applied_to(budget) == Budget(4, 50, 101, 3, 9)
    assert bench.Protocol(epoch_share=0.2, epochs=7).applied_to(budget).steps == 21
    one_pass = Budget(1, 10, 100, 3, 9)
    assert bench.Protocol(epoch_share=0.2).applied_to(one_pass) == Budget(1, 10, 20, 3, 9)
    assert bench.Protocol(epoch_share=0.2, epochs=1).applied_to(one_pass) == one_pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bench.Idea(), "needs a model"),
        (lambda: bench.Idea(GRUCell()), "built already"),
        (lambda: bench.Idea(layer()), "built already"),
        (lambda: bench.Idea("gru"), "must be a function"),
        (lambda: bench.Idea(layer, grid={"widht": [2]}), "Did you mean 'width'"),
        (lambda: bench.Idea(layer, grid={"width": 32}), "must be a list"),
        (lambda: bench.Idea(layer, grid={"width": []}), "is empty"),
        (lambda: bench.Idea(layer, grid={"width": [8, -8]}), "at least 1, not -8"),
        (lambda: bench.Idea(layer, grid={"lr": [0]}), "above 0"),
        (lambda: bench.Idea(layer, fixed={"gain": "big"}), "must be a number"),
        (lambda: bench.Idea(layer, fixed={"gain": math.nan}), "must be a number"),
        (lambda: bench.Idea(layer, fixed={"squash": "no"}), "true or false"),
        (lambda: bench.Idea(layer, signatures=[bench.signatures.log_det]), "list of bench.Signature"),
        (lambda: bench.Signature("s", abs, low=2, high=1), "Nothing can pass"),
        (lambda: bench.Signature("s", abs, high=math.nan), "finite number"),
        (lambda: bench.Protocol(trials=0), "protocol.trials"),
        (lambda: bench.Protocol(n_train=2.5), "protocol.n_train"),
        (lambda: bench.Protocol(warmup=1), "below 1"),
        (lambda: Sweep(lr={"low": 1, "high": 0.1}), "low < high"),
        (lambda: Sweep(weight_decay={"low": 0, "high": 1, "log": True}), "low > 0"),
        (lambda: as_network(print), "must build"),
    ],
)
def test_bad_records_name_their_fault(make, message):
    with pytest.raises(bench.InputError, match=message):
        make()
