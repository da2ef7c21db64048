"""What is particular to GPUs and TPUs, as far as a CPU can show it."""

import json
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas

import bench
from bench.cli import arguments
from bench.cli.batch import running
from bench.cli.tasks import request_of
from bench.signatures.precision import call_in_float64
from bench.training.compilation.compiler import accepted_options
from bench.training.compilation.identity import _processor, program_hash
from bench.training.devices import gpus
from bench.training.devices.placement import Placement, placement_on
from tests.support import CURVED, ROOT, SETTING, a_win, trainer_for


def test_a_round_of_tuning_is_one_call_unless_a_step_already_fills_the_device():
    one = placement_on((SimpleNamespace(platform="gpu"),))
    assert one.for_step(30_000_000).lanes == 64
    assert [one.for_step(flops).lanes for flops in (2 * 10**9, 10**12)] == [16, 8]
    assert placement_on((SimpleNamespace(platform="gpu"),) * 3).lanes == 66


def test_a_core_takes_as_many_lanes_as_fit_its_cache():
    two = placement_on((SimpleNamespace(platform="cpu"),) * 2)
    assert [two.for_step(flops).lanes for flops in (10**5, 3 * 10**6, 10**9)] == [8, 4, 2]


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


def test_compiler_options_are_found_where_jax_has_no_cpu_backend(monkeypatch):
    local_devices = jax.local_devices

    def without_cpu(backend=None):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return local_devices()

    monkeypatch.setattr(jax, "local_devices", without_cpu)
    options = accepted_options.__wrapped__(xla_gpu_deterministic_ops=True, xla_no_such_option=1)
    assert options == {"xla_gpu_deterministic_ops": True}


def test_jobs_take_turns_on_a_tpu(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setattr(gpus, "DEVICE_FILES", tmp_path)
    monkeypatch.setattr(gpus, "find_spec", lambda name: name == "libtpu")
    assert gpus.usable_tpus() == []
    for chip in range(4):
        (tmp_path / f"accel{chip}").touch()
    pool, order = gpus.GpuPool(gpus.usable_tpus(), tmp_path), []

    def second_job():
        with pool.claim() as environment:
            order.append(environment)

    with pool.claim():
        (second := threading.Thread(target=second_job)).start()
        second.join(0.3)
        order.append("the first ends")
    second.join()
    assert order == ["the first ends", {}]


def test_a_macs_key_in_the_store_has_its_chip_and_not_its_name(monkeypatch):
    def key_on(name, chip):
        monkeypatch.setattr("platform.node", lambda: name)
        monkeypatch.setattr("subprocess.check_output", lambda *_, **__: chip)
        return _processor.__wrapped__()

    monkeypatch.setattr(sys, "platform", "darwin")
    assert (
        key_on("home.local", "Apple M2") == key_on("dhcp-17", "Apple M2") != key_on("home.local", "Apple M3")
    )


def test_a_batch_leaves_a_report_from_a_gpu_for_its_worker_to_recognise(tmp_path):
    """The supervising process traces on the CPU, where a model may take another branch."""
    given = arguments.parse(["-m", "+idea=min_gru", f"out={tmp_path}"])
    request, content = request_of(given), a_win().to_dict()
    (folder := tmp_path / request.tasks[0].place).mkdir(parents=True)

    def checked_after_a_run_on(platform):
        content["provenance"]["device"]["platform"] = platform
        (folder / "bench_report.json").write_text(json.dumps(content))
        running._check(given, request)

    checked_after_a_run_on("gpu")
    with pytest.raises(bench.InputError, match="different experiment"):
        checked_after_a_run_on("cpu")
