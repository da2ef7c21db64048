"""The gate's own rules on simulated searches, beside one run and eight fixed seeds.

    python studies/gate.py [searches] [proposers] [limits] [--losses modded_nanogpt_final_losses.csv]

Effects are in standard deviations of the difference between two programs on one seed.
"""

import argparse
import csv
import itertools
import math
import random
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from pathlib import Path

import numpy as np
from questions.tables import table

from bench.stats import signflip
from bench.stats.betting import Bet, InOrder, Outcome, Screen, level_of
from bench.stats.comparison import ALPHA

SEARCHES, CANDIDATES, FIXED_SEEDS = 2000, 100, 8
RUN = math.sqrt(0.5)  # the deviation of one run
Noise = Callable[[random.Random], float]


@dataclass
class Program:
    """Its true score, of which more is better, and the luck that it has on each seed."""

    truth: float
    noise: Noise
    parent: "Program | None" = None  # with whose luck its own is correlated
    bias: float = 0.0  # its luck with a fixed split, which no seed averages out
    luck: dict[int, float] = field(default_factory=dict)

    def score(self, seed: int, rng: random.Random) -> float:
        if seed not in self.luck:
            self.luck[seed] = self.noise(rng)
            if self.parent:
                theirs = self.parent.score(seed, rng) - self.parent.truth - self.parent.bias
                self.luck[seed] = 0.9 * theirs + math.sqrt(1 - 0.9**2) * self.luck[seed]
        return self.truth + self.bias + self.luck[seed]


class Judge:
    """A rule for a whole search. `lead` is what a proposer learns of the last candidate."""

    def __init__(self, rng: random.Random, first: Program):
        self.rng, self.incumbent, self.runs, self.lead = rng, first, 0, 0.0
        self.fresh = itertools.count(1000)

    def gain(self, candidate: Program, seed: int) -> float:
        return candidate.score(seed, self.rng) - self.incumbent.score(seed, self.rng)

    def keeps(self, candidate: Program) -> bool:
        raise NotImplementedError


class OneRun(Judge):
    def keeps(self, candidate: Program) -> bool:
        self.runs += 1 + (not self.runs)
        self.lead = self.gain(candidate, 0)
        return self.lead > 0


class EightSeeds(Judge):
    """The kit's exact test for each candidate, on eight new seeds of both arms."""

    def seeds(self) -> list[int]:
        self.runs += 2 * FIXED_SEEDS
        return list(itertools.islice(self.fresh, FIXED_SEEDS))

    def keeps(self, candidate: Program) -> bool:
        gains = [self.gain(candidate, seed) for seed in self.seeds()]
        self.lead = statistics.fmean(gains)
        return self.lead > 0 and signflip.p_value(np.array(gains)) <= ALPHA


class SameEightSeeds(EightSeeds):
    def seeds(self) -> list[int]:
        self.runs += FIXED_SEEDS * (1 + (not self.runs))
        return list(range(FIXED_SEEDS))


class Gate(Judge):
    def __init__(self, rng: random.Random, first: Program):
        super().__init__(rng, first)
        self.stored, self.runs = list(range(Screen.SEEDS)), Screen.SEEDS
        self.tests = self.kept = 0

    def keeps(self, candidate: Program) -> bool:
        seeds = iter(self.rng.sample(self.stored, Screen.SEEDS))
        is_ahead, used = self._stage(Screen(), 1.0, candidate, seeds.__next__)
        self.runs += len(used)
        if not is_ahead:
            return False
        self.tests += 1
        level = level_of(ALPHA, self.tests, self.kept)
        is_ahead, used = self._stage(Bet(), level, candidate, self.fresh.__next__)
        self.runs, self.kept = self.runs + 2 * len(used), self.kept + is_ahead
        self.stored = used if is_ahead else self.stored + used
        return is_ahead

    def _stage(self, rule: InOrder, level: float, candidate: Program, draw: Callable) -> tuple[bool, list]:
        seeds, gains = [], []
        while not (stop := rule.stop(level, gains)):
            seeds.append(draw())
            gains.append(self.gain(candidate, seeds[-1]))
        self.lead = statistics.fmean(gains)
        return stop.outcome == Outcome.AHEAD, seeds


JUDGES = {
    "One run": OneRun,
    "8 new seeds": EightSeeds,
    "The same 8 seeds": SameEightSeeds,
    "The gate": Gate,
}


@dataclass
class Tally:
    real: int = 0
    false: int = 0
    gain: float = 0.0
    runs: int = 0


def normal(rng: random.Random) -> float:
    return rng.gauss(0, RUN)


def heavy(rng: random.Random) -> float:
    """Student's t with three degrees of freedom."""
    return RUN * rng.gauss(0, 1) / math.sqrt(rng.gammavariate(1.5, 2))


