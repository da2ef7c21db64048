"""One small model in each framework: a dense layer, batch statistics, dropout and a gain."""

import functools
import importlib.util

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import bench
from bench.core.adapters import as_network
from bench.signatures.compiled import CompiledSignatures
from bench.training.predictor import assemble
from tests.support import SETTING, TOY, trainer_for

# Not `importorskip`, which would also skip an Equinox that is there and fails to import.
HAS_EQUINOX = importlib.util.find_spec("equinox") is not None
needs_equinox = pytest.mark.skipif(not HAS_EQUINOX, reason="Equinox is not installed")

MOMENTUM, WIDTH = 0.9, 8
KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(1, 2, size=(32, 3, 2)).astype(np.float32)


class Linen(nn.Module):
    width: int = WIDTH
    gain: float = 1.0

    @nn.compact
    def __call__(self, x, training):
        drive = nn.Dense(self.width, use_bias=False, kernel_init=nn.initializers.uniform(1), name="dense")(x)
        self.sow("intermediates", "drive", drive)
        y = nn.BatchNorm(not training, momentum=MOMENTUM, axis_name="batch")(drive)
        return self.gain * nn.Dropout(0.25, deterministic=not training)(jnp.tanh(y))


class Nnx(nnx.Module):
    def __init__(self, in_features, width=WIDTH, gain=1.0, *, rngs):
        start = nnx.initializers.uniform(1)
        self.dense = nnx.Linear(in_features, width, use_bias=False, kernel_init=start, rngs=rngs)
        self.norm = nnx.BatchNorm(width, momentum=MOMENTUM, axis_name="batch", rngs=rngs)
        self.dropout, self.gain = nnx.Dropout(0.25, rngs=rngs), gain

    def __call__(self, x):
        drive = self.dense(x)
        self.sow(nnx.Intermediate, "drive", drive)
        return self.gain * self.dropout(jnp.tanh(self.norm(drive)))


class NnxCell(Nnx):
    def __call__(self, hidden, x):
        return hidden + super().__call__(x[None])[0]


if HAS_EQUINOX:
    import equinox as eqx

    class Equinox(eqx.Module):
        dense: eqx.nn.Linear
        norm: eqx.nn.BatchNorm
        dropout: eqx.nn.Dropout
        gain: float

        def __init__(self, in_features, width=WIDTH, gain=1.0, *, key):
            self.dense = eqx.nn.Linear(in_features, width, use_bias=False, key=key)
            self.norm = eqx.nn.BatchNorm(width, "batch", momentum=MOMENTUM, mode="batch")
            self.dropout, self.gain = eqx.nn.Dropout(0.25), gain

        def __call__(self, x, state, *, key, sow):
            drive = jax.vmap(self.dense)(x)
            sow("drive", drive)
            y, state = self.norm(drive.T, state)
            return self.gain * self.dropout(jnp.tanh(y.T), key=key), state

    class EquinoxCell(Equinox):
        def __call__(self, hidden, x, state, *, key, sow):
            y, state = Equinox.__call__(self, x[None], state, key=key, sow=sow)
            return hidden + y[0], state

else:
    Equinox = EquinoxCell = None


def in_equinox(*values):
    return pytest.param(*values, marks=needs_equinox)


def functions(in_features, width=WIDTH, gain=1.0):
    def init(key, x):
        kernel = jax.random.uniform(key, (in_features, width))
        params = {"dense": {"kernel": kernel}, "scale": jnp.ones(width), "bias": jnp.zeros(width)}
        return params, {"mean": jnp.zeros(width)}

    def apply(params, x, state, *, key, training, sow):
        drive = x @ params["dense"]["kernel"]
        sow("drive", drive)
        mean = jax.lax.pmean(drive.mean(0), "batch") if training else state["mean"]
        y = jnp.tanh((drive - mean) * params["scale"] + params["bias"])
        y = y * jax.random.bernoulli(key, 0.75, y.shape) / 0.75 if training else y
        return gain * y, {"mean": MOMENTUM * state["mean"] + (1 - MOMENTUM) * mean}

    return bench.Model(init, apply, stateful=True)


every_framework = pytest.mark.parametrize("build", [Linen, Nnx, in_equinox(Equinox), functions])


def kernel_of(params):
    return params["dense"]["kernel"] if "kernel" in params["dense"] else params["dense"]["weight"].T


@every_framework
def test_what_the_kit_supplies_is_no_hyperparameter(build):
    assert bench.Idea(build).defaults == {"width": WIDTH, "gain": 1.0}
    assert bench.Idea(functools.partial(build, width=3)).defaults == {"width": 3, "gain": 1.0}


