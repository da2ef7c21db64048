"""The first bad step of a lane that diverged, and the parameter at fault."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import bench
from bench.training.faults import Fault
from tests.support import SETTING, layer, trainer_for

SHORT = {"epochs": 3, "n_train": 128}  # 24 steps


def scaled(function, start, names=("scale",), dtype=jnp.float32):
    """A layer whose output is multiplied by a function of each named parameter, between two others."""

    def init(key, x):
        own = {name: jnp.full(8, start, dtype) for name in names}
        return {"before": layer().init(key, x), **own, "then": jnp.eye(8)}

    def apply(params, x):
        hidden = layer().apply(params["before"], x)
        for name in names:
            hidden = hidden * function(params[name])
        return hidden @ params["then"]

    return lambda: bench.Model(init, apply)


def setting_to(names, value_at):
    def after_step(params, step):
        return {**params, **{name: jnp.full_like(params[name], value_at(step + 1)) for name in names}}

    return after_step


def fault_of(idea, setting=SETTING, **options):
    with trainer_for(idea, **SHORT, **options) as trainer:
        ((lane,),) = trainer.train([setting], [0])
        return trainer.first_fault(lane), lane


@pytest.mark.parametrize("options", [{}, {"ema": 0.9}])
def test_a_root_of_a_parameter_that_turns_negative_is_found_though_all_are_spoiled(options):
    # After 6 steps it is 0.55 - 0.6, so the seventh takes the root of a negative number.
    falling = setting_to(["scale"], lambda done: 0.55 - 0.1 * done)
    fault, lane = fault_of(bench.Idea(scaled(jnp.sqrt, 0.55), after_step=falling, **options))
    assert fault == Fault(7, "model/scale")
    assert np.isnan(lane.weights.params["head"]["bias"]).all()


def test_a_stored_lane_has_the_same_fault():
    idea = bench.Idea(scaled(jnp.sqrt, 0.001))
    fresh, lane = fault_of(idea, keep_results=True)
    with trainer_for(idea, keep_results=True, **SHORT) as trainer:
        ((stored,),) = trainer.train([SETTING], [0])
        assert (trainer.runtime.steps, trainer.first_fault(stored)) == (0, fresh)
    assert fresh == Fault(1 + np.isnan(lane.diagnostics[:, 0]).argmax(), "model/scale")


def test_of_two_with_the_same_fault_the_first_is_named():
    names = ("scale_1", "scale_2")
    falling = setting_to(names, lambda done: 0.25 - 0.1 * done)
    assert fault_of(bench.Idea(scaled(jnp.log, 0.25, names), after_step=falling))[0] == Fault(
        4, "model/scale_1"
    )


@pytest.mark.parametrize(("start", "dtype"), [(0.0, jnp.float32), (-1.0, jnp.bfloat16)])
def test_a_parameter_that_starts_outside_its_domain(start, dtype):
    assert fault_of(bench.Idea(scaled(jnp.sqrt, start, dtype=dtype)))[0] == Fault(1, "model/scale")


def test_an_overflow_that_one_parameter_causes():
    rising = setting_to(["scale"], lambda done: 4.0 * done)
    assert fault_of(bench.Idea(scaled(jnp.exp, 0.0), after_step=rising))[0].parameter == "model/scale"


@pytest.mark.parametrize("step", [5, 24])
def test_a_hook_that_spoils_a_parameter(step):
    spoiling = setting_to(["scale"], lambda done: jnp.where(done < step, 1, jnp.nan))
    assert fault_of(bench.Idea(scaled(abs, 1.0), after_step=spoiling))[0] == Fault(step, "model/scale")


def test_an_optimiser_that_divides_by_a_gradient_of_zero():
    def optimizer(lr):
        return optax.stateless_with_tree_map(lambda gradient, _: -0.01 * gradient / jnp.abs(gradient).max())

    idea = bench.Idea(scaled(jax.lax.stop_gradient, 1.0), optimizer=optimizer)
    assert fault_of(idea)[0] == Fault(1, "model/scale")


def test_no_parameter_is_blamed_for_a_rate_that_is_too_high():
    idea = bench.Idea(scaled(abs, 1.0), optimizer=lambda lr: optax.sgd(lr))
    with trainer_for(idea, protocol=bench.Protocol(clip=None), **SHORT) as trainer:
        for lanes in trainer.train([{**SETTING, "lr": lr} for lr in (3.0, 30.0, 1e4, 1e12)], [0, 1]):
            for lane in lanes:
                step = 1 + np.isfinite(lane.diagnostics).all(1).argmin()
                assert trainer.first_fault(lane) == Fault(step, None)


def test_no_parameter_is_blamed_for_bad_data():
    assert fault_of(bench.Idea(layer, augment=lambda key, x, y: (jnp.log(x), y)))[0] == Fault(1, None)


def test_a_sound_lane_runs_nothing():
    with trainer_for(bench.Idea(layer), **SHORT) as trainer:
        ((lane,),) = trainer.train([SETTING], [0])
        trainer.programs = None
        assert trainer.first_fault(lane) is None
