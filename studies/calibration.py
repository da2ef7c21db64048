"""How often the kit is fooled: on simulated scores, by a model against itself, and by impostors.

    python studies/calibration.py [simulated] [itself] [steps] [impostors] [causes] [shares]

The last five train a GRU of width 8 on small versions of the tracks, through the kit's own protocol. Every
experiment has its own seeds and initial weights. Results are appended to a file
as they come, and a second call goes on from there; delete the file after changing the kit.
"""

import argparse
import copy
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import calibration_simulated
import numpy as np
from impostors import ADVANTAGES, KNOWN_SHARES, WRONG_CAUSES, Case, arm
from scipy.stats import binomtest

import bench
from bench.core import catalog
from bench.core.protocol import FIRST_TUNING_SEED, TARGET_SEEDS, Budget
from bench.core.verdict import BETTER, WORSE
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.backends.jax.session import JaxSession
from bench.experiment.progress import ProgressLog
from bench.experiment.reporting import scored_record
from bench.experiment.steps import run_protocol
from bench.report.provenance import Provenance
from bench.report.shares import INTERACTION, shares_of
from bench.training.data import Data
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

SEEDS = 8
BUDGET = Budget(epochs=10, batch_size=25, n_train=200, n_val=200, n_test=200)
_WIDTHS = {"grid": {"width": [6, 8, 10]}}
ITSELF = [
    ("itself", Case()),
    ("itself with a grid of widths", Case(_WIDTHS, _WIDTHS)),
    ("itself", Case(task="parity")),
    ("itself", Case(task="sequence")),
]


@dataclass(frozen=True)
class Retuned(bench.Protocol):
    """A protocol whose seeds for a target change with the experiment, so that experiments stand alone."""

    number: int = 0

    @property
    def seeds_for_target(self) -> tuple[int, ...]:
        first = FIRST_TUNING_SEED + self.number * TARGET_SEEDS
        return tuple(range(first, first + TARGET_SEEDS))


@dataclass(frozen=True)
class WarmContext(RunContext):
    """Shares compiled programs between experiments."""

    templates: dict[tuple[Any, ...], Trainer]

    def trainer(self, idea: bench.Idea) -> Trainer:
        trainer = copy.copy(self.templates.setdefault(tuple(idea.functions.items()), super().trainer(idea)))
        trainer.idea, trainer.data = idea, self.data
        return trainer


class Unhashed(dict[object, None]):
    """No report is kept, and tracing each arm for its identity would take longer than training it."""

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: object) -> None:
        return None


def tracks_of(task: str) -> Callable[[int], bench.Track]:
    """For each experiment. Noise is fixed data, as a user's is, so all seeds share their luck with it."""
    if task != "noise":
        full, budget = catalog.load_track(task)(length=8), BUDGET
        if task == "parity":  # just long enough that some seeds learn it, and others do not
            full = catalog.load_track(task)(length=8, test_length=12)
            budget = replace(BUDGET, epochs=3, n_val=100, n_test=100)
        trivial = dict(itertools.islice(full.references.items(), 1))
        track = replace(full, budget=budget, v1_budget=None, references=trivial)
        return lambda number: track

    def noise(seed: int, shape: tuple[int, ...]) -> np.ndarray:
        return np.random.default_rng([seed, len(shape)]).normal(size=shape).astype(np.float32)

    first = bench.Track.from_arrays(noise(0, (300, 4, 1)), noise(0, (300,)))
    budget = replace(first.budget, epochs=3, batch_size=25)
    first = replace(first, budget=budget, references={"mean": first.references["mean"]})
    x, y, weights = first.source
    return lambda number: replace(first, source=(noise(number, x.shape), noise(number, y.shape), weights))


def experiments(case: Case, protocol: str, numbers: range) -> Iterator[dict[str, Any]]:
    rules, track_for = Retuned(protocol), tracks_of(case.task)
    if case.judge != "score":  # or the checks would take longer than the training
        rules = replace(rules, n_val=50)
    templates: dict[tuple[Any, ...], Trainer] = {}
    data = None
    with numerics(), Runtime(choose_placement()) as runtime:
        for number in numbers:
            plan = make_plan(
                arm("idea", 2 * number + 1, case.idea),
                track_for(number),
                baseline=arm("baseline", 2 * number, case.baseline),
                protocol=replace(rules, number=number),
                seeds=range(number * SEEDS, (number + 1) * SEEDS),
                judge=case.judge,
            )
            object.__setattr__(plan.backend, "hashed", Unhashed())
            if data is None or case.task == "noise":
                data = Data(plan.backend.track, plan.backend.budget, runtime)
            context = WarmContext(plan, data, runtime, ProgressLog(), Provenance(), templates)
            session = JaxSession(context)
            record = scored_record(session, run_protocol(session))
            report = record.to_dict()
            yield {
                "verdict": report["comparison"]["verdict"],
                "system": record.verdict.system,
                "matched": [control["comparison"]["verdict"] for control in report["matched"].values()],
                "shares": {name: (share, ends) for name, share, ends in shares_of(record)},
                "doubts": [doubt["code"] for doubt in report["doubts"]],
                "settings": [report[role]["best_cfg"] for role in ("baseline", "idea")],
                "missed": [
                    report[role].get("arrival", {}).get("missed", []) for role in ("baseline", "idea")
                ],
            }


