"""Chooses one setting for all paired seeds. The luck of that choice is outside the test."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bench.core.types import Setting
from bench.experiment.tuning.space import Space, evenly
from bench.experiment.tuning.tuner import Choice, Proposal, Search, Trial, ranked, rounded

FEWEST_STARTS = 4  # beyond these, the first rates take at most half the trials, so that the range can move
ROUND = 2  # trials proposed together: on four tuning seeds they fill one call of eight lanes


@dataclass(frozen=True)
class Shared:
    """Searches on seeds that are kept for tuning. Its finalists then run off on the paired seeds."""

    trials: int
    tuning_seeds: tuple[int, ...]
    finalists: int

    def search(self, space: Space, seeds: Sequence[int], higher_is_better: bool) -> Search[Choice]:
        trials = yield from search(space, self.trials, self.tuning_seeds, higher_is_better)
        best = finalists(trials, self.finalists, higher_is_better)
        run_off = yield [Proposal(setting, "run-off", "validation", tuple(seeds)) for setting in best]
        return Choice(trials, run_off, shared=ranked(run_off, higher_is_better)[0].setting)

    def runs(self, space: Space, seeds: int) -> int:
        return self.trials * len(self.tuning_seeds) + min(self.finalists, self.trials) * seeds

    def reachable(self, space: Space) -> list[Setting]:
        return space.first_settings(self.trials + 1)


def search(space: Space, budget: int, seeds: tuple[int, ...], higher_is_better: bool) -> Search[list[Trial]]:
    """Finds the learning rate's range, halves its step, tries the grid, and refines with what is left."""
    trials: list[Trial] = []

    def spend(stage: str, proposals: Iterable[Setting], most: int = budget) -> Search[bool]:
        new = (setting for setting in proposals if not any(_same(setting, t.setting) for t in trials))
        if settings := list(itertools.islice(new, min(most, budget - len(trials)))):
            trials.extend((yield [Proposal(setting, stage, "validation", seeds) for setting in settings]))
        return bool(settings)

    def best() -> Setting:
        return ranked(trials, higher_is_better)[0].setting

    starts = evenly(space.rates, min(budget, max(FEWEST_STARTS, budget // 2)))
    yield from spend("range", ({"lr": rate, **space.first} for rate in starts))
    if not space.rate_is_fixed:
        while (yield from spend("range", _scaled(best(), _factors_past_edge(best(), trials)))):
            pass
        yield from spend("half step", _scaled(best(), (2**-0.5, 2**0.5)))
    rate = best()["lr"]
    yield from spend("grid", ({"lr": rate, **point} for point in space.variations()))
    if not space.rate_is_fixed:
        while (yield from spend("refine", _refinements(ranked(trials, higher_is_better)), ROUND)):
            pass
    return trials


def finalists(trials: Iterable[Trial], count: int, higher_is_better: bool) -> list[Setting]:
    """The best settings. Weight decay alone changes too little to be worth a second place."""
    chosen: list[Setting] = []
    for trial in ranked(trials, higher_is_better):
        if not any({**trial.setting, "weight_decay": 0} == {**other, "weight_decay": 0} for other in chosen):
            chosen.append(trial.setting)
    return chosen[:count]


def _factors_past_edge(best: Setting, trials: Sequence[Trial]) -> tuple[float, ...]:
    rates = [trial.setting["lr"] for trial in trials]
    if not any(math.isfinite(trial.mean) for trial in trials):
        return tuple(min(rates) / best["lr"] / drop for drop in (9, 81))
    if min(rates) == max(rates):
        return 1 / 3, 3
    if best["lr"] == min(rates):
        return 1 / 3, 1 / 9
    return (3, 9) if best["lr"] == max(rates) else ()


def _same(one: Setting, other: Setting) -> bool:
    """A rate that is reached by two routes differs by its rounding."""
    return math.isclose(one["lr"], other["lr"], rel_tol=0.01) and {**one, "lr": 0} == {**other, "lr": 0}


def _refinements(best_first: Sequence[Trial]) -> Iterator[Setting]:
    """Ever nearer rates around the best trial, and when those run out, around the next."""
    for trial, halvings in itertools.product(best_first, range(5)):
        yield from _scaled(trial.setting, (2 ** -(0.5**halvings), 2 ** (0.5**halvings)))


def _scaled(setting: Setting, factors: Iterable[float]) -> Iterator[Setting]:
    return ({**setting, "lr": rounded(setting["lr"] * factor)} for factor in factors)
