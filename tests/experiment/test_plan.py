import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import optax
import pytest

import bench
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.fingerprint.identity import experiment_id
from bench.experiment.fingerprint.source_hashes import object_hashes
from bench.experiment.tuning.space import space_for
from bench.tracks import dynamics
from tests.support import BOUNDED, CURVED, LINEAR, TOY, layer

LION = bench.Idea(optimizer=lambda lr: optax.lion(lr))


def plan(idea=CURVED, **options):
    return make_plan(idea, TOY, **{"baseline": LINEAR, **options})


def test_an_idea_without_a_model_keeps_what_it_does_not_change_and_finds_its_own_rate():
    baseline = bench.Idea(
        layer,
        optimizer=lambda lr, momentum=0.9: optax.sgd(lr, momentum),
        aux_loss=lambda params, intermediates, pull=0.0: pull * params.sum(),
        grid={"momentum": [0.0, 0.9], "pull": [0.0, 1.0]},
        fixed={"lr": 0.5, "width": 4},
    )
    idea = plan(LION, baseline=baseline).idea
    assert (idea.build, idea.aux_loss, idea.optimizer) == (layer, baseline.aux_loss, LION.optimizer)
    assert (idea.grid, idea.fixed) == ({"pull": (0.0, 1.0)}, {"width": 4})


def test_the_user_s_weight_decays_reach_every_arm_that_has_one():
    sweep = {"weight_decay": [0.3, 0.5]}
    own, lion = plan(replace(CURVED, grid={"weight_decay": [1, 2]}), sweep=sweep), plan(LION, sweep=sweep)
    assert space_for(own.idea, own.backend.sweep).axes == {"weight_decay": (0.3, 0.5)}
    assert space_for(lion.idea, lion.backend.sweep).first == {"weight_decay": 0}


def test_a_moved_bound_or_another_bound_argument_is_another_experiment():
    ideas = [
        CURVED,
        replace(CURVED, signatures=[replace(BOUNDED, high=2.0)]),
        *(replace(CURVED, build=functools.partial(layer, gain=gain)) for gain in (2.0, jnp.sin, jnp.cos)),
    ]
    assert len({experiment_id(plan(idea)) for idea in ideas}) == 5
    assert experiment_id(plan(replace(CURVED))) == experiment_id(plan())


def test_objects_from_one_source_are_told_apart_by_the_values_that_they_read():
    def scaled(gain):
        return bench.Track.from_function(lambda key: (x := jax.random.normal(key, (2, 1)), gain * x.sum()))

    def baseline(gain):
        return bench.Idea(lambda: layer(gain=gain), name="layer")

    tracks = [dynamics.track(), dynamics.track(damping=0), scaled(1.0), scaled(jnp.array(2.0)), scaled(1.0)]
    hashes = [object_hashes(make_plan("mlp", track))["track"] for track in tracks]
    assert [hashes.index(each) for each in hashes] == [0, 1, 2, 3, 2]
    ids = [experiment_id(plan(baseline=baseline(gain))) for gain in (1.0, 2.0, 1.0)]
    assert ids[0] == ids[2] != ids[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"idea": replace(LION, fixed={"weight_decay": 0.1})}, "takes no weight_decay"),
        ({"protocol": {"name": "quik", "epochs": 3}}, "Did you mean 'quick'"),
        ({"protocol": {"name": "v1", "trials": 3}}, "no effect under v1"),
        ({"margin": 5}, "write 0.05"),
    ],
)
def test_a_setting_that_would_be_ignored_or_misread_is_refused(options, message):
    with pytest.raises(bench.InputError, match=message):
        plan(**options)
