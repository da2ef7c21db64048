"""Weights that are scored in place of the training ones meet their own batch statistics."""

from dataclasses import replace

import equinox as eqx
import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import bench
from tests.support import SETTING, TOY, run, trainer_for

ONE_BATCH = {"epochs": 24, "batch_size": 32, "n_train": 32}  # so that a batch's statistics are the data's


class Normed(nn.Module):
    momentum: float = 0.99

    @nn.compact
    def __call__(self, x, training):
        hidden = nn.Dense(4, use_bias=False, name="dense")(x + 2)
        return nn.BatchNorm(not training, momentum=self.momentum, axis_name="batch", name="norm")(hidden)


PLAIN = bench.Idea(Normed, name="plain")
AVERAGES = {
    "ema": {"ema": 0.99},
    "eval_params": {"eval_params": lambda params, state: jax.tree.map(lambda leaf: 3 * leaf, params)},
    "schedule-free": {"optimizer": optax.contrib.schedule_free_adamw},
}


def assert_own_statistics(weights, x):
    hidden = (x.reshape(-1, 2) + 2) @ weights.params["model"]["dense"]["kernel"]
    found = weights.state["batch_stats"]["norm"]
    np.testing.assert_allclose(found["mean"], hidden.mean(0), atol=0.02 * np.abs(hidden.mean(0)).max())
    np.testing.assert_allclose(found["var"], hidden.var(0), atol=0.02 * max(1, hidden.var(0).max()))


@pytest.mark.parametrize("name", AVERAGES)
def test_the_statistics_are_those_of_the_scored_weights(name):
    with trainer_for(replace(PLAIN, **AVERAGES[name]), **ONE_BATCH) as trainer:
        ((trained,),) = trainer.train([SETTING], [0])
        assert_own_statistics(trained.weights, trainer.data.examples(0, "train").x)


def test_a_curve_and_the_store_have_the_same_statistics_and_no_step_pays_for_them():
    idea = replace(PLAIN, **AVERAGES["ema"])
    for _ in range(2):
        with trainer_for(idea, keep_results=True, **ONE_BATCH) as trainer:
            (with_curve,), (without,) = (trainer.train([SETTING], [0], curve) for curve in (True, False))
            assert trainer.score(with_curve, "validation") == trainer.score(without, "validation")
            assert_own_statistics(with_curve[0].weights, trainer.data.examples(0, "train").x)
    assert trainer.runtime.steps == 0
    with trainer_for(PLAIN, **ONE_BATCH) as plain:
        assert plain.programs(SETTING).statistics is None
        assert trainer.programs(SETTING).step_flops < 1.05 * plain.programs(SETTING).step_flops


class Debiased(eqx.Module):
    """Equinox divides its statistics by a factor that follows from a counter."""

    linear: eqx.nn.Linear
    norm: eqx.nn.BatchNorm

    def __init__(self, key):
        self.linear = eqx.nn.Linear(2, 4, key=key)
        self.norm = eqx.nn.BatchNorm(4, "batch", momentum=0.99, mode="batch")

    def __call__(self, x, state):
        return self.norm(self.linear(x[-1] + 2), state)


def test_scoring_on_the_training_batch_equals_the_training_mode():
    with trainer_for(bench.Idea(Debiased, **AVERAGES["eval_params"]), **ONE_BATCH) as trainer:
        ((trained,),) = trainer.train([SETTING], [0])
        predictor = trainer.programs(SETTING).job.predictor(trainer.lane(SETTING, 0))
        arguments = trained.weights, trainer.data.examples(0, "train").x, jax.random.key(0)
        apply = jax.jit(predictor.apply_batch, static_argnums=3)
        scored, training = (apply(*arguments, mode).y for mode in (False, True))
    np.testing.assert_allclose(scored, training, atol=0.03 * np.abs(training).max())


@pytest.mark.slow
def test_fresh_statistics_are_not_credited_to_an_average_that_does_nothing():
    protocol = {"name": "quick", "trials": 1, "tuning_seeds": 1, "epochs": 3}
    options = {"baseline": PLAIN, "protocol": protocol, "sweep": {"lr": [0.03]}, "seeds": 2, "match": "none"}
    content = run(bench.Idea(ema=0.0), TOY, **options).to_dict()
    assert content["idea"]["per_seed"] == pytest.approx(content["baseline"]["per_seed"], rel=1e-5)
