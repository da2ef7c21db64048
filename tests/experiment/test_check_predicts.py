"""What `check` says of a model is what a run finds."""

import functools
from dataclasses import replace

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import bench
from bench.core.adapters import as_network
from bench.core.errors import InputError
from bench.core.identities import identities_of, is_broken
from bench.experiment.backends.jax.arm import prepare_arm
from bench.experiment.backends.jax.context import context_for
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.checks.contract import check_contract, check_signatures
from bench.experiment.checks.contract.clauses import check_modes
from bench.experiment.checks.leaks import LeakTest
from bench.experiment.progress import ProgressLog
from bench.signatures.precision import call_in_float64
from bench.signatures.probe import Probe
from bench.signatures.training_mode import leak_in_training, leak_with_statistics
from bench.training.predictor import assemble
from bench.training.runtime import numerics
from tests.support import CURVED, LINEAR, TOY, run

CAUSAL = replace(TOY, every_position=True)
KEY = jax.random.key(0)


class Layer(nn.Module):
    """A dense layer, and then `after(y, training)`."""

    after: object

    @nn.compact
    def __call__(self, x, training):
        return self.after(nn.Dense(4)(x), training)


def idea_with(after, **options):
    return bench.Idea(functools.partial(Layer, after=after), **options)


def failures(idea, track=TOY):
    return {clause.name: clause for clause in check_contract(idea, track) if not clause.passed}


@pytest.mark.parametrize(
    "idea",
    [
        idea_with(lambda y, _: jnp.where(y > 1e9, y, 1.0)),
        idea_with(
            lambda y, _: jax.lax.stop_gradient(y), optimizer=lambda lr: optax.adamw(lr, weight_decay=1.0)
        ),
    ],
)
def test_parameters_that_learn_nothing_fail(idea):
    assert "only the track's head learns" in failures(idea)["the loss falls"].message


def test_a_model_without_parameters_is_not_at_fault():
    model = bench.Model(lambda key, x: {}, lambda params, x: jnp.hstack([x, x**2, jnp.sin(2 * x)]))
    assert failures(bench.Idea(lambda: model, grid={"lr": [0.1]})) == {}


def facts(**values):
    return identities_of(replace(LINEAR, identities=lambda: values))


@pytest.mark.parametrize("value", [{"inner": [{"holds": np.False_}]}, np.eye(2) > 0, (True, np.inf)])
def test_a_false_identity_is_found_at_any_depth(value):
    assert is_broken(facts(fact=value)["fact"])


@pytest.mark.parametrize("value", [0, np.array([1, 0]), {"inner": np.int32(0)}])
def test_a_zero_that_may_mean_false_is_refused_unless_it_is_called_an_error(value):
    with pytest.raises(InputError, match="True or False"):
        facts(symmetric=value)
    assert not is_broken(facts(symmetry_error=value)["symmetry_error"])


@pytest.mark.parametrize("numpy", [jnp, np])
def test_a_complex_signature_is_refused_before_training(numpy):
    root = bench.Signature("root", lambda probe: numpy.sqrt(numpy.asarray(probe.params) + 0j), high=9)
    idea = replace(CURVED, signatures=[root])
    assert "complex" in check_signatures(idea, TOY).message
    with pytest.raises(InputError, match="complex"):
        run(idea)


@pytest.mark.parametrize("training", [True, False])
def test_the_mode_arrives_under_other_names(training):
    def apply(params, x, is_training=None, use_running_average=None):
        return is_training, use_running_average

    network = as_network(bench.Model(lambda key, x: {}, apply))
    assert network.apply(network.init(KEY, 0), 0, key=KEY, training=training).y == (training, not training)


