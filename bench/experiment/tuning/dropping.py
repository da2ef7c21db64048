"""Tells early that an idea is clearly behind. It reads validation scores alone."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from bench.core.types import Setting
from bench.experiment.tuning.per_seed import end_of, first_round, past_end
from bench.experiment.tuning.space import Space
from bench.experiment.tuning.tuner import Proposal, Trial, ranked
from bench.stats.sequential import Dropping

Tried: TypeAlias = tuple[Space, Callable[[list[Proposal]], list[Trial]]]  # an arm, and what runs its trials


@dataclass(frozen=True)
class Deficit:
    seeds: int
    idea: float  # the median validation score on those
    baseline: float


def deficit_of(
    rule: Dropping, baseline: Tried, idea: Tried, seeds: Sequence[int], budget: int, higher_is_better: bool
) -> Deficit | None:
    """Trains each seed's first round of tuning, a few seeds at a time. An idea that stays finds it stored.

    One that does best at an end of the range on every seed may only need other rates. It gets a step past
    that end, and stays if that is better again.
    """

    def tried(arm: Tried, lanes: Iterable[tuple[Setting, int]]) -> list[Trial]:
        return arm[1]([Proposal(setting, "first look", "validation", (seed,)) for setting, seed in lanes])

    def first_trials(arm: Tried, some: Sequence[int]) -> list[Trial]:
        return tried(arm, ((each, seed) for seed in some for each in first_round(arm[0], seed, budget)))

    def best(trials: Sequence[Trial], some: Sequence[int]) -> list[float]:
        return [ranked(_of(trials, seed), higher_is_better)[0].mean for seed in some]

    def shared_end(some: Sequence[int]) -> int:
        ends = {0} if space.rate_is_fixed else {end_of(_of(ours, seed), higher_is_better) for seed in some}
        return ends.pop() if len(ends) == 1 else 0

    if len(seeds) < rule.counts[0]:
        return None
    space, ours, done = idea[0], list[Trial](), 0
    theirs = best(first_trials(baseline, seeds[: rule.counts[-1]]), seeds[: rule.counts[-1]])
    for some in (seeds[:count] for count in rule.counts if count <= len(seeds)):
        ours += first_trials(idea, some[done:])
        done = len(some)
        if rule.is_behind(theirs, best(ours, some), higher_is_better) and (side := shared_end(some)):
            ours += tried(
                idea, [(past_end(space, _of(ours, s), budget, side, higher_is_better), s) for s in some]
            )
        if rule.is_behind(theirs, best(ours, some), higher_is_better) and not shared_end(some):
            return Deficit(done, statistics.median(best(ours, some)), statistics.median(theirs[:done]))
    return None


def _of(trials: Sequence[Trial], seed: int) -> list[Trial]:
    return [trial for trial in trials if seed in trial.seeds]