@every_framework
def test_dropout_state_and_a_traced_value_work_as_on_paper(build):
    @jax.jit
    def observe(gain):
        network = as_network(bench.Idea(build).call("build", {"gain": gain}))
        weights = network.init(KEY, X[0])

        def batch(training):
            def one(x, key):
                return network.apply(weights, x, key=key, training=training)

            return jax.vmap(one, axis_name="batch")(X, jax.random.split(KEY, len(X)))

        return weights, batch(True), batch(False)

    (weights, training, resting), (_, _, doubled) = jax.device_get([observe(1.0), observe(2.0)])
    drive = X @ kernel_of(weights.params)
    # The kernel, a scale and a bias: neither the statistics nor the gain is trained.
    assert sum(leaf.size for leaf in jax.tree.leaves(weights.params)) == (2 + 2) * WIDTH
    np.testing.assert_allclose(training.intermediates["drive"][0], drive, atol=1e-5)
    np.testing.assert_allclose(resting.y, np.tanh(drive), atol=1e-4)
    np.testing.assert_allclose(doubled.y, 2 * resting.y, rtol=1e-6)

    dropped = training.y == 0
    assert dropped.mean() == pytest.approx(0.25, abs=0.06)
    assert (dropped[0] != dropped[1]).any()

    mean = (1 - MOMENTUM) * drive.mean((0, 1))
    moved = [leaf[0] for leaf in jax.tree.leaves(training.state) if leaf.ndim == 2]
    assert sum(np.allclose(leaf, mean, atol=1e-5) for leaf in moved) == 1
    for before, after in zip(*map(jax.tree.leaves, (weights.state, resting.state)), strict=True):
        np.testing.assert_allclose(after[0], before)


@pytest.mark.parametrize("build", [Nnx, in_equinox(Equinox)])
def test_objects_train_and_are_measured_in_float64(build):
    def mismatch(probe):
        return jnp.abs(probe.intermediates("drive")[:, 0] - probe.inputs @ kernel_of(probe.params))

    signatures = [
        bench.Signature("mismatch", mismatch, high=0),
        bench.Signature("bits", lambda probe: 8 * probe.outputs.dtype.itemsize),
    ]
    setting = {**SETTING, "gain": 0.5}
    with trainer_for(bench.Idea(build, traced=["gain"])) as trainer:
        instrument = CompiledSignatures(signatures, trainer.programs(setting), trainer.data, trainer.runtime)
        ((one, other),) = trainer.train([setting], [0, 1])
        examples = trainer.data.examples(0, "validation")
        measured = instrument.measure(trainer.lane(setting, 0), one.weights, one.diagnostics, examples)
    assert measured == {0: pytest.approx(0, abs=1e-12), 1: 64}
    assert one.diagnostics[-8:, 0].mean() < 0.7 * one.diagnostics[:8, 0].mean()
    assert not np.allclose(*(kernel_of(lane.weights.params["model"]) for lane in (one, other)))


@needs_equinox
def test_building_an_idea_initialises_nothing():
    calls = []

    def build(in_features, key, width=4):
        calls.append(isinstance(key, jax.core.Tracer))
        return Equinox(in_features, width, key=key)

    predictor = assemble(bench.Idea(build), {}, TOY)
    assemble(bench.Idea(bench.recurrent(build)), {}, TOY)
    assert calls == []
    jax.eval_shape(predictor.init, KEY, X[0])
    assert set(calls) == {True}


def nnx_lstm(in_features, width=4, *, rngs):
    start = nnx.initializers.uniform(1)
    return nnx.LSTMCell(in_features, width, kernel_init=start, recurrent_kernel_init=start, rngs=rngs)


def equinox_gru(in_features, width=2, *, key):
    return eqx.nn.GRUCell(in_features, width, key=key)  # as wide as its input, so a swap would pass unseen


@pytest.mark.parametrize(
    ("build", "randomness", "first", "step"),
    [
        (nnx_lstm, lambda: {"rngs": nnx.Rngs(KEY)}, (np.zeros(4),) * 2, lambda cell, h, x: cell(h, x)),
        in_equinox(equinox_gru, lambda: {"key": KEY}, np.zeros(2), lambda cell, h, x: (cell(x, h),) * 2),
    ],
)
def test_a_frameworks_cell_gives_what_it_gives_by_itself(build, randomness, first, step):
    @jax.jit
    def both(x):
        network = bench.recurrent(build)()
        cell, hidden, outputs = build(2, **randomness()), first, []
        for x_t in x:
            hidden, y_t = step(cell, hidden, x_t)
            outputs.append(y_t)
        return network.apply(network.init(KEY, x), x, key=KEY, training=False).y, jnp.stack(outputs)

    np.testing.assert_allclose(*both(X[0]), atol=1e-6)


@pytest.mark.parametrize("cell", [NnxCell, in_equinox(EquinoxCell)])
def test_a_cell_carries_its_statistics_through_time(cell):
    predictor = assemble(bench.Idea(bench.recurrent(cell)), {}, TOY)

    @jax.jit
    def observe():
        weights = predictor.init(KEY, X[0])
        return weights.params["model"], predictor.apply_batch(weights, X, KEY, training=True).state

    params, state = jax.device_get(observe())
    mean = (1 - MOMENTUM) * MOMENTUM ** np.array([2, 1, 0]) @ (X @ kernel_of(params)).mean(0)
    assert sum(np.allclose(leaf, mean, atol=1e-5) for leaf in jax.tree.leaves(state)) == 1


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda in_features: Nnx(in_features, rngs=nnx.Rngs(0)), "an argument `rngs`"),
        in_equinox(lambda: Equinox(2, key=KEY), "an argument `key`"),
        (lambda key: Linen(), "Drop that argument"),
        in_equinox(lambda key, gain: Equinox(2, gain=gain / 2, key=key), "compute in `__call__`"),
        (bench.recurrent(lambda width=4: bench.Model(lambda *_: {}, lambda _, h, x: x)), r"returned \[2\]"),
    ],
)
def test_a_model_that_cannot_be_adapted_is_told_what_to_change(build, advice):
    with pytest.raises(bench.InputError, match=advice):
        jax.eval_shape(lambda gain: assemble(bench.Idea(build), {"gain": gain}, TOY).init(KEY, X[0]), 1.0)
