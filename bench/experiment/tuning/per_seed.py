"""Lets each seed tune itself on its own validation data, so that the luck of tuning is inside the test."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bench.core.types import Setting
from bench.experiment.tuning.space import Space
from bench.experiment.tuning.tuner import Choice, Proposal, Search, Trial, ranked, rounded

SMALLEST_STEP = math.log(2)  # between the first rates, where the range is narrow or a single rate
MOST_MOVES = 2


@dataclass(frozen=True)
class EachSeed:
    trials: int

    def search(self, space: Space, seeds: Sequence[int], higher_is_better: bool) -> Search[Choice]:
        trials = yield from search_each_seed(space, seeds, self.trials, higher_is_better)
        best = {seed: ranked(own, higher_is_better)[0].setting for seed, own in trials.items()}
        return Choice(list(itertools.chain(*trials.values())), by_seed=best)

    def runs(self, space: Space, seeds: int) -> int:
        return seeds * (len(self.reachable(space)) if space.rate_is_fixed else self.trials)

    def reachable(self, space: Space) -> list[Setting]:
        return space.first_settings(self.trials)


def first_round(space: Space, seed: int, budget: int) -> list[Setting]:
    """Two thirds of a seed's trials, spread evenly over the logarithm of the rate."""
    points = [space.first, *itertools.islice(space.variations(), budget - 1)]
    if space.rate_is_fixed:
        return space.first_settings(budget)
    # Drawn from the seed alone, so both arms have it, and no rate is favoured by where the grid lies.
    draw, count, step = random.Random(seed), budget - budget // 3, _step(space, budget)
    lowest = math.log(min(space.rates) * max(space.rates)) / 2 + (draw.random() - count / 2) * step
    rates = [rounded(math.exp(lowest + at * step)) for at in range(count)]
    return [{"lr": rate, **point} for rate, point in zip(rates, _dealt(points, draw), strict=False)]


def search_each_seed(
    space: Space, seeds: Sequence[int], budget: int, higher_is_better: bool
) -> Search[dict[int, list[Trial]]]:
    """Each seed's trials: the first round, and then the rest beside the best of that.

    A round is known whole when it starts, so it can fill a device.
    """
    trials: dict[int, list[Trial]] = {seed: [] for seed in seeds}
    near, step = (0, 0.0) if space.rate_is_fixed else (budget // 3, _step(space, budget))

    def spend(stage: str, propose: Callable[[int], Iterable[Setting]]) -> Search[None]:
        tried = {seed: [trial.setting for trial in own] for seed, own in trials.items()}
        if lanes := [(each, seed) for seed in seeds for each in propose(seed) if each not in tried[seed]]:
            for trial in (yield [Proposal(each, stage, "validation", (seed,)) for each, seed in lanes]):
                trials[trial.seeds[0]].append(trial)

    def best(seed: int) -> Setting:
        return ranked(trials[seed], higher_is_better)[0].setting

    def beside(seed: int) -> Iterable[Setting]:
        offsets = [(-1) ** at * (at // 2 + 1) / (near + 1) for at in range(near)]
        return [_moved(best(seed), best(seed)["lr"], offset * step) for offset in offsets]

    def beyond(side: int) -> Callable[[int], Iterable[Setting]]:
        return lambda seed: [
            past_end(space, trials[seed], budget, side * n, higher_is_better) for n in (1, 2)
        ]

    yield from spend("range", lambda seed: first_round(space, seed, budget))
    yield from spend("refine", beside)
    for _ in range(MOST_MOVES if near else 0):
        ends = [end_of(own, higher_is_better) for own in trials.values()]
        if not (side := next((side for side in (-1, 1) if 2 * ends.count(side) > len(ends)), 0)):
            break
        yield from spend("moved range", beyond(side))
        yield from spend("moved range", beside)
    return trials


def past_end(
    space: Space, trials: Sequence[Trial], budget: int, steps: int, higher_is_better: bool
) -> Setting:
    """The best setting, at a rate this many steps above the highest tried, or below the lowest."""
    end = (max if steps > 0 else min)(trial.setting["lr"] for trial in trials)
    return _moved(ranked(trials, higher_is_better)[0].setting, end, steps * _step(space, budget))


def end_of(trials: Sequence[Trial], higher_is_better: bool) -> int:
    """1 where the best is at the highest rate, -1 where it is at the lowest or all diverged, and else 0."""
    best, rates = ranked(trials, higher_is_better)[0], [trial.setting["lr"] for trial in trials]
    if best.setting["lr"] == min(rates) or math.isnan(best.mean):
        return -1
    return int(best.setting["lr"] == max(rates))


def _step(space: Space, budget: int) -> float:
    return max(math.log(max(space.rates) / min(space.rates)) / (budget - budget // 3), SMALLEST_STEP)


def _dealt(points: Sequence[Setting], draw: random.Random) -> Iterable[Setting]:
    """Each in turn, in an order of the seed's own, so that no point keeps to one part of the range."""
    return itertools.cycle(sorted(points, key=lambda _: draw.random()))


def _moved(setting: Setting, rate: float, log_factor: float) -> Setting:
    return {**setting, "lr": rounded(rate * math.exp(log_factor))}
