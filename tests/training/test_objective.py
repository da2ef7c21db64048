"""An idea's `objective`: a loss that calls the model."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench.experiment.checks.contract import check_shapes
from tests.support import SETTING, TOY, layer, trainer_for


def usual(predict, batch, key):
    return predict.loss(predict(batch.x), batch)


def trained(build=layer, **hooks):
    with trainer_for(bench.Idea(build, **hooks), epochs=1) as trainer:
        (lane,) = trainer.train_lanes([(SETTING, 0)], False, None)
        return lane, trainer.programs(SETTING).batch_flops


class Noisy(nn.Module):
    @nn.compact
    def __call__(self, x, training):
        x = nn.BatchNorm(use_running_average=not training, axis_name="batch")(nn.Dense(4)(x))
        return nn.Dropout(0.5, deterministic=not training)(x)


@pytest.mark.slow
@pytest.mark.parametrize("build", [layer, Noisy])
def test_the_usual_loss_as_an_objective_trains_the_same_weights_and_state(build):
    ours, theirs = trained(build, objective=usual)[0].weights, trained(build)[0].weights
    jax.tree.map(lambda one, other: np.testing.assert_allclose(one, other, atol=1e-5), ours, theirs)


def test_an_adversarial_pass_and_an_inner_step_count_as_cost():
    def adversarial(predict, batch, key, size=0.1):
        slope = jax.grad(lambda x: predict.loss(predict(x), batch))(batch.x)
        return predict.loss(predict(batch.x + size * jnp.sign(slope)), batch)

    def inner_step(predict, batch, key):
        slope = jax.grad(lambda params: predict.loss(predict(batch.x, params), batch))(predict.params)
        return predict.loss(
            predict(batch.x, jax.tree.map(lambda p, g: p - 0.1 * g, predict.params, slope)), batch
        )

    plain, same, *more = (
        trained(**hooks)[1]
        for hooks in ({}, *({"objective": each} for each in (usual, adversarial, inner_step)))
    )
    assert same == plain and min(more) > 1.5 * plain


def test_each_call_draws_its_own_dropout():
    def disagreement(predict, batch, key):
        return jnp.abs(predict(batch.x) - predict(batch.x)).mean()

    assert trained(Noisy, objective=disagreement)[0].diagnostics[0, 0] > 0.01


def test_an_objective_of_the_wrong_shape_is_refused_at_its_line():
    clause = check_shapes(bench.Idea(layer, objective=lambda predict, batch, key: predict(batch.x)), TOY)
    assert "objective" in clause.message and "test_objective.py" in clause.message
