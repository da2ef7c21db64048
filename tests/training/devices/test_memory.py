from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench.core.errors import TooLarge
from bench.training.devices import memory
from bench.training.devices.placement import Placement
from bench.training.programs import Programs
from bench.training.resumable import ResumableTraining
from tests.support import CURVED, SETTING, run, trainer_for

WIDE = replace(CURVED, fixed={"width": 512})
SIZED = {**SETTING, "width": 512}


def scores(trainer):
    (lanes,) = trainer.train([SIZED], range(8))
    return trainer.score(lanes, "test")


@pytest.mark.slow
def test_lanes_run_in_smaller_groups_when_memory_is_short(monkeypatch):
    monkeypatch.setattr("bench.training.devices.placement.CACHED_FLOPS", 10**12)
    eight = Placement(tuple(jax.devices()[:1]), lanes=8)
    with trainer_for(WIDE, placement=eight, epochs=2) as trainer:
        expected, needed = scores(trainer), trainer.programs(SIZED).memory_bytes
    monkeypatch.setenv("BENCH_MEMORY_GB", str(0.7 * needed / 1e9))
    with trainer_for(WIDE, placement=eight, epochs=2) as trainer:
        np.testing.assert_allclose(scores(trainer), expected, rtol=1e-4)
        assert trainer.programs(SIZED).placement.lanes == 4


@pytest.mark.slow
def test_a_call_that_runs_out_of_memory_all_the_same_is_made_smaller(monkeypatch):
    monkeypatch.setattr("bench.training.devices.placement.CACHED_FLOPS", 10**12)
    finish = ResumableTraining._finish_call

    def short_of_memory(self, call):
        if len(call) > most:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return finish(self, call)

    with trainer_for(WIDE, epochs=2) as trainer:
        expected = scores(trainer)
        monkeypatch.setattr(ResumableTraining, "_finish_call", short_of_memory)
        most = trainer.programs(SIZED).placement.lanes - 1
        np.testing.assert_allclose(scores(trainer), expected, rtol=1e-4)
        most = 0
        with pytest.raises(TooLarge, match=r"ran out of memory\. Lower protocol\.batch_size"):
            scores(trainer)


@pytest.mark.slow
def test_a_call_that_the_compiler_refuses_is_made_smaller(monkeypatch):
    needed = Programs._needed_bytes

    def refusing(self):
        if self.placement.lanes > 2:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: XLA:TPU compile permanent error")
        return needed(self)

    monkeypatch.setattr(Programs, "_surely_fits", lambda self: False)
    monkeypatch.setattr(Programs, "_needed_bytes", refusing)
    with trainer_for(CURVED, placement=Placement(tuple(jax.devices()[:1]), lanes=8)) as trainer:
        trainer.programs(SETTING).fit()
        assert trainer.programs(SETTING).placement.lanes == 2


@pytest.mark.slow
def test_a_model_that_cannot_fit_is_refused_before_any_training(monkeypatch):
    def apply(scale, x):
        spread = jnp.tanh(scale * x[0, 0] * jnp.arange(2.0**19))
        square = jnp.outer(spread, spread)
        return x + jnp.tanh(square @ square).mean()

    monkeypatch.setattr(ResumableTraining, "finish", lambda *given: pytest.fail("It trained."))
    with pytest.raises(
        TooLarge, match=r"Training vast .* needs about [\d.,]+ TB .* Lower protocol"
    ) as refusal:
        run(bench.Idea(lambda: bench.Model(lambda key, x: jnp.ones(()), apply), name="vast"))
    assert refusal.value.needed_bytes >= 16 * 4 * 2**38  # a batch of the outer products


def test_data_that_cannot_fit_is_refused():
    with pytest.raises(TooLarge, match=r"The data of toy needs about 64 TB .* protocol\.n_train"):
        run(protocol={"name": "vast", "n_train": 2 * 10**9}, seeds=1000)  # 1,000 seeds of 32 bytes an example


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/slurm/job/step", "slurm/job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_job_s_quota_limits_the_memory(tmp_path, monkeypatch, membership, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(membership + "\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    assert memory.limit_of_host() == 800_000