def test_a_mode_that_nothing_sets_is_named():
    class Inner(nn.Module):
        def __call__(self, x, train=False, deterministic=True):
            return x

    class Outer(nn.Module):
        testing: bool = True

        @nn.compact
        def __call__(self, x, phase="eval", is_training=False, residual=True):
            return Inner()(x, is_training)

    (note,) = check_modes(bench.Idea(Outer), TOY)
    assert not note.required
    assert note.message.split("`")[1:7:2] == ["phase='eval'", "deterministic=True", "testing=True"]
    assert check_modes(CURVED, TOY) == []


def test_a_float32_carry_is_widened():
    def summed(x):
        return jax.lax.scan(lambda total, x_t: (nn.relu(total + x_t), None), jnp.float32(0), x)[0]

    x = np.array([1.0, 1e-12])
    with numerics(float64=True):
        assert float(call_in_float64(summed, x)) == x.sum() > 1
        assert jax.jacfwd(functools.partial(call_in_float64, summed))(x).tolist() == [1, 1]


@pytest.mark.slow
def test_flaxs_rnn_passes_with_its_signatures_where_every_position_is_scored():
    idea = idea_with(
        lambda y, _: nn.RNN(nn.SimpleCell(4))(y), signatures=[bench.signatures.sensitivity(1, low=0)]
    )
    checkup = bench.check(idea, CAUSAL, baseline=LINEAR)
    assert checkup.passed, checkup


def test_check_fails_where_the_run_would_stop_before_training():
    broken = replace(LINEAR, after_step=lambda params, step: params.missing)
    last = bench.check(CURVED, TOY, baseline=broken).clauses[-1]
    assert (last.name, last.passed, last.required) == ("run", False, True)
    assert "linear failed with AttributeError" in last.message


@pytest.mark.parametrize(("cell", "size"), [(eqx.nn.GRUCell, 5), (eqx.nn.LSTMCell, 10)])
def test_equinoxs_cells_run_as_they_are(cell, size):
    network, x = bench.recurrent(cell)(width=5), np.linspace(0, 1, 6, dtype=np.float32).reshape(2, 3)
    y = jax.jit(lambda: network.apply(network.init(KEY, x), x, key=KEY, training=False).y)()
    own, first = cell(3, 5, key=KEY), jnp.zeros(5) if size == 5 else (jnp.zeros(5), jnp.zeros(5))
    np.testing.assert_allclose(y[-1], jnp.hstack(jax.tree.leaves(own(x[1], own(x[0], first)))), atol=1e-6)


def peeking(y, training):
    return y + jnp.roll(y, -1, axis=0) if training else y


def normed(y, training, axis="batch"):
    return nn.Dropout(0.3)(nn.BatchNorm(not training, axis_name=axis)(y), not training)


@pytest.mark.parametrize(
    ("after", "is_real"),
    [
        (normed, False),
        (functools.partial(normed, axis=None), False),
        (lambda y, training: peeking(normed(y, training), training), True),
        (lambda y, training: normed(y - training * y.mean(0), training), True),
    ],
)
def test_batch_statistics_are_told_from_a_real_leak(after, is_real):
    predictor, x = assemble(idea_with(after), {}, TOY), np.random.default_rng(0).normal(size=(4, 3, 2))

    def leaks(x):
        probe = Probe(predictor, predictor.init(KEY, x[0]), x, {}, {})
        return leak_in_training(probe), leak_with_statistics(probe)

    held, whole = jax.jit(leaks)(x)
    assert (held > 1e-4, whole > 1e-4) == (is_real, True)


@pytest.mark.slow
@pytest.mark.parametrize(("after", "is_real"), [(peeking, True), (normed, False)])
def test_check_and_the_run_agree_on_a_leak_in_training_mode(after, is_real):
    idea = idea_with(after)
    assert failures(idea, CAUSAL)["causality"].required is is_real
    plan = make_plan(idea, CAUSAL, baseline=LINEAR, cache=False)
    with context_for(plan, ProgressLog()) as context:
        spec = prepare_arm(context, "idea", idea)
        assert bool(LeakTest(context).before_training(spec)) is is_real
