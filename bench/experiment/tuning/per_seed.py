"""Lets each seed tune itself on its own validation data, so that the luck of tuning is inside the test.

A seed's search is told of no other seed. That keeps the pairs independent, which the exact test needs.
"""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bench.core.types import Setting
from bench.experiment.tuning.space import Space
from bench.experiment.tuning.tuner import Choice, Proposal, Search, Trial, ranked, rounded
from bench.experiment.turns import side_by_side

FIRST_RATES = 4
RATE_TRIALS = 6  # enough where only the rate is tuned: the first rates, and two near the best
MOST_GRID_TRIALS = 6  # that a grid adds, unless the user gives a count
SMALLEST_STEP = math.log(2)  # between the first rates, where the range is narrow or a single rate
MOST_MOVES = 2
MOVED = "moved range"
# The same, where short runs find the range:
SHORT_RATES = 3
SHORT_RATE_TRIALS = 3  # the best of the short runs, and a rate on each side of the best
MOST_SHORT_GRID_TRIALS = 2
MOST_HALF_STEPS = 6
# A plateau, in fractions of the best score: so little gain since the short run, or spread over the rates.
LEAST_GAIN, LEAST_SPREAD = 0.1, 0.02


@dataclass(frozen=True)
class EachSeed:
    """Gives each seed this many trials, and more only while its best rate is the highest or the lowest."""

    trials: int
    range_share: float = 1.0  # below 1, short runs of this share of the steps find the range

    def of_seed(self, space: Space, seed: int, higher_is_better: bool) -> "SeedSearch":
        if self.range_share < 1 and self.trials > 1 and not space.rate_is_fixed:
            return AfterShortRuns(space, seed, self.trials, higher_is_better, self.range_share)
        return SeedSearch(space, seed, self.trials, higher_is_better)

    def search(self, space: Space, seeds: Sequence[int], higher_is_better: bool) -> Search[Choice]:
        searches = [self.of_seed(space, seed, higher_is_better) for seed in seeds]
        yield from side_by_side([each.whole() for each in searches])
        trials = [trial for each in searches for trial in each.trials]
        short = [trial for each in searches for trial in each.short]
        return Choice(trials, by_seed={each.seed: each.best.setting for each in searches}, short=short)

    def runs(self, space: Space, seeds: int) -> int:
        return seeds * (len(space.first_settings(self.trials)) if space.rate_is_fixed else self.trials)

    def reachable(self, space: Space) -> list[Setting]:
        alone = ({**space.start, name: value} for name, values in space.values.items() for value in values)
        return [*space.first_settings(self.trials), *(() if space.rate_is_fixed else alone)]


def trials_for(spaces: Iterable[Space], range_share: float = 1.0) -> int:
    """The trials that every arm gets by default: enough to try each value of the largest grid, if small."""
    untried = max(map(_grid_trials, spaces))
    if range_share < 1:
        return SHORT_RATE_TRIALS + min(untried, MOST_SHORT_GRID_TRIALS)
    return RATE_TRIALS + min(untried, MOST_GRID_TRIALS)


def _grid_trials(space: Space) -> int:
    """How many values the first rates leave untried."""
    return sum(len(values) - 1 for name, values in space.values.items() if name != space.minor)


