"""Tells early that an idea is clearly behind. It reads validation scores alone."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from bench.experiment.tuning.per_seed import EachSeed, SeedSearch
from bench.experiment.tuning.space import Space
from bench.experiment.tuning.tuner import Proposal, Trial
from bench.experiment.turns import answered, side_by_side
from bench.stats.sequential import Dropping

Tried: TypeAlias = tuple[Space, Callable[[list[Proposal]], list[Trial]]]  # an arm, and what runs its trials


@dataclass(frozen=True)
class Deficit:
    seeds: int
    idea: float  # the median validation score on those
    baseline: float


def deficit_of(
    rule: Dropping,
    baseline: Tried,
    idea: Tried,
    seeds: Sequence[int],
    tuner: EachSeed,
    higher_is_better: bool,
) -> Deficit | None:
    """Runs the opening of each seed's tuning, a few seeds at a time. An idea that stays finds it stored.

    One that does best at an end of the range on every seed may only need other rates. It gets a step past
    that end, and stays if that is better again.
    """

    def opened(arm: Tried, some: Sequence[int]) -> list[SeedSearch]:
        searches = [tuner.of_seed(arm[0], seed, higher_is_better) for seed in some]
        answered(side_by_side([each.opening() for each in searches]), arm[1])
        return searches

    def is_behind() -> bool:
        return rule.is_behind(theirs, [each.best.mean for each in ours], higher_is_better)

    def shares_an_end() -> bool:
        return {each.end for each in ours} in ({1}, {-1})

    if len(seeds) < rule.counts[0]:
        return None
    theirs, ours = [each.best.mean for each in opened(baseline, seeds[: rule.counts[-1]])], list[SeedSearch]()
    for count in (count for count in rule.counts if count <= len(seeds)):
        ours += opened(idea, seeds[len(ours) : count])
        if is_behind() and shares_an_end():
            answered(side_by_side([each.move(1) for each in ours]), idea[1])
        if is_behind() and not shares_an_end():
            own = statistics.median(each.best.mean for each in ours)
            return Deficit(count, own, statistics.median(theirs[:count]))
    return None
