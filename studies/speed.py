"""The kit's speed against PyTorch and plain JAX: the same models, data, batches, optimiser and steps.

    python studies/speed.py [throughput] [models] [command] [scaling] [--rounds 5]
    python studies/speed.py release --release FOLDER [--rounds 5]

It needs the `speed` extra, and uses a GPU where both libraries find one. The peers take turns, so a
machine whose speed drifts slows them alike, and each ratio is between times of one round.
"""

import argparse
import functools
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

# JAX would otherwise take most of a GPU's memory and leave PyTorch none.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import flax.linen as nn
import jax
import numpy as np
import speed_release
import speed_torch
from flax.traverse_util import flatten_dict
from speed_release import run_command, with_spread

import bench
from bench.core import catalog
from bench.core.track import Batch
from bench.core.types import Setting
from bench.training import lane
from bench.training.cache import RESULTS
from bench.training.data import Data
from bench.training.devices.placement import choose_placement, usable_cores
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

SEEDS = range(8)
SETTING = {"lr": 0.003, "weight_decay": 0.01}
WORKLOADS = {"rnn_small": "dynamics", "transformer_tiny": "sequence", "medium": "text"}
BASELINES = dict.fromkeys(("mamba2", "gated_deltanet", "min_gru", "cnn", "linear", "nlinear"), "sequence")
IDEAS = dict.fromkeys(("edge_feedback", "mealy", "port_hamiltonian", "symplectic"), "dynamics")
IDEAS["spherical_rope"] = "sequence"
EPOCHS, BATCHES = 5, 20
MEDIUM_STEPS = 12
AGREEING_STEPS, AGREEMENT = 20, 1e-3  # later on, rounding errors grow as in any training run
KIT, EAGER, PLAIN = "pairedbench", "PyTorch, eager", "plain jit(vmap)"
BEST_OF = (
    "PyTorch, a process per core",
    "PyTorch, torch.func.vmap",
    "PyTorch, torch.compile",
    "PyTorch, a process per core with torch.compile",
)
MAIN_COMMAND = [sys.executable, "-m", "bench", "+idea=symplectic", "track=dynamics", "--json"]

Peer = Callable[[], np.ndarray]  # trains the runs, and returns their losses


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def run_of(trainer: Trainer, setting: Setting, seed: int) -> speed_torch.Run:
    budget, track = trainer.data.budget, trainer.data.track
    examples = jax.device_get(track.batch(track.source, trainer.data.examples(seed, "train")))
    orders = [lane.epoch_order(seed, epoch, budget.n_train) for epoch in range(budget.epochs)]
    weights = flatten_dict(trainer.untrained(setting, seed).weights.params, sep="/")
    rows = np.concatenate(orders).reshape(budget.steps, budget.batch_size)
    x = examples.x.astype(np.int64) if track.encoder else examples.x
    return speed_torch.Run(trainer.idea.name, dict(setting), weights, x, examples.y, rows)


def short_trainer(idea: bench.Idea, task: str, runtime: Runtime, batch_size: int | None = None) -> Trainer:
    track = catalog.load_track(task)()
    batch_size = batch_size or track.budget.batch_size
    budget = replace(track.budget, batch_size=batch_size, n_train=BATCHES * batch_size, epochs=EPOCHS)
    return Trainer(idea, bench.Protocol(), Data(track, budget, runtime), runtime)


def medium_trainer(runtime: Runtime) -> Trainer:
    """The baseline of `text` at the size `medium`, on Python's own documentation."""
    with tempfile.TemporaryDirectory() as folder:
        track = catalog.load_track("text")(speed_release.write_text(Path(folder)), size="medium")
    idea = replace(catalog.load_idea("model", track.baseline), fixed=track.model_size)
    budget = replace(track.budget, n_train=MEDIUM_STEPS * track.budget.batch_size, epochs=1)
    return Trainer(idea, bench.Protocol(), Data(track, budget, runtime), runtime)


def setting_of(trainer: Trainer) -> Setting:
    return {**SETTING, **trainer.idea.fixed}


def kit(trainer: Trainer) -> Peer:
    return lambda: np.stack(
        [each.diagnostics[:, 0] for each in trainer.train([setting_of(trainer)], SEEDS)[0]]
    )


def plain_jax(trainer: Trainer, runs: Sequence[speed_torch.Run]) -> Peer:
    """The usual JAX program: a scan over steps, vmapped over seeds, jitted for one device."""
    job = trainer.programs(setting := setting_of(trainer)).job

    def train(own: lane.Lane, weights: lane.Weights, batches: Batch) -> jax.Array:
        learner = lane.Learner(weights, job.optimizer(own, weights.params).init(weights.params))
        steps = (batches, np.arange(job.budget.steps))
        return jax.lax.scan(lambda state, at: lane.step(job, state, own, *at), learner, steps)[1][:, 0]

    lanes = [
        (
            trainer.lane(setting, seed),
            trainer.untrained(setting, seed).weights,
            Batch(
                run.x[run.rows],
                run.y[run.rows],
                np.ones(run.y[run.rows].shape if job.track.encoder else run.rows.shape, np.float32),
            ),
        )
        for seed, run in zip(SEEDS, runs, strict=True)
    ]
    stacked = jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *lanes))
    jitted = jax.jit(jax.vmap(train))
    return lambda: np.asarray(jitted(*stacked))


