"""Optax's optimisers as users write them, against loops that follow Optax's own docs."""

import inspect
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from optax import contrib

import bench
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.checks.contract import dry_run
from bench.experiment.controls.recipes import changes_of, recipe_of
from bench.training import lane
from bench.training.optimizer import NAMED
from bench.training.trainer import job_for
from tests.support import CURVED, LINEAR, SETTING, TOY, layer, trainer_for

RATE, STEPS = SETTING["lr"], 7
CONSTANT = bench.Protocol(warmup=0, decay=False, clip=None)
# Values for the arguments that have no default, by name.
NEEDED = {
    **dict.fromkeys(("base_optimizer", "fast_optimizer", "optimizer", "opt", "inner"), optax.adam),
    "adv_optimizer": lambda lr: optax.chain(contrib.normalize(), optax.sgd(0.01)),
    **dict.fromkeys(("sync_period", "every_k_schedule", "max_consecutive_errors"), lambda lr: 2),
    **dict.fromkeys(("slow_step_size", "l2_norm_clip", "noise_multiplier"), lambda lr: 0.5),
    **dict.fromkeys(("learning_rate", "max_learning_rate"), lambda lr: lr),
    "key": lambda lr: 0,
}


def optimisers():
    """Whatever takes a learning rate or another optimiser, and needs nothing particular to a model."""
    for module in (optax, contrib):
        for name, maker in inspect.getmembers(module, callable):
            if name.startswith(("_", "scale_by")) or name.endswith("State") or inspect.isbuiltin(maker):
                continue
            if not getattr(getattr(maker, "func", maker), "__module__", "").startswith("optax."):
                continue
            parameters = inspect.signature(maker).parameters
            required = {key for key, each in parameters.items() if each.default is each.empty}
            given = required | (set(parameters) & {"learning_rate", "max_learning_rate", "key"})
            has_rate = any("learning_rate" in key for key in given)
            if has_rate or (given <= set(NEEDED) and any(NEEDED[key] is optax.adam for key in given)):
                yield pytest.param(name, maker, given, id=name)


def test_inspection_finds_the_optimisers():
    names = {each.id for each in optimisers()}
    assert {"adam", "nadamw", "lbfgs", "polyak_sgd", "lookahead", "MultiSteps", "sam", "sophia"} < names
    assert len(names) > 50


@pytest.mark.slow
@pytest.mark.parametrize(("name", "maker", "given"), list(optimisers()))
def test_each_optimiser_trains_or_is_refused_with_its_reason(name, maker, given):
    def optimizer(lr):
        return maker(**{key: NEEDED[key](lr) for key in given})

    job, one_lane = dry_run.small_job(bench.Idea(layer, optimizer=optimizer), TOY, SETTING)
    arguments = TOY.source, one_lane, dry_run.examples_of(TOY)
    if name == "dpsgd":
        with pytest.raises(bench.InputError, match=r"dpsgd.*each example's own gradient"):
            dry_run.quickly(dry_run.train, job)(*arguments)
        return
    _, last, diagnostics = dry_run.quickly(dry_run.train, job)(*arguments)
    assert diagnostics[-1, 0] < diagnostics[0, 0]
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(last.weights))


def loop(optimizer, params, loss, extras=lambda *_: {}, at=lambda params: params):
    @jax.jit
    def step(params, state):
        value, gradients = jax.value_and_grad(loss)(at(params))
        updates, state = optimizer.update(gradients, state, params, **extras(value, gradients, loss))
        return optax.apply_updates(params, updates), state

    state = optimizer.init(params)
    for _ in range(STEPS):
        params, state = step(params, state)
    return params, state


def given(extras):
    return lambda optimizer, params, loss: loop(optimizer, params, loss, extras)[0]


def schedule_free_loop(*arguments):
    params, state = loop(*arguments)
    return contrib.schedule_free_eval_params(state, params)


def lookahead_loop(optimizer, params, loss):
    both = optax.LookaheadParams.init_synced(params)
    return loop(optimizer, both, loss, at=lambda both: both.fast)[0].slow


def sam(lr, **options):
    return contrib.sam(optax.adam(lr), optax.chain(contrib.normalize(), optax.sgd(0.1)), **options)


