"""Whole commands of this checkout against those of a release, run in turn in one environment."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

MAIN = ["+idea=symplectic", "track=dynamics"]
CELL = """
import bench, flax.linen as nn, jax.numpy as jnp

class Cell(nn.Module):
    width: int = {width}

    @nn.compact
    def __call__(self, h, x):
        dense = lambda *parts: nn.Dense(self.width)(jnp.concatenate(parts))
        return {update}

idea = bench.Idea(bench.recurrent(Cell), name="{name}")
"""
GATED = "h + nn.sigmoid(dense(h, x) + {bias}) * (nn.tanh(dense(h, x)) - h)"
# Traces and compiles the programs that train and score the transformer of `text` at the size `medium`.
COMPILE = """
import dataclasses, sys, time, bench
from bench.core import catalog
from bench.training.data import Data
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

track = catalog.load_track("text")(sys.argv[1], length=64)
model = catalog.load_idea("model", "transformer_tiny")
with numerics(), Runtime(choose_placement(), cache=False) as runtime:
    data = Data(track, dataclasses.replace(track.budget, batch_size=12), runtime)
    for split in data.budget.counts:
        data.examples(0, split)
    began = time.perf_counter()
    setting = {"lr": 0.003, "weight_decay": 0.0, "width": 128, "layers": 4}
    for program in Trainer(model, bench.Protocol(), data, runtime).programs(setting).prepare():
        program.ready()
print(time.perf_counter() - began)
"""
FAST = "protocol=fast"


def write_text(folder: Path) -> Path:
    """Writes a text that every Python has."""
    (path := folder / "python.txt").write_text("\n".join(topics.values()), encoding="utf-8")
    return path


def with_spread(values: Sequence[float], form: str = ".1f") -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def run_command(words: Sequence[str], cache: Path, kit: Path | None = None) -> tuple[float, float, str]:
    """Its seconds, its peak memory in GB, and what it printed. `kit` is the checkout that runs."""
    environment = {**os.environ, "BENCH_CACHE_DIR": str(cache)} | ({"PYTHONPATH": str(kit)} if kit else {})
    began = time.perf_counter()
    with subprocess.Popen(
        words, env=environment, cwd=kit, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as child:
        printed = child.stdout.read()
        elapsed = time.perf_counter() - began
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(words)} failed.")
    return elapsed, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6 / 1.024), printed


@dataclass(frozen=True)
class Kit:
    checkout: Path
    scratch: Path

    def run(self, cache: str, *words: str) -> tuple[float, float, Any]:
        out = tempfile.mkdtemp(dir=self.scratch)
        command = [sys.executable, "-m", "bench", *words, f"out={out}", "--json"]
        seconds, memory, printed = run_command(command, self.scratch / cache, self.checkout)
        return seconds, memory, json.loads(printed)

    def compiling(self) -> float:
        command = [sys.executable, "-c", COMPILE, str(write_text(self.scratch))]
        return float(run_command(command, self.scratch, self.checkout)[2])

    @contextlib.contextmanager
    def watching(self, cache: str, idea: Path) -> Iterator[Callable[[], float]]:
        """Starts `watch`, and gives a function that returns the seconds until its next verdict."""
        command = [
            sys.executable,
            "-m",
            "bench",
            "watch",
            f"+idea={idea}",
            FAST,
            f"out={self.scratch / 'watch'}",
        ]
        variables = os.environ | {"BENCH_CACHE_DIR": str(self.scratch / cache), "PYTHONUNBUFFERED": "1"}
        pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}

        def until_verdict() -> float:
            began = time.perf_counter()
            next(line for line in child.stdout if line.startswith("Saved in"))
            seconds = time.perf_counter() - began
            next(line for line in child.stdout if line.startswith("Watching"))  # so that the cores are idle
            return seconds

        with subprocess.Popen(command, env=variables, cwd=self.checkout, **pipes) as child:
            try:
                until_verdict()
                yield until_verdict
            finally:
                child.terminate()


def compare(release: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
        kits = Kit(release, Path(old)), Kit(Path(__file__).parents[1], Path(new))
        for kit in kits:  # so that neither pays for bytecode
            kit.run("first", *MAIN, "protocol=quick", "seeds=2")
        print("| Measure | The release | Now | Ratio |\n|---|---|---|---|")
        main = [[kit.run(str(turn), *MAIN) for kit in kits] for turn in range(rounds)]
        _row("The main command with empty caches, s", main, lambda run: run[0])
        _row("Its peak memory, GB", main, lambda run: run[1])
        _row("With everything stored, s", [[kit.run("0", *MAIN)[0] for kit in kits] for _ in range(rounds)])
        _row(
            "Compiling the `medium` transformer, s",
            [[kit.compiling() for kit in kits] for _ in range(rounds)],
        )
        _edits(kits, rounds)


def _edits(kits: Sequence[Kit], rounds: int) -> None:
    """Edits to a cell of width 64 under `fast`, with the baseline stored. `watch` meets the same command."""
    idea, watched = (kit.scratch / "cell.py" for kit in kits)

    def edit(file: Path, number: int) -> None:
        file.write_text(CELL.format(name="cell", width=64, update=GATED.format(bias=-0.1 * (number + 1))))

    edit(idea, 0), edit(watched, 0)
    first, commands, saves = [kit.run("edits", f"+idea={idea}", FAST) for kit in kits], [], []
    with kits[1].watching("watched", watched) as until_verdict:
        for number in range(1, rounds + 1):
            edit(idea, number)
            commands.append([kit.run("edits", f"+idea={idea}", FAST)[0] for kit in kits])
            edit(watched, number)
            saves.append([commands[-1][0], until_verdict()])
    _row("Thousands of steps under `fast`", [first], lambda run: run[2]["timing"]["steps"] / 1000)
    _row("From an edit to the verdict under `fast`, s", commands)
    _row("The same under `watch`, s", saves)


def _row(name: str, pairs: Sequence[Sequence[Any]], value: Callable[[Any], float] = float) -> None:
    before, now = ([value(pair[at]) for pair in pairs] for at in (0, 1))
    ratios = [mine / theirs for mine, theirs in zip(now, before, strict=True)]
    cells = with_spread(before, ".3g"), with_spread(now, ".3g"), with_spread(ratios, ".2f")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