def at_best_thread_count(runs: Sequence[speed_torch.Run], way: str, fused: bool = True) -> Peer:
    counts = sorted({1, min(4, usable_cores()), usable_cores()})
    options = [functools.partial(speed_torch.train, way=way, threads=count, fused=fused) for count in counts]
    sample = runs if way == "vmap" else runs[:2]
    options[0](sample)
    best = min(options, key=lambda option: min(seconds(functools.partial(option, sample)) for _ in range(2)))
    return functools.partial(best, runs)


def matmul_rate() -> float:
    size, repeats = (8192, 8) if speed_torch.DEVICE == "cuda" else (1024, 20)
    fastest = min(seconds(lambda: speed_torch.matmul(size, repeats, usable_cores())) for _ in range(4))
    return 2 * size**3 * repeats / fastest


def throughput(model: str, runtime: Runtime, rounds: int, eager_only: bool, batch_size: int | None) -> None:
    task = (WORKLOADS | BASELINES)[model]
    if model == "medium":
        trainer = medium_trainer(runtime)
    else:
        trainer = short_trainer(catalog.load_idea("model", model), task, runtime, batch_size)
    track, budget, cores = trainer.data.track, trainer.data.budget, usable_cores()
    runs = [run_of(trainer, setting_of(trainer), seed) for seed in SEEDS]
    peers: dict[str, Peer] = {
        KIT: kit(trainer),
        EAGER: at_best_thread_count(runs, "eager", fused=False),
    }
    with speed_torch.worker_pool(cores) as pool:
        in_processes = functools.partial(speed_torch.train_in_processes, pool, cores, runs)
        if not eager_only:
            ways = (
                functools.partial(in_processes, "eager"),
                *(at_best_thread_count(runs, w) for w in ("vmap", "compile")),
            )
            peers |= dict(zip(BEST_OF, (*ways, functools.partial(in_processes, "compile")), strict=True))
            peers[PLAIN] = plain_jax(trainer, runs)
        # This first pass also compiles, so that no peer's time includes it.
        losses = {name: peer()[:, :AGREEING_STEPS] for name, peer in peers.items()}
        gaps = {name: np.abs(loss / losses[KIT] - 1).max() for name, loss in losses.items()}
        if not all(gap <= AGREEMENT for gap in gaps.values()):
            raise SystemExit(f"The peers do not train the same {model}: their losses differ by {gaps}.")
        taken = [{name: seconds(peer) for name, peer in peers.items()} for _ in range(rounds)]

    lane_steps, flops = len(SEEDS) * budget.steps, trainer.programs(setting_of(trainer)).step_flops
    rows = {name: [each[name] for each in taken] for name in peers}
    if not eager_only:
        rows["PyTorch at its best"] = min((rows[name] for name in BEST_OF), key=statistics.median)
    rate = matmul_rate()
    rows[f"the limit: {flops / 1e6:.0f} MFLOP at {rate / 1e9:.0f} GFLOP/s"] = [
        lane_steps * flops / rate
    ] * rounds
    print(
        f"\n{model} on {track.name}: {len(SEEDS)} runs of {budget.steps} steps, batch {budget.batch_size}\n"
    )
    print("| Way | ms per step of one run | Times the kit's | Losses differ by |\n|---|---|---|---|")
    for name, times in rows.items():
        ratios = [own / kit for own, kit in zip(times, rows[KIT], strict=True)]
        gap = f"{gaps[name]:.0e}" if name in gaps and name != KIT else ""
        print(
            f"| {name} | {1e3 * statistics.median(times) / lane_steps:.3g} | {with_spread(ratios)} | {gap} |"
        )


def against_plain_jax(runtime: Runtime, rounds: int) -> None:
    """Models that have no PyTorch twin here, a user's among them."""
    users = bench.Idea(bench.recurrent(functools.partial(nn.LSTMCell, features=64)), name="Flax's LSTMCell")
    ideas = [(catalog.load_idea("idea", name), task) for name, task in IDEAS.items()] + [(users, "dynamics")]
    print("\n| Model | MFLOP per step | ms per step | Plain jit(vmap), times that |\n|---|---|---|---|")
    for idea, task in ideas:
        trainer = short_trainer(idea, task, runtime)
        peers = kit(trainer), plain_jax(trainer, [run_of(trainer, SETTING, seed) for seed in SEEDS])
        np.testing.assert_allclose(*(peer()[:, :AGREEING_STEPS] for peer in peers), rtol=10 * AGREEMENT)
        own, plain = np.array([[seconds(peer) for peer in peers] for _ in range(rounds)]).T
        each = 1e3 * np.median(own) / (len(SEEDS) * trainer.data.budget.steps)
        flops = trainer.programs(SETTING).step_flops / 1e6
        print(f"| {idea.name} | {flops:.0f} | {each:.2f} | {with_spread(list(plain / own))} |")