def outcomes(log: Path, name: str, case: Case, protocol: str, count: int) -> list[dict[str, Any]]:
    lines, key = log.read_text().splitlines() if log.exists() else [], [case.task, name, protocol]
    done = [row for row in map(json.loads, lines) if row["case"] == key]
    log.parent.mkdir(parents=True, exist_ok=True)
    for outcome in experiments(case, protocol, range(len(done), count)):
        done.append({"case": key, **outcome})
        with log.open("a") as file:
            file.write(json.dumps(done[-1]) + "\n")
    return done[:count]


def rate(events: list[bool]) -> str:
    low, high = binomtest(sum(events), len(events)).proportion_ci()
    return f"{sum(events) / len(events):.1%} [{100 * low:.1f}, {100 * high:.1f}]"


def against_itself(log: Path, name: str, case: Case, protocol: str, count: int) -> None:
    rows = outcomes(log, name, case, protocol, count)
    verdicts = [row["verdict"] for row in rows]
    false = [verdict in (BETTER, WORSE) for verdict in verdicts]
    excess = binomtest(sum(false), count, 0.05, alternative="greater").pvalue
    print(f"\nAgainst {name} on {case.task}, {protocol}, {count} experiments:", end=" ")
    print(f"declared different in {rate(false)}", end=" ")
    print(
        f"({verdicts.count(BETTER)} wins, {verdicts.count(WORSE)} losses); p = {excess:.2f} for more than 5%."
    )
    if case.judge != "score":
        baseline, idea = (sum(len(row["missed"][arm]) for row in rows) / (SEEDS * count) for arm in (0, 1))
        print(
            f"{baseline:.1%} of the baseline's seeds never arrive, and {idea:.1%} of the idea's.", flush=True
        )


def impostors(log: Path, count: int) -> None:
    print(f"\n{count} experiments each.\n")
    print(
        "| The baseline with | Protocol | Wins | Wins, against the matched baseline too |\n|---|---|---|---|"
    )
    for name, case in ADVANTAGES.items():
        for protocol in ("v1", "fair"):
            rows = outcomes(log, name, case, protocol, count)
            wins = [row["verdict"] == BETTER for row in rows]
            held = [{row["verdict"], *row["matched"]} == {BETTER} for row in rows]
            matched = rate(held) if any(row["matched"] for row in rows) else "none is run"
            print(f"| {name} | `{protocol}` | {rate(wins)} | {matched} |", flush=True)


def wrong_causes(log: Path, count: int) -> None:
    print(f"\n{count} experiments each.\n")
    print("| The idea | Wins | `worked` | Doubts on its wins |\n|---|---|---|---|")
    for name, case in WRONG_CAUSES.items():
        rows = outcomes(log, name, case, "fair", count)
        wins, worked = [row["verdict"] == BETTER for row in rows], [row["system"] == "worked" for row in rows]
        doubts = Counter(code for row in rows for code in set(row["doubts"]))
        named = ", ".join(f"`{code}` {times}" for code, times in doubts.most_common())
        print(f"| {name} | {rate(wins)} | {rate(worked)} | {named} |", flush=True)


def known_shares(log: Path, count: int) -> None:
    print(f"\n{count} experiments each. Only a win has shares.\n")
    print(
        "| Components | Part | True share | Median found | Intervals that cover it |\n|---|---|---|---|---|"
    )
    for name, (case, truths) in KNOWN_SHARES.items():
        rows = [row["shares"] for row in outcomes(log, name, case, "fair", count) if row["shares"]]
        for part, truth in truths.items():
            found = [row[INTERACTION if part == "interaction" else part] for row in rows]
            covered = [ends[0] <= truth <= ends[1] for _, ends in found]
            median = np.median([share for share, _ in found])
            print(
                f"| {name} | {part} | {truth:.0%} | {median:.0%} | {rate(covered)} of {len(rows)} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "parts", nargs="*", help="simulated, itself, steps, impostors, causes or shares; all by default"
    )
    parser.add_argument("--itself", type=int, default=300, help="experiments against itself, in each setup")
    parser.add_argument("--steps", type=int, default=200, help="the same under judge=steps")
    parser.add_argument(
        "--impostors", type=int, default=40, help="experiments for each impostor and protocol"
    )
    parser.add_argument("--shares", type=int, default=80, help="experiments for each set of components")
    parser.add_argument("--log", type=Path, default=Path("runs/calibration.jsonl"))
    given = parser.parse_args()
    parts = {
        "simulated": calibration_simulated.main,
        "itself": lambda: [against_itself(given.log, *each, "fair", given.itself) for each in ITSELF],
        "steps": lambda: against_itself(
            given.log, "itself by steps", Case(judge="steps"), "fair", given.steps
        ),
        "impostors": lambda: impostors(given.log, given.impostors),
        "shares": lambda: known_shares(given.log, given.shares),
        "causes": lambda: wrong_causes(given.log, given.impostors),
    }
    if unknown := set(given.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(unknown)}")
    for part in given.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