def real_noise(path: Path) -> Noise:
    """Draws from the deviations of real runs from the mean of their group, which has one code."""
    groups = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            groups[row["record"], row["code"], row["steps"]].append(-float(row["val_loss"]))
    deviations = np.concatenate([np.array(own) - np.mean(own) for own in groups.values() if len(own) > 1])
    scaled = (RUN * deviations / deviations.std()).tolist()
    return lambda rng: rng.choice(scaled)


def mixed_effect(rng: random.Random) -> float:
    """One candidate in ten gains, four change nothing, and five harm."""
    kind = rng.random()
    return (
        rng.lognormvariate(0, 0.8)
        if kind < 0.1
        else 0.0
        if kind < 0.5
        else -rng.lognormvariate(math.log(1.5), 1)
    )


def search(kind: type[Judge], number: int, noise: Noise, proposer: str, split_luck: float = 0.0) -> Tally:
    """Search `number` offers every rule the same effects."""
    effects, rng = random.Random(number), random.Random(f"runs {number}")
    judge, tally, best = kind(rng, Program(0.0, noise)), Tally(), (-math.inf, None)
    for _ in range(CANDIDATES):
        effect = mixed_effect(effects) if proposer == "mixed" else 0.0
        candidate = Program(judge.incumbent.truth + effect, noise)
        candidate.bias = judge.incumbent.bias + effects.gauss(0, 1) * split_luck
        if proposer == "resubmitting" and best[1]:  # in other words, so that no stored answer stops it
            candidate.luck = best[1].luck
        elif proposer == "adapting":
            candidate.parent = best[1]
        if judge.keeps(candidate):
            judge.incumbent, best = candidate, (-math.inf, None)
            tally.real, tally.false = tally.real + (effect > 0), tally.false + (effect <= 0)
        elif judge.lead > best[0]:
            best = judge.lead, candidate
    tally.gain, tally.runs = judge.incumbent.truth, judge.runs
    return tally


def summary(kind: type[Judge], noise: Noise, proposer: str, split_luck: float = 0.0) -> list[str]:
    real, false, gain, runs = np.array(
        [astuple(search(kind, number, noise, proposer, split_luck)) for number in range(SEARCHES)]
    ).T
    share = false / np.maximum(real + false, 1)
    return [
        f"{real.mean():.1f}",
        f"{false.mean():.2f}",
        f"{share.mean():.1%} ± {100 * share.std() / math.sqrt(SEARCHES):.1f}",
        f"{gain.mean():.2f}",
        f"{runs.mean():,.0f}",
    ]


COLUMNS = ["Real keeps", "False keeps", "False share", "True gain", "Runs"]


def searches(losses: Path | None) -> str:
    noises = {"Normal": normal, "Heavy tails": heavy} | ({"Real": real_noise(losses)} if losses else {})
    rows = (
        [name, rule, *summary(kind, noise, "mixed")]
        for name, noise in noises.items()
        for rule, kind in JUDGES.items()
    )
    return table(f"{SEARCHES:,} searches of {CANDIDATES} candidates", ["Noise", "Rule", *COLUMNS], rows)


def proposers(losses: Path | None) -> str:
    """No candidate is better, so the false share is the chance of any keep."""
    kinds = ("independent", "resubmitting", "adapting")
    rows = ([rule, *(summary(kind, normal, each)[2] for each in kinds)] for rule, kind in JUDGES.items())
    return table("Searches with any keep, where no candidate is better", ["Rule", *kinds], rows)


def limits(losses: Path | None) -> str:
    """What the bound does not cover, and what the gate misses."""

    def kept(effect: float, noise: Noise, theirs: Noise) -> str:
        rngs = map(random.Random, range(10 * SEARCHES))
        keeps = [Gate(rng, Program(0.0, theirs)).keeps(Program(effect, noise)) for rng in rngs]
        return f"{statistics.fmean(keeps):.1%}"

    def rarely_bad(rng: random.Random) -> float:
        return normal(rng) + (-19 if rng.random() < 0.05 else 1)

    first = [
        *([f"Gains {effect}", kept(effect, normal, normal)] for effect in (0, 0.5, 1, 2)),
        ["No gain, but skewed", kept(0, lambda rng: 1 - rng.expovariate(1), lambda rng: 0.0)],
        ["No gain: +1, and -19 on one seed in 20", kept(0, rarely_bad, normal)],
    ]
    splits = ([luck, *summary(Gate, normal, "mixed", luck)] for luck in (0.25, 0.5))
    return table("A search's first try", ["Candidate", "Kept"], first) + table(
        "\nWith luck from a fixed split", ["Its deviation", *COLUMNS], splits
    )


def main() -> None:
    parts = {part.__name__: part for part in (searches, proposers, limits)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="searches, proposers or limits; all by default")
    parser.add_argument("--losses", type=Path, help="a CSV of real runs: record, code, steps and val_loss")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    for name in given.parts or parts:
        print(parts[name](given.losses), flush=True)


if __name__ == "__main__":
    main()