WITH_VALUE = given(lambda value, *_: {"value": value})
UNUSUAL = {
    "schedule-free": (contrib.schedule_free_adamw, schedule_free_loop),
    "lookahead": (lambda lr: optax.lookahead(optax.adam(lr), 3, 0.5), lookahead_loop),
    "opaque SAM": (
        lambda lr: sam(lr, opaque_mode=True),
        given(lambda _, __, loss: {"grad_fn": jax.grad(lambda params, _: loss(params))}),
    ),
    "SAM, before its ascent": (sam, lambda *arguments: loop(*arguments)[1].cache),
    "L-BFGS": (
        lambda lr: optax.lbfgs(),
        given(lambda value, grad, loss: {"value": value, "grad": grad, "value_fn": loss}),
    ),
    "Sophia": (lambda lr: contrib.sophia(lr), given(lambda _, __, loss: {"obj_fn": loss})),
    "Polyak": (lambda lr: optax.polyak_sgd(lr), WITH_VALUE),
    "plateau": (
        lambda lr: optax.chain(optax.sgd(lr), contrib.reduce_on_plateau(0.5, patience=1, rtol=0.5)),
        WITH_VALUE,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", UNUSUAL)
def test_the_weights_are_those_of_a_plain_optax_loop(name):
    make, plain_loop = UNUSUAL[name]
    protocol = replace(CONSTANT, clip=1.0) if name == "L-BFGS" else CONSTANT  # which is never clipped
    idea = bench.Idea(layer, optimizer=lambda lr: make(lr))
    with trainer_for(idea, protocol=protocol, epochs=STEPS, n_train=16) as trainer:
        first, ((last,),) = trainer.untrained(SETTING, 0), trainer.train([SETTING], [0])
        x, y, _ = trainer.data.examples(0, "train")

    def loss(params):
        hidden = jnp.tanh(x[:, -1] @ params["model"][:-1] + params["model"][-1])
        return jnp.mean((hidden @ params["head"]["kernel"] + params["head"]["bias"] - y) ** 2)

    expected = plain_loop(make(RATE), jax.tree.map(jnp.asarray, first.weights.params), loss)
    assert np.abs(expected["model"] - first.weights.params["model"]).max() > 1e-3
    jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=2e-4), last.weights.params, expected)


def rates_taken(wrap, inner=optax.sgd):
    """By a parameter whose gradient is always 1, in 16 steps of a schedule that counts them."""
    idea = bench.Idea(
        layer, optimizer=lambda lr: wrap(inner(lr)), schedule=lambda steps: lambda step: step + 1.0
    )
    job, one_lane = job_for(idea, {**SETTING, "lr": 1.0}, TOY, CONSTANT, TOY.budget)
    optimizer = job.optimizer(one_lane, params := jnp.zeros(1))

    def step(state, number):
        updates, state = optimizer.update(jnp.ones(1), state, params, number, lane.Objective(0.0, sum, abs))
        return state, -updates[0]

    return jax.lax.scan(step, optimizer.init(params), jnp.arange(16))[1].tolist()


def test_accumulation_goes_through_the_whole_schedule():
    assert rates_taken(lambda sgd: optax.MultiSteps(sgd, 4))[3::4] == [1, 5, 9, 13]
    nested = rates_taken(lambda sgd: optax.chain(optax.MultiSteps(sgd, 8).gradient_transformation()))
    assert nested[7::8] == [1, 9]


def test_an_optimiser_that_takes_a_number_follows_the_schedule_too():
    assert rates_taken(lambda scale: scale, lambda lr: optax.scale(-lr)) == list(range(1, 17))


def test_further_gradients_count_as_cost():
    def flops(optimizer):
        with trainer_for(bench.Idea(layer, optimizer=optimizer)) as trainer:
            return trainer.programs(SETTING).step_flops

    assert flops(lambda lr: sam(lr, opaque_mode=True)) / flops(lambda lr: optax.adam(lr)) > 1.8


def test_a_part_of_the_parameters_can_be_schedule_free():
    def optimizer(lr):
        labels = {"encoder": "plain", "model": "free", "head": "plain"}
        return optax.partition({"free": contrib.schedule_free_sgd(lr), "plain": optax.sgd(lr)}, labels)

    job, one_lane = dry_run.small_job(bench.Idea(layer, optimizer=optimizer), TOY, SETTING)
    _, last, _ = dry_run.quickly(dry_run.train, job)(TOY.source, one_lane, dry_run.examples_of(TOY))
    scored, training = last.weights.params, last.optimizer.params
    np.testing.assert_array_equal(scored["head"]["kernel"], training["head"]["kernel"])
    assert np.abs(scored["model"] - training["model"]).max() > 1e-4


@pytest.mark.parametrize("name", NAMED)
def test_the_protocol_s_optimiser_trains_both_arms(name):
    plan = make_plan(CURVED, TOY, baseline=LINEAR, protocol={"optimizer": name})
    assert changes_of(plan) == ["model"]
    assert recipe_of(plan, plan.baseline, {}).optimizer.lower().startswith(name)
    job, one_lane = dry_run.small_job(CURVED, TOY, {"lr": 0.01})
    job = replace(job, protocol=plan.protocol)
    _, last, diagnostics = dry_run.quickly(dry_run.train, job)(TOY.source, one_lane, dry_run.examples_of(TOY))
    assert diagnostics[-1, 0] < 0.9 * diagnostics[0, 0]
    state = {
        "adamw": "ScaleByAdamState",
        "muon": "MuonState",
        "lion": "ScaleByLionState",
        "sgd": "TraceState",
    }
    assert state[name] in str(jax.tree.structure(last.optimizer))
