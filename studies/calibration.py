"""How often the kit is fooled: on simulated scores, by a model against itself, and by impostors.

    python studies/calibration.py [simulated] [itself] [impostors]

The last two train a GRU of width 8 on small versions of the tracks, through the kit's own protocol. Every
experiment has its own tuning seeds, paired seeds and initial weights. Results are appended to a file
as they come, and a second call goes on from there; delete the file after changing the kit.
"""

import argparse
import copy
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import calibration_simulated
import jax
import jax.numpy as jnp
from scipy.stats import binomtest

import bench
from bench.core import catalog
from bench.core.model import Network
from bench.core.protocol import FIRST_TUNING_SEED, Budget
from bench.core.verdict import BETTER, WORSE
from bench.experiment.context import RunContext
from bench.experiment.plan import make_plan
from bench.experiment.progress import ProgressLog
from bench.experiment.reporting import report_content
from bench.experiment.steps import run_protocol
from bench.models.rnn_small import GRUCell
from bench.training.data import Data
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

SEEDS, WIDTH, DRAWS = 8, 8, 16
BUDGET = Budget(epochs=10, batch_size=25, n_train=200, n_val=200, n_test=200)
IMPOSTORS: dict[str, dict[str, Any]] = {
    "a wider learning-rate grid": {"lr": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]},
    "twice the width": {"width": [2 * WIDTH]},
    # The most dangerous useless hyperparameter: each value draws the initial weights again.
    "a useless hyperparameter": {"redraw": [float(draw) for draw in range(DRAWS)]},
}


def gru(width: int = WIDTH, family: float = 0.0, redraw: float = 0.0) -> Network:
    """`family` and `redraw` only choose the initial weights. Being traced, they need no new compilation."""
    network = bench.recurrent(GRUCell)(width=width)
    draw = jnp.int32(family * DRAWS + redraw)
    return replace(network, init=lambda key, x: network.init(jax.random.fold_in(key, draw), x))


def arm(name: str, family: int, grid: dict[str, Any]) -> bench.Idea:
    return bench.Idea(gru, name=name, grid=grid, fixed={"family": float(family)}, traced=["family", "redraw"])


@dataclass(frozen=True)
class Retuned(bench.Protocol):
    """A protocol whose tuning seeds change with the experiment, so that experiments are independent."""

    number: int = 0

    @property
    def seeds_for_tuning(self) -> tuple[int, ...]:
        first = FIRST_TUNING_SEED + self.number * self.tuning_seeds
        return tuple(range(first, first + self.tuning_seeds))


@dataclass(frozen=True)
class WarmLab(RunContext):
    """Shares compiled programs between experiments."""

    template: Trainer

    def trainer(self, idea: bench.Idea) -> Trainer:
        trainer = copy.copy(self.template)
        trainer.idea = idea
        return trainer


def experiments(task: str, protocol: str, grid: dict[str, Any], numbers: range) -> Iterator[dict[str, Any]]:
    full = catalog.load_track(task)(length=8)
    track = replace(full, budget=BUDGET, v1_budget=None, references={"mean": full.references["mean"]})
    rules = Retuned(**catalog.preset("protocol", protocol))
    with numerics(), Runtime(choose_placement()) as runtime:
        template = Trainer(arm("gru", 0, {}), rules, Data(track, BUDGET, runtime), runtime)
        for number in numbers:
            plan = make_plan(
                arm("idea", 2 * number + 1, grid),
                track,
                baseline=arm("baseline", 2 * number, {}),
                protocol=replace(rules, number=number),
                seeds=range(number * SEEDS, (number + 1) * SEEDS),
            )
            context = WarmLab(plan, template.data, runtime, ProgressLog(), template)
            report = report_content(context, run_protocol(context))
            yield {
                "verdict": report["comparison"]["verdict"],
                "matched": [rival["comparison"]["verdict"] for rival in report["matched"].values()],
                "doubts": [doubt["code"] for doubt in report["doubts"]],
                "settings": [report[role]["best_cfg"] for role in ("baseline", "idea")],
            }


def outcomes(log: Path, task: str, name: str, protocol: str, count: int) -> list[dict[str, Any]]:
    lines = log.read_text().splitlines() if log.exists() else []
    done = [row for row in map(json.loads, lines) if row["case"] == [task, name, protocol]]
    log.parent.mkdir(parents=True, exist_ok=True)
    for outcome in experiments(task, protocol, IMPOSTORS.get(name, {}), range(len(done), count)):
        done.append({"case": [task, name, protocol], **outcome})
        with log.open("a") as file:
            file.write(json.dumps(done[-1]) + "\n")
    return done[:count]


def rate(events: list[bool]) -> str:
    low, high = binomtest(sum(events), len(events)).proportion_ci()
    return f"{sum(events) / len(events):.1%} [{100 * low:.1f}, {100 * high:.1f}]"


def against_itself(log: Path, task: str, count: int) -> None:
    verdicts = [row["verdict"] for row in outcomes(log, task, "itself", "fair", count)]
    false = [verdict in (BETTER, WORSE) for verdict in verdicts]
    excess = binomtest(sum(false), count, 0.05, alternative="greater").pvalue
    print(f"\nAgainst itself on {task}, {count} experiments: declared different in {rate(false)}", end=" ")
    print(
        f"({verdicts.count(BETTER)} wins, {verdicts.count(WORSE)} losses); p = {excess:.2f} for more than 5%."
    )


def impostors(log: Path, count: int) -> None:
    print(f"\n{count} experiments each.\n")
    print(
        "| The baseline with | Protocol | Wins | Wins, against the matched baseline too |\n|---|---|---|---|"
    )
    for name in IMPOSTORS:
        for protocol in ("v1", "fair"):
            rows = outcomes(log, "dynamics", name, protocol, count)
            wins = [row["verdict"] == BETTER for row in rows]
            held = [{row["verdict"], *row["matched"]} == {BETTER} for row in rows]
            matched = rate(held) if any(row["matched"] for row in rows) else "none is run"
            print(f"| {name} | `{protocol}` | {rate(wins)} | {matched} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="simulated, itself or impostors; all by default")
    parser.add_argument("--itself", type=int, default=300, help="experiments against itself, on each track")
    parser.add_argument(
        "--impostors", type=int, default=60, help="experiments for each impostor and protocol"
    )
    parser.add_argument("--log", type=Path, default=Path("runs/calibration.jsonl"))
    given = parser.parse_args()
    parts = {
        "simulated": calibration_simulated.main,
        "itself": lambda: [
            against_itself(given.log, task, given.itself) for task in ("dynamics", "sequence")
        ],
        "impostors": lambda: impostors(given.log, given.impostors),
    }
    if unknown := set(given.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(unknown)}")
    for part in given.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
