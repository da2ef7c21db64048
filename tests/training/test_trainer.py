import os
import signal
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import bench
from bench.core import catalog
from bench.core.track import Batch
from bench.experiment.fingerprint import identity
from bench.training import lane, programs, resumable
from bench.training.data import Stream, batch_at, score_split
from bench.training.devices import placement
from bench.training.devices.placement import Placement
from tests.support import CURVED, SETTING, TOY, layer, run, trainer_for

SEEDS = range(8)


def assert_same_weights(actual, expected, tolerance=1e-5):
    for mine, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=tolerance)


def test_eight_seeds_in_one_call_equal_eight_plain_optax_runs(optimised):
    """The reference shares the model and the data, and has its own loop, schedule and optimiser."""
    idea = replace(catalog.load_idea("model", "rnn_small"), fixed={"width": 8})
    setting = {"lr": 0.01, "weight_decay": 0.1, "width": 8}
    with trainer_for(idea, epochs=3, n_train=56) as trainer:
        (together,) = trainer.train([setting], SEEDS)
        predictor = trainer.programs(setting).job.predictor(trainer.lane(setting, 0))
        steps = 3 * 4  # three batches of 16 and one of 8; the first step is all the warm-up
        rates = np.array([0.01, *(0.005 + 0.005 * np.cos(np.pi * np.arange(steps - 1) / (steps - 1)))])
        optimizer = optax.chain(
            optax.clip_by_global_norm(1.0), optax.adamw(lambda at: jnp.array(rates)[at], weight_decay=0.1)
        )

        @jax.jit
        def step(weights, state, x, y):
            gradients = jax.grad(lambda w: jnp.mean((predictor.predict(w, x) - y) ** 2))(weights)
            updates, state = optimizer.update(gradients, state, weights)
            return optax.apply_updates(weights, updates), state

        for seed in SEEDS:
            x, y, _ = trainer.data.examples(seed, "train")
            weights = jax.jit(predictor.init)(Stream.WEIGHTS.key(seed), x[0])
            state = optimizer.init(weights)
            for epoch in range(3):
                for rows in np.split(np.asarray(lane.epoch_order(seed, epoch, 56)), [16, 32, 48]):
                    weights, state = step(weights, state, x[rows], y[rows])
            assert_same_weights(together[seed].weights, weights)


def test_all_eight_seeds_advance_in_one_call():
    with trainer_for(CURVED) as trainer:
        counted = []
        trainer.runtime.count_steps = counted.append
        trainer.train([SETTING], SEEDS)
    assert counted[0] == 8 * programs.FIRST_CHUNK_STEPS
    assert sum(counted) == 8 * trainer.data.budget.steps


@pytest.mark.parametrize("layout", [{"lanes": 8}, {"lanes": 1}, {"lanes": 3, "threads": 2}])
def test_a_seed_does_not_depend_on_its_company_or_its_placement(layout):
    with trainer_for(CURVED) as trainer:
        (expected,) = trainer.train([SETTING], SEEDS)
    with trainer_for(CURVED, placement=Placement(tuple(jax.devices()[:1]), **layout)) as trainer:
        _, actual = trainer.train([{**SETTING, "lr": 0.5}, SETTING], [5, 99, 2, 7])
    for at, seed in ((0, 5), (2, 2), (3, 7)):
        assert_same_weights(actual[at].weights, expected[seed].weights, 1e-4)


def test_chunks_change_nothing(monkeypatch):
    with trainer_for(CURVED) as trainer:
        (usual,) = trainer.train([SETTING], SEEDS)
    monkeypatch.setattr(resumable, "CHUNK_SECONDS", 0)
    with trainer_for(CURVED) as trainer:
        (stepwise,) = trainer.train([SETTING], SEEDS)
    assert_same_weights([each.weights for each in stepwise], [each.weights for each in usual], 0)


def test_ctrl_c_stops_training_at_the_next_chunk():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with pytest.raises(KeyboardInterrupt), trainer_for(CURVED) as trainer:
        chunks = []
        trainer.runtime.count_steps = lambda steps: (
            chunks.append(steps),
            os.kill(os.getpid(), signal.SIGINT),
        )
        trainer.train([SETTING], SEEDS)
    assert len(chunks) == 1


def test_eight_seeds_have_eight_initialisations_data_sets_and_orders():
    with trainer_for(CURVED) as trainer:
        weights = {trainer.untrained(SETTING, seed).weights.params["model"].tobytes() for seed in SEEDS}
        data = {
            example.tobytes()
            for seed in SEEDS
            for split in ("train", "validation", "test")
            for example in trainer.data.examples(seed, split).x
        }
    orders = {np.asarray(lane.epoch_order(seed, epoch, 56)).tobytes() for seed in SEEDS for epoch in (0, 1)}
    assert (len(weights), len(data), len(orders)) == (8, 8 * 3 * 128, 16)


@pytest.mark.parametrize(("traced", "architectures"), [(["gain"], 1), ([], 3)])
@pytest.mark.slow
def test_the_step_is_traced_once_per_architecture(monkeypatch, traced, architectures):
    monkeypatch.setattr(identity, "program_hash", lambda *given: "0")  # its trace is not training's
    traces, step = [], lane.step
    monkeypatch.setattr(lane, "step", lambda job, *rest: (traces.append(job.idea.name), step(job, *rest))[1])
    idea = bench.Idea(layer, name="tuned", grid={"gain": [0.5, 1.0, 2.0]}, traced=traced)
    content = run(idea, protocol={"name": "long", "trials": 16, "tuning_seeds": 2}).to_dict()
    assert {trial["cfg"]["gain"] for trial in content["idea"]["sweep"]} == {0.5, 1.0, 2.0}
    assert (traces.count("linear"), traces.count("tuned")) == (1, architectures)