def whole_command(runtime: Runtime, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, results = (
            Path(scratch),
            {"empty caches": [], "compiled code cached": [], "lanes stored too": []},
        )
        for turn in range(rounds):
            for name, kept in results.items():
                if name == "compiled code cached":
                    shutil.rmtree(next((folder / str(turn)).glob(f"{RESULTS}*")))
                kept.append(
                    run_command([*MAIN_COMMAND, f"out={folder / name / str(turn)}"], folder / str(turn))
                )
        report = json.loads(results["empty caches"][0][2])
        track = catalog.load_track("dynamics")()
        data, runs = Data(track, track.budget, runtime), []
        for arm in (report["baseline"], report["idea"]):
            trainer = Trainer(catalog.load_idea("idea", arm["name"]), bench.Protocol(), data, runtime)
            trials = (*arm["sweep"], *arm["run_off"])
            runs += [run_of(trainer, trial["cfg"], seed) for trial in trials for seed in trial["seeds"]]
        if sum(len(run.rows) for run in runs) != report["timing"]["steps"]:
            raise SystemExit("The script would not train the same number of steps as the command did.")
        speed_torch.save(f"{scratch}/runs.pt", runs)
        threads = at_best_thread_count(runs[:1] + runs[-1:], "eager", fused=False).keywords["threads"]
        script, _, _ = run_command(
            [sys.executable, speed_torch.__file__, f"{scratch}/runs.pt", str(threads)], folder
        )
    print(f"\nThe main command, {len(runs)} runs. An eager PyTorch script trains them in {script:.0f} s.\n")
    print("| | Seconds | Times faster | Compiling, s | Peak memory, GB |\n|---|---|---|---|---|")
    for name, kept in results.items():
        times, memory, printed = zip(*kept, strict=True)
        compiling = statistics.median(json.loads(text)["timing"]["compile_s"] for text in printed)
        ratios = with_spread([script / each for each in times])
        print(f"| {name} | {with_spread(times, '.0f')} | {ratios} | {compiling:.1f} | {max(memory):.2f} |")


def scaling() -> None:
    def timing(seeds: int = 8, epochs: int = 5, n_train: int = 1000) -> dict[str, float]:
        protocol = {"name": "quick", "trials": 1, "epochs": epochs, "n_train": n_train}
        idea = {"name": "rnn_small", "width": 62}
        return bench.run(idea, protocol=protocol, seeds=seeds, cache=False, progress=False).to_dict()[
            "timing"
        ]

    timing(epochs=1)  # the first run in a process also pays for imports
    cases = {"seeds": {"seeds": 80}, "examples": {"n_train": 10_000}, "epochs": {"epochs": 50}}
    print("\n| Ten times the | Steps | Training time | Whole time | Compile time |\n|---|---|---|---|---|")
    for name, sizes in cases.items():
        before, larger, after = timing(), timing(**sizes), timing()
        keys = ("steps", "train_s", "total_s", "compile_s")
        print(
            f"| {name} | "
            + " | ".join(f"{2 * larger[k] / (before[k] + after[k]):.1f} ×" for k in keys)
            + " |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "parts", nargs="*", help="throughput (the default), models, command, scaling or release"
    )
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare commands with")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--model", nargs="+", choices=WORKLOADS | BASELINES, help="for the throughput")
    parser.add_argument("--batch-size", type=int, help="in place of the track's")
    parser.add_argument(
        "--eager-only", action="store_true", help="leave out the peers that take long to compile"
    )
    parser.add_argument(
        "--jax-started", action="store_true", help="as in a notebook that has used JAX already"
    )
    given = parser.parse_args()
    if given.jax_started:
        jax.devices()
    parts = set(given.parts or ["throughput"])
    if unknown := parts - {"throughput", "models", "command", "scaling", "release"}:
        parser.error(f"unknown part: {', '.join(unknown)}")
    if "release" in parts:
        if not given.release:
            parser.error("release needs --release, as from: git worktree add FOLDER cfef1f9")
        speed_release.compare(given.release.absolute(), given.rounds)
    with numerics(), Runtime(choose_placement()) as runtime:
        print(f"{usable_cores()} cores; JAX {jax.__version__} on {jax.default_backend()}; ", end="")
        print(f"PyTorch {speed_torch.torch.__version__} on {speed_torch.DEVICE}")
        if "throughput" in parts:
            for model in given.model or WORKLOADS:
                throughput(model, runtime, given.rounds, given.eager_only, given.batch_size)
        if "models" in parts:
            against_plain_jax(runtime, given.rounds)
        if "command" in parts:
            whole_command(runtime, given.rounds)
    if "scaling" in parts:
        scaling()


if __name__ == "__main__":
    main()
