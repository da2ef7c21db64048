"""Replays the kit's tuning on tables of real scores: each search, and how often a screen drops.

    python studies/tuning_replay.py [--replays 1500] [--tables runs/tables]

A table holds one model's early and final scores, for many rates, weight decays, widths and seeds.
It is trained once, in a minute or two. A replay draws seeds from it, and looks each trial up at the nearest
rate. The two arms have the same data and their own initial weights.
"""

import argparse
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from calibration import tracks_of
from impostors import arm

import bench
from bench.core import catalog
from bench.core.protocol import SHARED_TRIALS
from bench.core.sweep import Sweep
from bench.core.types import Setting
from bench.experiment.plan import tuning_of
from bench.experiment.tuning.dropping import deficit_of
from bench.experiment.tuning.shared import Shared
from bench.experiment.tuning.space import Space, space_for
from bench.experiment.tuning.tuner import Proposal, Trial, Tuner
from bench.experiment.turns import answered
from bench.stats.comparison import ALPHA
from bench.stats.sequential import Dropping
from bench.stats.signflip import p_value
from bench.training.data import Data
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

RATES = 2 ** np.arange(-11, 1.5, 0.5)
DECAYS, WIDTHS, FAMILIES, SEEDS = Sweep().weight_decay, (4, 8, 12), 2, 32
SHARED = "tuning_seeds=4"
LEADS, BEHIND = (0.75, 0.5), (0.8, 1.0, 1.5, 2.0, 4.0)  # the idea's errors over the baseline's
EARLY, VALIDATION, TEST = range(3)


def _slow_start(steps: int) -> Callable[[Any], Any]:
    """A rate of nearly 0 for the first half, so that a short run shows nothing."""
    return lambda step: (1 - step / steps) * (2 * step > steps) + 1e-4


@dataclass(frozen=True)
class Workload:
    track: Callable[[], bench.Track] = lambda: tracks_of("dynamics")(0)
    idea: dict[str, Any] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    widths: Sequence[int] = (8,)
    decays: Sequence[float] = (0.0,)
    seeds: int = SEEDS


WORKLOADS = {
    "dynamics": Workload(widths=WIDTHS, decays=DECAYS),
    "parity": Workload(lambda: tracks_of("parity")(0), widths=WIDTHS, decays=DECAYS),
    "slow starter": Workload(idea={"schedule": _slow_start}),
    "sharp optimum": Workload(protocol={"optimizer": "sgd", "clip": None}),  # just below divergence
    "full size": Workload(catalog.load_track("dynamics"), widths=(64,), seeds=16),
}


@dataclass(frozen=True)
class Table:
    scores: np.ndarray  # (width, family of initial weights, weight decay, rate, seed, EARLY to TEST)
    higher_is_better: bool

    def at(self, setting: Setting, family: int, seed: int) -> np.ndarray:
        """A table with one width or one weight decay gives that for all."""
        nearest = min(max(round(2 * math.log2(setting["lr"] / RATES[0])), 0), len(RATES) - 1)
        place = WIDTHS.index(setting["width"]), family, DECAYS.index(setting["weight_decay"]), nearest, seed
        return self.scores[tuple(at % size for at, size in zip(place, self.scores.shape, strict=False))]


@dataclass(frozen=True)
class Replayed:
    """One arm of one replay."""

    table: Table
    space: Space
    families: np.ndarray  # by seed

    def trials(self, proposals: list[Proposal]) -> list[Trial]:
        return [
            Trial(
                **vars(each),
                scores=self._scores(each.setting, each.seeds, VALIDATION if each.share == 1 else EARLY),
            )
            for each in proposals
        ]

    def tested(self, tuner: Tuner, seeds: Sequence[int]) -> tuple[np.ndarray, float]:
        """Its test scores, and the steps that they took, in whole runs."""
        choice = answered(tuner.search(self.space, seeds, self.table.higher_is_better), self.trials)
        scores = [self._scores(choice.setting_of(seed), [seed], TEST)[0] for seed in seeds]
        finished = [(trial.setting, trial.seeds) for trial in choice.trials]
        stopped = sum(trial.share for trial in choice.short if (trial.setting, trial.seeds) not in finished)
        return np.array(scores), stopped + sum(
            len(trial.seeds) for trial in (*choice.trials, *choice.run_off)
        )

    def _scores(self, setting: Setting, seeds: Sequence[int], split: int) -> tuple[float, ...]:
        return tuple(
            float(self.table.at(setting, self.families[seed % self.table.scores.shape[-2]], seed)[split])
            for seed in seeds
        )


def tuner_of(protocol: str, space: Space, tuning_seeds: Sequence[int]) -> Any:
    if protocol == SHARED:
        rules = bench.Protocol(tuning_seeds=len(tuning_seeds))
        return Shared(SHARED_TRIALS, tuple(tuning_seeds), rules.finalists)
    return tuning_of(bench.Protocol(protocol), [space])["tuner"]


