"""Checks the kit on this machine's GPU, and prints a table for docs/results.md.

    pip install -e ".[cuda12,speed]"
    python studies/gpu.py

It runs the main job, compares its scores with the CPU's, resumes a killed batch, and times a step at 64
lanes against 1, and against PyTorch. A part that fails is reported in its row, and the others still run.
`--without-gpu` rehearses all of that on the CPU.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# This process and its children share the GPU, of which each would otherwise take 75%.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np

import bench
from bench.core import catalog
from bench.training.data import Data
from bench.training.devices.placement import Placement, ask_for_one_device_per_core
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

KIT = [sys.executable, "-m", "bench"]
MAIN = ["+idea=symplectic", "track=dynamics"]
# At a high rate training is chaotic, and would magnify the last bits in which devices differ.
STABLE = ["idea.lr=0.003", "model.lr=0.003", "idea.step=0.5", "sweep.weight_decay=[0]"]
AGREEMENT = 0.01
BATCH = ["-m", "+idea=min_gru,mlp", "protocol=quick"]  # min_gru has a branch for accelerators
SETTING = {"lr": 0.003, "weight_decay": 0.01}


class Failed(Exception):
    """A check whose result is wrong."""


def environment(scratch: Path, name: str, **more: str) -> dict[str, str]:
    return os.environ | {"BENCH_CACHE_DIR": str(scratch / f"{name}-cache"), **more}


def printed_by(words: list[str], variables: dict[str, str] | None = None) -> str:
    done = subprocess.run(words, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise Failed(" ".join(done.stderr.split())[-400:])
    return done.stdout


def run(scratch: Path, name: str, *words: str, **variables: str) -> Any:
    """The JSON of a command that has its own cache and folder, both known by `name`."""
    command = [*KIT, *words, f"out={scratch / name}", "--json"]
    return json.loads(printed_by(command, environment(scratch, name, **variables)))


def scores_of(report: Any) -> list[list[float]]:
    return [report[arm]["per_seed"] for arm in ("baseline", "idea")]


def main_job(scratch: Path) -> str:
    began, report = time.perf_counter(), run(scratch, "main", *MAIN)
    seconds, timing = time.perf_counter() - began, report["timing"]
    if (platform := report["provenance"]["device"]["platform"]) != jax.default_backend():
        raise Failed(f"it trained on the {platform}")
    phases = f"{timing['compile_s']:.0f} s compiling, {timing['train_s']:.0f} s training"
    return f"{seconds:.0f} s ({phases}); {report['practical_verdict']}"


def agreement(scratch: Path) -> str:
    here = scores_of(run(scratch, "here", *MAIN, *STABLE))
    on_cpu = scores_of(run(scratch, "cpu", *MAIN, *STABLE, JAX_PLATFORMS="cpu"))
    gap = np.abs(np.divide(here, on_cpu) - 1).max()
    if not gap <= AGREEMENT:
        raise Failed(f"test scores differ by up to {gap:.1e} of their size")
    return f"test scores differ by at most {gap:.1e} of their size"


def resumed_batch(scratch: Path) -> str:
    command, variables = [*KIT, *BATCH, f"out={scratch / 'killed'}"], environment(scratch, "killed")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=variables, **quiet) as batch:
        while batch.poll() is None and not any((scratch / "killed").glob("*/*/verdict.json")):
            time.sleep(0.1)
        batch.terminate()
    if batch.returncode == 0:
        raise Failed("the batch ended before it could be stopped")
    resumed, unbroken = (
        [each["report"] for each in run(scratch, name, *BATCH)["runs"]] for name in ("killed", "unbroken")
    )
    if list(map(scores_of, resumed)) != list(map(scores_of, unbroken)):
        raise Failed("its scores differ from those of an unbroken batch")
    if not (reused := sum(report["timing"]["reused_steps"] for report in resumed)):
        raise Failed("it trained everything again")
    return f"the scores of an unbroken batch, bit for bit, with {reused:,} steps from the store"


def step_seconds(lanes: int) -> float:
    """The time of one step of the GRU for so many lanes together, on one device."""
    track, placement = catalog.load_track("dynamics")(), Placement(tuple(jax.devices()[:1]), lanes)
    with numerics(), Runtime(placement) as runtime:
        data = Data(track, track.budget, runtime)
        trainer = Trainer(catalog.load_idea("model", "rnn_small"), bench.Protocol(), data, runtime)
        trainer.programs(SETTING).placement = placement  # also where the kit would choose fewer
        return lanes * trainer.step_seconds(SETTING, range(lanes))


def many_lanes() -> str:
    one, many = step_seconds(1), step_seconds(64)
    return f"{1e3 * many:.2f} against {1e3 * one:.2f} ms, or {64 * one / many:.1f} times the runs in a second"


def against_pytorch() -> str:
    if not find_spec("torch"):
        raise Failed('PyTorch is missing: pip install -e ".[speed]"')
    study = [sys.executable, str(Path(__file__).with_name("speed.py")), "--eager-only", "--rounds", "3"]
    lines = printed_by(study).splitlines()
    models = [line.split()[0] for line in lines if " runs of " in line]
    ratios = [line.split("|")[3].strip() for line in lines if line.startswith("| PyTorch, eager")]
    return "; ".join([lines[0], *(f"{model}: {ratio}" for model, ratio in zip(models, ratios, strict=True))])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--without-gpu", action="store_true", help="rehearse on the CPU")
    given, began, status = parser.parse_args(), time.perf_counter(), 0
    ask_for_one_device_per_core()
    if jax.default_backend() == "cpu" and not given.without_gpu:
        parser.error('JAX finds no GPU. Install it with: pip install -e ".[cuda12,speed]"')
    print(f"| On {jax.devices()[0].device_kind}, with JAX {jax.__version__} | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        checks: dict[str, Callable[[], str]] = {
            "The main job, with empty caches": functools.partial(main_job, Path(folder)),
            "Its arms at a rate of 0.003, against the CPU": functools.partial(agreement, Path(folder)),
            "A batch, stopped and resumed": functools.partial(resumed_batch, Path(folder)),
            "A step of 64 GRUs, against a step of one": many_lanes,
            "Eager PyTorch's step, over the kit's": against_pytorch,
        }
        for name, check in checks.items():
            try:
                result = check()
            except Exception as error:
                result, status = f"**Failed:** {error}", 1
            print(f"| {name} | {result} |", flush=True)
    print(f"\nThis took {time.perf_counter() - began:.0f} s.")
    return status


if __name__ == "__main__":
    sys.exit(main())
