"""A stored lane is served exactly when training it again would give the same numbers."""

import errno
import os
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import bench
from bench.training import cache, resumable
from tests.support import CURVED, LINEAR, SETTING, TOY, curved, layer, run, trainer_for

STEPS = TOY.budget.steps


def train(idea=CURVED, seeds=range(8), setting=SETTING, keep_results=True, **options):
    """The lanes' numbers, and how many steps were computed for them."""
    with trainer_for(idea, keep_results=keep_results, **options) as trainer:
        (lanes,) = trainer.train([setting], seeds, curve=True)
    numbers = [
        ([leaf.tobytes() for leaf in jax.tree.leaves((lane.weights, lane.diagnostics))], lane.validation)
        for lane in lanes
    ]
    return numbers, trainer.runtime.steps


def test_more_seeds_train_only_the_new_ones_and_give_the_same_bits():
    assert train(seeds=[1, 4, 6])[1] == 3 * STEPS
    numbers, steps = train(seeds=range(16))
    assert steps == 13 * STEPS
    assert numbers == train(seeds=range(16), keep_results=False)[0]


def test_the_baseline_is_tuned_once_for_all_ideas():
    first = run(match="none", ablate=False).to_dict()
    second = run(replace(CURVED, name="steep", fixed={"gain": 2.0}), match="none", ablate=False).to_dict()
    assert second["timing"]["steps"] == first["timing"]["steps"] / 2
    assert second["baseline"]["per_seed"] == first["baseline"]["per_seed"]
    assert second["idea"]["per_seed"] != first["idea"]["per_seed"]


@pytest.mark.slow
def test_cache_false_neither_writes_nor_reads(disk_cache):
    steps = run(LINEAR, baseline=CURVED, match="none").to_dict()["timing"]["steps"]
    stored = {path: status.st_mtime_ns for path, status in disk_cache.files().items()}
    assert run(LINEAR, baseline=CURVED, match="none", cache=False).to_dict()["timing"]["steps"] == steps
    assert {path: status.st_mtime_ns for path, status in disk_cache.files().items()} == stored


def test_a_new_name_or_other_source_text_is_the_same_model():
    train(LINEAR)
    assert train(bench.Idea(lambda: layer(squash=False), name="renamed"))[1] == 0


TABLE = np.ones(3000, np.float32)
HELPERS = {"squash": jnp.tanh}


def dependent():
    plain = layer(squash=False)
    return bench.Model(
        plain.init, lambda p, x: HELPERS["squash"](plain.apply(p, x)) * (x[0, 0] * TABLE).mean()
    )


DEPENDENT = bench.Idea(dependent)
SHIFTED = replace(TOY, generate=lambda *given: curved(*given)._replace(weights=jnp.arange(128.0)))


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setitem(HELPERS, "squash", jnp.sin),
        lambda patch: patch.setitem(globals(), "TABLE", np.where(np.arange(3000) == 1500, 99, TABLE)),
        lambda patch: {"track": SHIFTED},
        lambda patch: {"setting": {**SETTING, "weight_decay": 0.1}},
        lambda patch: {"protocol": bench.Protocol(clip=0.01)},
        lambda patch: patch.setenv("NVIDIA_TF32_OVERRIDE", "0"),
    ],
    ids=["helper", "constant", "data", "value", "protocol", "environment"],
)
def test_whatever_can_change_a_result_trains_again(change, monkeypatch):
    train(DEPENDENT)
    assert train(DEPENDENT, **change(monkeypatch) or {})[1] == 8 * STEPS


def test_another_initialisation_alone_trains_again():
    train()
    halved = bench.Model(lambda key, x: layer().init(key, x) / 2, layer().apply)
    assert train(bench.Idea(lambda: halved))[1] == 8 * STEPS


@pytest.mark.slow
def test_reading_another_of_the_same_arguments_is_another_model():
    """JAX drops unused arguments unless told otherwise, and the two programs then have one text."""
    first, second = (
        train(bench.Idea(build, traced=["a", "b"]), seeds=[0], epochs=1)[0]
        for build in (lambda a=0.1, b=3.0: layer(gain=a), lambda a=0.1, b=3.0: layer(gain=b))
    )
    assert first != second


def test_a_model_that_calls_back_into_python_is_never_stored(disk_cache):
    def scale(params, step):
        return params * jax.pure_callback(lambda: np.float32(1), jnp.float32(0), vmap_method="sequential")

    with pytest.warns(match="curved is not stored"):
        train(replace(CURVED, after_step=scale), seeds=[0], epochs=1)
    assert not disk_cache.files()


def test_damaged_entries_are_trained_again_and_repaired(disk_cache):
    numbers, _ = train()
    cut, flipped, emptied, foreign, *_ = disk_cache.files()
    cut.write_bytes(cut.read_bytes()[:-5])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"?")
    emptied.write_bytes(b"")
    disk_cache.write(foreign.name, b'{"store_version": 99}\n')
    assert train() == (numbers, 4 * STEPS)
    assert train() == (numbers, 0)


NOISY = replace(CURVED, optimizer=lambda lr: optax.chain(optax.add_noise(0.01, 0.5, key=0), optax.adam(lr)))


@pytest.mark.parametrize(("idea", "ending"), [(CURVED, KeyboardInterrupt), (NOISY, SystemExit)])
@pytest.mark.slow
def test_a_trial_goes_on_from_its_checkpoint(monkeypatch, idea, ending):
    """Ctrl-C saves at once. SystemExit stands for a kill, which leaves the last periodic checkpoint."""
    monkeypatch.setattr(resumable, "CHUNK_SECONDS", 0)
    monkeypatch.setattr(resumable, "CHECKPOINT_SECONDS", 0 if ending is SystemExit else 1e9)
    with trainer_for(idea, keep_results=True) as trainer:
        counted = []

        def end_at_step_31(steps):
            counted.append(steps)
            if sum(counted) == 8 * 31:
                raise ending

        trainer.runtime.count_steps = end_at_step_31
        with pytest.raises(ending):
            trainer.train([SETTING], range(8), curve=True)
    numbers, steps = train(idea, range(10))
    assert steps == 10 * STEPS - 8 * 30
    assert numbers == train(idea, range(10), keep_results=False)[0]


def test_a_full_disk_is_said_and_loses_only_what_it_could_not_hold(disk_cache, monkeypatch):
    train(seeds=range(3))

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.warns(match="No space left"):
        patch.setattr(cache.os, "fsync", full)
        numbers, _ = train()
    assert len(disk_cache.files()) == 3
    assert train() == (numbers, 5 * STEPS)


def test_a_score_is_measured_once_for_the_same_weights_and_data(monkeypatch):
    with trainer_for(CURVED, keep_results=True, epochs=1) as trainer:
        lanes = trainer.train([SETTING], [0, 1])[0]
        scores = trainer.score(lanes, "test")
        assert scores != trainer.score(lanes, "validation")
        swapped = [replace(lanes[0], weights=lanes[1].weights), lanes[1]]
        assert np.equal(trainer.score(swapped, "test"), scores).tolist() == [False, True]
        monkeypatch.setattr(trainer, "_call", None)
        assert trainer.score(lanes, "test") == scores
