"""What is particular to GPUs and TPUs, as far as a CPU can show it."""

import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas

import bench
from bench.signatures.precision import call_in_float64
from bench.training.compilation.identity import program_hash
from bench.training.devices import gpus
from bench.training.devices.placement import Placement, placement_on
from tests.support import CURVED, ROOT, SETTING, a_win, trainer_for


def test_a_round_of_tuning_is_one_call_unless_a_step_already_fills_the_device():
    one = placement_on((SimpleNamespace(platform="gpu"),))
    assert (one.for_step(30_000_000).lanes, one.block) == (64, 64)
    assert [one.for_step(flops).lanes for flops in (2 * 10**9, 10**12)] == [16, 8]
    assert placement_on((SimpleNamespace(platform="gpu"),) * 3).lanes == 66


@pytest.mark.parametrize("curve", [False, True])
def test_chunks_of_a_fixed_length_train_as_those_of_any_length(monkeypatch, curve):
    def trained():
        with trainer_for(CURVED, epochs=7, n_train=75) as trainer:  # 35 steps, in chunks of 5 or fewer
            return trainer.train([SETTING], [3], curve)[0][0]

    expected = trained()
    monkeypatch.setattr(Placement, "is_accelerator", True)
    monkeypatch.setattr("bench.training.programs.CHUNK_STEPS", 4)
    actual = trained()
    np.testing.assert_allclose(actual.diagnostics, expected.diagnostics, rtol=1e-4)
    np.testing.assert_allclose(actual.weights.params["model"], expected.weights.params["model"], atol=1e-5)
    assert actual.validation == pytest.approx(expected.validation, rel=1e-4)


@pytest.mark.slow
@pytest.mark.skipif(bool(gpus.visible_gpus()), reason="this machine has a GPU")
def test_a_run_that_asks_for_a_gpu_does_not_train_on_the_cpu(tmp_path):
    environment = os.environ | {"JAX_PLATFORMS": "cuda", "PYTHONPATH": str(ROOT)}
    words = [sys.executable, "-m", "bench", "+idea=mlp", "protocol=quick"]
    done = subprocess.run(words, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "JAX_PLATFORMS asks for cuda" in done.stderr) == (2, True)
    assert not list(tmp_path.rglob("*.json"))


def test_a_summary_names_its_device():
    content = a_win().to_dict()
    assert "on the CPU" in " ".join(str(a_win()).split())
    content["provenance"]["device"] |= {"platform": "gpu", "kind": "NVIDIA H100", "count": 2}
    assert "on 2 × NVIDIA H100" in " ".join(str(bench.Report(content)).split())


def test_jobs_on_one_machine_each_hold_a_gpu_of_their_own(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    pool = gpus.GpuPool(["4", "6"], tmp_path)
    with pool.claim() as first:
        with pool.claim() as second:
            assert (first, second) == ({gpus.VISIBLE: "4"}, {gpus.VISIBLE: "6"})
        with pool.claim() as third:
            assert third == second
    with gpus.GpuPool([], tmp_path).claim() as none:
        assert none == {}


@pytest.mark.parametrize(
    ("variables", "share"),
    [
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x2)", "SLURM_LOCALID": "0"}, [0, 1, 2, 3]),
        ({"SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_LOCALID": "1"}, [2, 3]),
        ({"SLURM_STEP_TASKS_PER_NODE": "2,1", "SLURM_LOCALID": "1"}, None),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_RANK": "3"}, [3]),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_RANK": "3", gpus.VISIBLE: "7"}, [0]),
        ({}, None),
    ],
)
def test_a_host_s_processes_share_all_of_its_gpus(monkeypatch, variables, share):
    monkeypatch.setattr(os, "environ", {gpus.VISIBLE: "0,1,2,3"} | variables)
    assert gpus.share_of_host() == share


def test_a_pallas_kernel_is_measured_on_the_cpu():
    def double(source, target):
        target[...] = 2 * source[...]

    def model(x):
        return jnp.sin(pallas.pallas_call(double, out_shape=jax.ShapeDtypeStruct(x.shape, jnp.float32))(x))

    x = np.linspace(0, 1, 8)
    assert program_hash(model, x.astype("f")) is None
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(lambda x: call_in_float64(model, x))(x), np.sin(2 * x), rtol=1e-6)
