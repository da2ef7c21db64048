"""Tells early that an idea is clearly behind. It reads validation scores alone."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.experiment.tuning.per_seed import RunLanes, end_of, first_round, past_end
from bench.experiment.tuning.search import Trial, ranked
from bench.experiment.tuning.space import Space
from bench.stats.gain import gains

LOOKS = (2, 4, 8)  # after this many seeds
DEVIATIONS = 2.0


@dataclass(frozen=True)
class Deficit:
    seeds: int
    idea: float  # the median validation score on those
    baseline: float


def deficit_of(
    baseline: tuple[Space, RunLanes],
    idea: tuple[Space, RunLanes],
    seeds: Sequence[int],
    budget: int,
    higher_is_better: bool,
) -> Deficit | None:
    """Trains the first round of `fast` a few seeds at a time. An idea that stays finds those lanes stored.

    One that does best at an end of the range on every seed may only need other rates. It gets a step past
    that end, and stays if that is better again.
    """

    def first_trials(space: Space, run: RunLanes, some: Sequence[int]) -> list[Trial]:
        return run([(each, seed) for seed in some for each in first_round(space, seed, budget)], "first look")

    def best(trials: Sequence[Trial], some: Sequence[int]) -> dict[int, float]:
        return {seed: ranked(_of(trials, seed), higher_is_better)[0].mean for seed in some}

    def shared_end(some: Sequence[int]) -> int:
        ends = {end_of(_of(ours, seed), higher_is_better) for seed in some}
        return ends.pop() if len(ends) == 1 and not space.rate_is_fixed else 0

    if len(seeds) < LOOKS[0]:
        return None
    (space, run), ours, done = idea, list[Trial](), 0
    theirs = best(first_trials(*baseline, seeds[: LOOKS[-1]]), seeds[: LOOKS[-1]])
    for some in (seeds[:count] for count in LOOKS if count <= len(seeds)):
        ours += first_trials(space, run, some[done:])
        done = len(some)
        if is_clearly_behind(theirs, best(ours, some), higher_is_better) and (side := shared_end(some)):
            further = [(past_end(space, _of(ours, s), budget, side, higher_is_better), s) for s in some]
            ours += run(further, "first look")
        if is_clearly_behind(theirs, best(ours, some), higher_is_better) and not shared_end(some):
            own = statistics.median(best(ours, some).values())
            return Deficit(len(some), own, statistics.median(theirs[seed] for seed in some))
    return None


def is_clearly_behind(
    baseline: Mapping[int, float], idea: Mapping[int, float], higher_is_better: bool
) -> bool:
    """On every seed so far, and on average by more than the baseline's own seeds differ from each other."""
    scores = list(baseline.values())
    if not all(map(math.isfinite, [*scores, *idea.values()])):
        return False
    spread = statistics.stdev(gains([statistics.median(scores)] * len(scores), scores, higher_is_better))
    leads = gains([baseline[seed] for seed in idea], list(idea.values()), higher_is_better)
    return bool(leads.max() < 0 and leads.mean() < -DEVIATIONS * spread * math.sqrt(2 / len(leads)))


def _of(trials: Sequence[Trial], seed: int) -> list[Trial]:
    return [trial for trial in trials if seed in trial.seeds]