def table_of(name: str, folder: Path) -> Table:
    own, path = WORKLOADS[name], folder / f"{name}.npy"
    track, share = own.track(), bench.Protocol("fast").range_share
    if not path.exists():
        with numerics(), Runtime(choose_placement()) as runtime:
            data = Data(track, track.budget, runtime)
            trainer = Trainer(arm("gru", 0, own.idea), bench.Protocol(**own.protocol), data, runtime)
            rows = []
            for width, family, decay in itertools.product(own.widths, range(FAMILIES), own.decays):
                setting = {"width": width, "family": float(family), "weight_decay": decay}
                runs = [({"lr": lr, **setting}, seed) for lr in RATES for seed in range(own.seeds)]
                early = trainer.score(trainer.train_lanes(runs, curve=True, share=share), "validation")
                lanes = trainer.train_lanes(runs, curve=True)
                rows.append(
                    np.array([early, *(trainer.score(lanes, split) for split in ("validation", "test"))]).T
                )
        folder.mkdir(parents=True, exist_ok=True)
        np.save(
            path, np.reshape(rows, (len(own.widths), FAMILIES, len(own.decays), len(RATES), own.seeds, 3))
        )
    return Table(np.load(path), track.metric.higher_is_better)


def space_of(widths: Sequence[int], sweep: Sweep) -> Space:
    """The first width is the model's default."""
    space = space_for(arm("gru", 0, {"grid": {"width": list(widths)}}), sweep)
    return replace(space, first={**space.first, "width": widths[0]})


def arms_of(table: Table, spaces: Sequence[Space], draw: np.random.Generator) -> list[Replayed]:
    """On each seed, the arms take the two sets of initial weights in an order of its own."""
    families = draw.integers(FAMILIES, size=SEEDS)
    return [Replayed(table, spaces[0], families), Replayed(table, spaces[1], 1 - families)]


def seeds_of(table: Table, draw: np.random.Generator) -> tuple[list[int], list[int]]:
    """Paired and tuning seeds. A seed's column is its remainder, and the rest of it shifts its rates."""
    seeds = draw.permutation(table.scores.shape[-2])[:12] + SEEDS * draw.integers(10**6, size=12)
    return seeds[:8].tolist(), seeds[8:].tolist()


def errors_of(scores: np.ndarray, table: Table) -> np.ndarray:
    """A seed that diverged counts as one that learned nothing."""
    errors, every = (1 - each if table.higher_is_better else each for each in (scores, table.scores))
    return np.where(np.isfinite(errors), errors, np.max(every[..., 0, :, TEST]))


def row(table: Table, space: Space, protocol: str, replays: int) -> str:
    """For power, the idea's errors are scaled down."""
    draw, false, found, means, runs = np.random.default_rng(0), [], [], [], []
    for _ in range(replays):
        seeds, tuning_seeds = seeds_of(table, draw)
        tuner = tuner_of(protocol, space, tuning_seeds)
        (theirs, spent), (ours, _) = (each.tested(tuner, seeds) for each in arms_of(table, [space] * 2, draw))
        theirs, ours = errors_of(theirs, table), errors_of(ours, table)
        false.append(p_value(theirs - ours) < ALPHA)
        leads = [theirs - factor * ours for factor in LEADS]
        found.append([p_value(lead) < ALPHA and lead.mean() > 0 for lead in leads])
        means.append(theirs.mean())
        runs.append(spent)
    power = ", ".join(f"{each:.0%}" for each in np.mean(found, 0))
    return f"`{protocol}` | {np.mean(runs):.0f} | {np.mean(false):.1%} | {power} | {np.mean(means):.3g}"


def dropped(table: Table, space: Space, factor: float, protocol: str, replays: int) -> float:
    """How often a screen drops an idea whose errors are `factor` times the baseline's."""
    scaled = 1 - factor * (1 - table.scores) if table.higher_is_better else factor * table.scores
    draw, count = np.random.default_rng(0), 0
    for _ in range(replays):
        seeds, (baseline, idea) = seeds_of(table, draw)[0], arms_of(table, [space] * 2, draw)
        behind = replace(idea, table=replace(table, scores=scaled))
        arms = (space, baseline.trials), (space, behind.trials)
        count += (
            deficit_of(Dropping(), *arms, seeds, tuner_of(protocol, space, ()), table.higher_is_better)
            is not None
        )
    return count / replays


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--replays", type=int, default=1500)
    parser.add_argument("--tables", type=Path, default=Path("runs/tables"))
    given = parser.parse_args()
    tables = {task: table_of(task, given.tables) for task in WORKLOADS}
    low = Sweep(lr=tuple(rate / 30 for rate in Sweep().lr))
    spaces = {
        "the default": space_of([8], Sweep()),
        "widths, the best by default": space_of([12, 8, 4], Sweep()),
        "widths, the worst by default": space_of([4, 8, 12], Sweep()),
        "rates 30 times too low": space_of([8], low),
    }
    print(f"| Track | Search space | Protocol | Runs | False verdicts | Power at {LEADS} | Mean error |")
    print("|---|---|---|---|---|---|---|")
    for (task, table), (name, space) in itertools.product(tables.items(), spaces.items()):
        if name.startswith("widths") and len(WORKLOADS[task].widths) == 1:
            continue
        for protocol in ("fair", "fast", SHARED):
            print(f"| {task} | {name} | {row(table, space, protocol, given.replays)} |", flush=True)
    print(f"\n| Dropped, at these times the baseline's error | {' | '.join(map(str, BEHIND))} |")
    print("|---" * (len(BEHIND) + 1) + "|")
    for task, protocol in itertools.product(tables, ("fair", "fast")):
        rates = (
            dropped(tables[task], spaces["the default"], each, protocol, given.replays // 3)
            for each in BEHIND
        )
        print(f"| {task}, `{protocol}` | {' | '.join(f'{each:.1%}' for each in rates)} |")


if __name__ == "__main__":
    main()
