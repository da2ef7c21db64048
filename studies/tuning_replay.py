"""Replays the kit's tuning on tables of real scores: `fast` against `fair`, and how often a screen drops.

    python studies/tuning_replay.py [--replays 1500] [--tables runs/tables]

A table holds one small model's validation and test scores, for many rates, weight decays, widths and seeds.
It is trained once, in a few minutes. A replay draws seeds from it, and looks each trial up at the nearest
rate. The two arms have the same data and their own initial weights.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from calibration import tracks_of
from impostors import arm

import bench
from bench.core.sweep import Sweep
from bench.core.types import Setting
from bench.experiment.tuning.per_seed import search_each_seed
from bench.experiment.tuning.search import Trial, finalists, ranked, search
from bench.experiment.tuning.space import Space, space_for
from bench.training.data import Data
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

RATES = 2 ** np.arange(-11, 1.5, 0.5)
DECAYS, WIDTHS, FAMILIES, SEEDS = Sweep().weight_decay, (4, 8, 12), 2, 32
FAIR, FAST_TRIALS = bench.Protocol(), 6


@dataclass(frozen=True)
class Table:
    scores: np.ndarray  # (width, family of initial weights, weight decay, rate, seed, split)
    higher_is_better: bool

    def at(self, setting: Setting, family: int, seed: int) -> np.ndarray:
        nearest = min(max(round(2 * math.log2(setting["lr"] / RATES[0])), 0), len(RATES) - 1)
        place = WIDTHS.index(setting["width"]), family, DECAYS.index(setting["weight_decay"])
        return self.scores[place][nearest, seed % SEEDS]


@dataclass(frozen=True)
class Replayed:
    """One arm of one replay."""

    table: Table
    space: Space
    families: np.ndarray  # by seed

    def trial(self, setting: Setting, seeds: Sequence[int], stage: str) -> Trial:
        scores = (float(self.table.at(setting, self.families[seed % SEEDS], seed)[0]) for seed in seeds)
        return Trial(setting, stage, "validation", tuple(seeds), tuple(scores))

    def lanes(self, wanted: Sequence[tuple[Setting, int]], stage: str) -> list[Trial]:
        return [self.trial(setting, [seed], stage) for setting, seed in wanted]

    def tested(
        self, protocol: str, seeds: Sequence[int], tuning_seeds: Sequence[int]
    ) -> tuple[np.ndarray, int]:
        """Its test scores, and the runs that they took."""
        higher = self.table.higher_is_better
        if protocol == "fast":
            by_seed = search_each_seed(self.space, seeds, FAST_TRIALS, self.lanes, higher)
            chosen, trials = (
                [ranked(by_seed[s], higher)[0] for s in seeds],
                [*itertools.chain(*by_seed.values())],
            )
        else:

            def run(settings: Sequence[Setting], stage: str) -> list[Trial]:
                return [self.trial(setting, tuning_seeds, stage) for setting in settings]

            trials = search(self.space, FAIR.trials, run, higher)
            run_off = [
                self.trial(each, seeds, "run-off") for each in finalists(trials, FAIR.finalists, higher)
            ]
            chosen, trials = ranked(run_off, higher)[:1] * len(seeds), [*trials, *run_off]
        scores = [
            self.table.at(trial.setting, self.families[seed % SEEDS], seed)[1]
            for trial, seed in zip(chosen, seeds, strict=True)
        ]
        return np.array(scores), sum(len(trial.seeds) for trial in trials)


def table_of(task: str, folder: Path) -> Table:
    track, path = tracks_of(task)(0), folder / f"{task}.npy"
    if not path.exists():
        with numerics(), Runtime(choose_placement()) as runtime:
            trainer = Trainer(arm("gru", 0, {}), FAIR, Data(track, track.budget, runtime), runtime)
            rows = []
            for width, family, decay in itertools.product(WIDTHS, range(FAMILIES), DECAYS):
                own = {"width": width, "family": float(family), "weight_decay": decay}
                lanes = [*itertools.chain(*trainer.train([{"lr": lr, **own} for lr in RATES], range(SEEDS)))]
                rows.append(np.array([trainer.score(lanes, split) for split in ("validation", "test")]).T)
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, np.reshape(rows, (len(WIDTHS), FAMILIES, len(DECAYS), len(RATES), SEEDS, 2)))
    return Table(np.load(path), track.metric.higher_is_better)


def space_of(widths: Sequence[int], sweep: Sweep) -> Space:
    """The first width is the model's default."""
    space = space_for(arm("gru", 0, {"grid": {"width": list(widths)}}), sweep)
    return replace(space, first={**space.first, "width": widths[0]})