@pytest.mark.parametrize("batch_size", [3, 10, 64])
def test_a_score_does_not_depend_on_the_batch_size(batch_size):
    y = np.arange(10.0, dtype=np.float32)[:, None]
    examples = Batch(jnp.zeros((10, 3, 2)), jnp.array(y), jnp.ones(10))
    score = score_split(TOY, lambda x: jnp.zeros((len(x), 1)), (), examples, batch_size)
    assert score == pytest.approx(28.5)


def test_an_epoch_weighs_each_example_once():
    examples = Batch(jnp.zeros((10, 3, 2)), jnp.arange(10), jnp.ones(10))
    order = lane.epoch_order(0, 0, 10)
    batches = [batch_at(TOY, (), examples, order, number, 4) for number in range(3)]
    assert sorted(int(y) for batch in batches for y in batch.y[batch.weights > 0]) == list(range(10))


class Noisy(nn.Module):
    @nn.compact
    def __call__(self, x, training):
        x = nn.BatchNorm(not training, momentum=0.0, axis_name="batch")(x + 5)
        return nn.Dropout(0.5, deterministic=not training)(x)


@pytest.mark.slow
def test_state_is_carried_and_dropout_acts_in_training_alone():
    frozen = {"lr": 1e-12, "weight_decay": 0.0}
    with trainer_for(bench.Idea(Noisy), epochs=4, batch_size=128) as trainer:
        ((trained,),) = trainer.train([frozen], [0])
        x = trainer.data.examples(0, "train").x
        predictor = trainer.programs(frozen).job.predictor(trainer.lane(frozen, 0))
        outputs = [predictor.apply(trained.weights, x[0], jax.random.key(k), False).y for k in (0, 1)]
    np.testing.assert_allclose(
        trained.weights.state["batch_stats"]["BatchNorm_0"]["mean"], x.mean((0, 1)) + 5, 1e-5
    )
    assert np.ptp(trained.diagnostics[:, 0]) > 1e-3  # the same batch and weights, with new masks
    np.testing.assert_array_equal(*outputs)


@pytest.mark.slow
def test_changes_to_training_take_effect():
    idea = bench.Idea(
        layer,
        optimizer=lambda lr: optax.sgd(lr),
        schedule=lambda steps: lambda step: 1 - step / steps,
        aux_loss=lambda params, intermediates, pull=1e3: pull * params[0, 0],
        after_step=lambda params, step: params.at[1, 1].set(step),
    )
    with trainer_for(idea, protocol=bench.Protocol(clip=None), epochs=1, n_train=64) as trainer:
        setting = {"lr": 1e-3, "weight_decay": 0.0}
        before, ((after,),) = trainer.untrained(setting, 0), trainer.train([setting], [0])
    moved = after.weights.params["model"] - before.weights.params["model"]
    assert moved[0, 0] == pytest.approx(-(1 + 0.75 + 0.5 + 0.25), abs=0.02)
    assert after.weights.params["model"][1, 1] == 3


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("max 100000", 64), (None, 64)])
def test_a_container_s_quota_limits_the_cores(monkeypatch, tmp_path, quota, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.setattr(placement, "CPU_QUOTA", tmp_path / "cpu.max")
    if quota:
        placement.CPU_QUOTA.write_text(quota)
    assert placement.usable_cores() == cores


@pytest.mark.slow
def test_complex_parameters_train_and_count_like_pairs_of_real_ones():
    def model(packed=False):
        def init(key, x):
            real, imaginary = jax.random.normal(key, (2, 2, 4))
            return real + 1j * imaginary if packed else (real, imaginary)

        return bench.Model(init, lambda p, x: jnp.tanh(((x + 1j) @ (p if packed else p[0] + 1j * p[1])).real))

    with trainer_for(bench.Idea(model, optimizer=lambda lr: optax.sgd(lr)), epochs=2) as trainer:
        settings = [{**SETTING, "packed": packed} for packed in (False, True)]
        (pairs,), (packed,) = trainer.train(settings, [0])
        assert [trainer.programs(setting).parameters for setting in settings] == [21, 21]
    np.testing.assert_allclose(packed.diagnostics, pairs.diagnostics, rtol=1e-4)


def test_the_optimiser_on_one_flat_vector_trains_as_it_does_array_by_array(monkeypatch):
    def trained(fewest):
        monkeypatch.setattr("bench.training.updates.FEWEST_FLATTENED", fewest)
        with trainer_for(CURVED) as trainer:
            setting = {"lr": 0.03, "weight_decay": 0.1}
            moments = jax.tree.leaves(trainer.programs(setting).progress.learner.optimizer)
            return trainer.train([setting], [3])[0][0], sum(leaf.ndim > 0 for leaf in moments)

    (flat, vectors), (usual, arrays) = trained(1), trained(100)
    assert vectors == 2 < arrays
    assert_same_weights(flat.weights, usual.weights, 1e-4)
    np.testing.assert_allclose(flat.diagnostics, usual.diagnostics, rtol=1e-3)
