"""Whole commands of this checkout against those of a release, run in turn in one environment."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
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
# Simpler or narrower than the baseline, as most ideas of a screen are worse. The three good ones are apart.
UPDATES = {
    "elman": "nn.tanh(dense(h, x))",
    "leaky": "0.5 * h + 0.5 * nn.relu(dense(h, x))",
    "gated_by_input": "h + nn.sigmoid(dense(x)) * (nn.tanh(dense(x)) - h)",
}
WIDTHS = (8, 16, 24, 32, 48, 64)
GOOD = """
import dataclasses
from bench.models import port_hamiltonian

idea = dataclasses.replace(port_hamiltonian.idea, name="{name}", fixed={{"width": {width}}})
"""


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
    after_edit: Sequence[str] = ()  # its quickest settings that give a real verdict
    screening: Sequence[str] = ()

    def run(self, cache: str, *words: str) -> tuple[float, float, Any]:
        out = tempfile.mkdtemp(dir=self.scratch)
        command = [sys.executable, "-m", "bench", *words, f"out={out}", "--json"]
        seconds, memory, printed = run_command(command, self.scratch / cache, self.checkout)
        return seconds, memory, json.loads(printed)


def compare(release: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
        fast = ["protocol=fast"]
        kits = Kit(release, Path(old)), Kit(Path(__file__).parents[1], Path(new), fast, [*fast, "drop=true"])
        for kit in kits:  # so that neither pays for bytecode
            kit.run("first", *MAIN, "protocol=quick", "seeds=2")
        print("\n| Command | The release, s | Now, s | Ratio |\n|---|---|---|---|")
        _single_runs(kits, rounds)
        _screen(kits)


def _single_runs(kits: Sequence[Kit], rounds: int) -> None:
    taken, idea = defaultdict[str, list[Any]](list), kits[0].scratch / "cell.py"
    for turn in map(str, range(rounds)):
        taken["The main command, empty caches"].append([kit.run(turn, *MAIN) for kit in kits])
        for _ in range(2):
            taken["The same, everything stored"].append([kit.run(turn, *MAIN) for kit in kits])
    for edit in range(rounds + 1):
        idea.write_text(CELL.format(name="cell", width=64, update=GATED.format(bias=-0.1 * (edit + 1))))
        results = [kit.run("0", f"+idea={idea}", *kit.after_edit) for kit in kits]
        taken["After an edit, baseline stored"] += [results] if edit else []  # the first stores the baseline
    for name, pairs in taken.items():
        before, now = ([pair[at][0] for pair in pairs] for at in (0, 1))
        ratios = [mine / theirs for mine, theirs in zip(now, before, strict=True)]
        print(f"| {name} | {with_spread(before)} | {with_spread(now)} | {with_spread(ratios, '.2f')} |")
    (_, _, theirs), (_, memory, ours) = next(iter(taken.values()))[0]
    same = all(theirs[arm]["per_seed"] == ours[arm]["per_seed"] for arm in ("baseline", "idea"))
    print(f"The main command's peak memory is {memory:.2f} GB. Its scores are the same: {same}.", flush=True)


def _screen(kits: Sequence[Kit]) -> None:
    """With the baseline stored. No control runs, since the release would run none."""
    (ideas := kits[0].scratch / "ideas").mkdir()
    for kind, width in list(itertools.product(UPDATES, WIDTHS))[1:]:
        source = CELL.format(name=f"{kind}{width}", width=width, update=UPDATES[kind])
        (ideas / f"{kind}{width}.py").write_text(source)
    for width in (56, 60, 64):
        (ideas / f"good{width}.py").write_text(GOOD.format(name=f"good{width}", width=width))
    results = [kit.run("0", f"+idea={ideas}", "match=none", "ablate=false", *kit.screening) for kit in kits]
    (before, _, _), (now, _, _) = results
    print(f"| A screen of 20 ideas | {before:.0f} | {now:.0f} | {now / before:.2f} |")
    verdicts = [
        [run["report"]["comparison"]["verdict"] if run["report"] else "dropped" for run in printed["runs"]]
        for _, _, printed in results
    ]
    for (then, today), count in Counter(zip(*verdicts, strict=True)).items():
        print(f"{count} of them: {then} in the release, and now {today}.")