class SeedSearch:
    """One seed's search, with its trials so far.

    Up to 14 trials, a larger budget only adds to what an arm without a grid tries first. So a baseline
    finds most of its runs in the store, whichever idea it meets.
    """

    def __init__(self, space: Space, seed: int, budget: int, higher_is_better: bool):
        self.seed, self.trials, self.short = seed, list[Trial](), list[Trial]()
        self._space, self._budget, self._higher_is_better = space, budget, higher_is_better
        self._count = max(min(budget - budget // 3, FIRST_RATES), budget // 3)  # of the first rates

    @property
    def best(self) -> Trial:
        return ranked(self.trials, self._higher_is_better)[0]

    @property
    def end(self) -> int:
        """1 where the highest rate is best, -1 where the lowest is or all diverged, and else 0."""
        if self._space.rate_is_fixed:
            return 0
        rate, rates = self.best.setting["lr"], self._rates
        return -1 if rate == min(rates) or math.isnan(self.best.mean) else int(rate == max(rates))

    def whole(self) -> Search[None]:
        yield from self.opening()
        if self._space.rate_is_fixed or self._budget == self._count:
            return
        yield from self._spend("refine", self._beside(1 / 3))
        yield from self._spend("refine", self._leftovers())
        for _ in range(MOST_MOVES):
            if self.end and (yield from self.move(1, 2)):
                yield from self._spend(MOVED, self._beside(1 / 3))

    def opening(self) -> Search[None]:
        """Tries rates across the range, and at the best of them the grid, one hyperparameter at a time."""
        if self._space.rate_is_fixed:
            yield from self._spend("range", self._space.first_settings(self._budget))
            return
        yield from self._spend("range", self._first_round())
        yield from self._try_grid()

    def _try_grid(self) -> Search[None]:
        for name, values in _shuffled(self._space.values.items(), random.Random(self.seed)):
            # Short runs settle the kit's own weight decay. They all had the grid's first point.
            seen = [trial.setting[name] for trial in (*self.short, *self.trials)]
            yield from self._spend("grid", [{**self.best.setting, name: v} for v in values if v not in seen])

    def move(self, *steps: float) -> Search[bool]:
        """Tries rates past the end at which the best lies, and returns whether one is better."""
        before, last = self.best, (max if self.end > 0 else min)(self._rates)
        yield from self._spend(MOVED, [self._at(last, self.end * each) for each in steps])
        return self.best is not before

    def _spend(self, stage: str, settings: Iterable[Setting]) -> Search[None]:
        """Tries those settings that are new, as far as the budget goes. A move comes on top of it."""
        tried, new = [trial.setting for trial in self.trials], list[Setting]()
        left = self._budget - sum(trial.stage != MOVED for trial in self.trials)
        for setting in settings:
            if stage != MOVED and len(new) >= left:
                break
            new += [setting] * (setting not in tried + new)
        if new:
            self.trials += yield [Proposal(each, stage, "validation", (self.seed,)) for each in new]

    def _first_round(self) -> Iterator[Setting]:
        """Rates at even steps of their logarithm, with the kit's weight decays dealt out over them.

        The shift and the order are drawn from the seed alone, so both arms have them, and over the seeds
        no rate is favoured.
        """
        space, draw = self._space, random.Random(self.seed)
        middle = math.log(min(space.rates) * max(space.rates)) / 2
        is_shifted = self._count > 1 and len(space.rates) > 1  # a single rate is tried as it was given
        lowest = (
            middle + (draw.random() - self._count / 2 if is_shifted else -(self._count // 2)) * self._step
        )
        minor = space.minor if self._count > 1 else None
        decays = [{minor: decay} for decay in _shuffled(space.values[minor], draw)] if minor else [{}]
        for at, decay in zip(range(self._count), itertools.cycle(decays)):
            yield {"lr": rounded(math.exp(lowest + at * self._step)), **space.first, **decay}

    def _leftovers(self) -> Iterator[Setting]:
        """What the budget may still allow: ever nearer rates, and in a large one the space's other points.

        The trials that another arm's grid brings go to the rate. Spent on the weight decay, they would
        search the recipe further for one arm than for the other.
        """
        rates = (each for part in range(2, self._budget + 2) for each in self._beside(1 / (3 * part)))
        points = ({**self.best.setting, **point} for point in self._space.points())
        room = max(RATE_TRIALS + MOST_GRID_TRIALS - len(self.trials), 0)
        return itertools.chain(itertools.islice(rates, room), points, rates)

    def _beside(self, steps: float) -> list[Setting]:
        return [self._at(self.best.setting["lr"], sign * steps) for sign in (1, -1)]

    def _at(self, rate: float, steps: float) -> Setting:
        return {**self.best.setting, "lr": rounded(rate * math.exp(steps * self._step))}

    @property
    def _rates(self) -> list[float]:
        """The rates tried at the best point of the grid, which may want other rates than the first did.

        While it has had only one, all rates so far stand in.
        """
        settings, best = [trial.setting for trial in self.trials], self.best.setting
        declared = [name for name in self._space.axes if name != self._space.minor]
        alike = [each for each in settings if all(each[name] == best[name] for name in declared)]
        return [each["lr"] for each in (alike if len(alike) > 1 else settings)]

    @property
    def _step(self) -> float:
        return max(math.log(max(self._space.rates) / min(self._space.rates)) / self._count, SMALLEST_STEP)


class AfterShortRuns(SeedSearch):
    """One seed's search that starts at the best of a few short runs, and walks on from there with whole runs.

    Short runs only say where to start. The walk ends once whole runs on both sides are worse, so a model
    that learns late pays with more runs and not with a worse rate. On a plateau, where whole runs point
    nowhere, the other short runs are finished too.
    """

    def __init__(self, space: Space, seed: int, budget: int, higher_is_better: bool, share: float):
        super().__init__(space, seed, budget, higher_is_better)
        self._count, self._share = SHORT_RATES, share

    def whole(self) -> Search[None]:
        yield from self.opening()
        for _ in range(MOST_HALF_STEPS):
            if self.end:
                yield from self.move(1 / 2)
        # Last, since a close neighbour that is worse by chance would end the walk.
        yield from self._spend("refine", self._leftovers())

    def opening(self) -> Search[None]:
        self.short += yield [
            Proposal(each, "short run", "validation", (self.seed,), share=self._share)
            for each in self._first_round()
        ]
        start = ranked(self.short, self._higher_is_better)[0].setting
        # Upwards first: a high rate looks worse than it is until the schedule has lowered it.
        above = {**start, "lr": rounded(start["lr"] * math.exp(self._step / 2))}
        yield from self._spend("range", [start, above])
        yield from self._try_grid()
        if end := self.end:
            yield from self._spend("range", [self._at((max if end > 0 else min)(self._rates), end / 2)])
        if self._is_on_a_plateau:
            yield from self._spend(MOVED, [trial.setting for trial in self.short])

    @property
    def _is_on_a_plateau(self) -> bool:
        best, early = self.best.mean, ranked(self.short, self._higher_is_better)[0].mean
        is_level = all(abs(trial.mean - best) <= LEAST_SPREAD * abs(best) for trial in self.trials)
        return is_level or abs(early - best) <= LEAST_GAIN * abs(best)


def _shuffled(values: Iterable[Any], draw: random.Random) -> list[Any]:
    return sorted(values, key=lambda _: draw.random())
