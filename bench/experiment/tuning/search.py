"""Spends an arm's trials. It sees scores alone, so it cannot know which data or which arm they came from."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from bench.core.types import Setting, Split
from bench.experiment.tuning.space import Space, evenly

FEWEST_STARTS = 4  # beyond these, the first rates take at most half the trials, so that the range can move
ROUND = 2  # trials proposed together: on four tuning seeds they fill one call of eight lanes


@dataclass(frozen=True)
class Trial:
    setting: Setting
    stage: str
    split: Split
    seeds: tuple[int, ...]
    scores: tuple[float, ...]
    tiebreak: float = 0.0  # the lower wins

    @property
    def mean(self) -> float:
        """NaN if any seed diverged."""
        finite = all(map(math.isfinite, self.scores))
        return math.fsum(self.scores) / len(self.scores) if finite else math.nan


@dataclass(frozen=True)
class Choice:
    """The outcome of tuning one arm, which a later experiment can take over unchanged."""

    role: str  # baseline, idea, recipe, matched or ablation
    name: str  # which tells resized baselines apart
    setting: Setting
    trials: Sequence[Trial]
    run_off: Sequence[Trial]


RunTrials: TypeAlias = Callable[[Sequence[Setting], str], list[Trial]]  # (settings, stage) -> their trials


def ranked(trials: Iterable[Trial], higher_is_better: bool) -> list[Trial]:
    """Best first. Divergence loses to any score, and the earlier trial wins a tie."""

    def badness(trial: Trial) -> tuple[int, float, float]:
        finite = [-score if higher_is_better else score for score in trial.scores if math.isfinite(score)]
        return -len(finite), math.fsum(finite) / max(len(finite), 1), trial.tiebreak

    return sorted(trials, key=badness)


def search(space: Space, budget: int, run: RunTrials, higher_is_better: bool) -> list[Trial]:
    """Finds the learning rate's range, halves its step, tries the grid, and refines with what is left."""
    trials: list[Trial] = []

    def spend(stage: str, proposals: Iterable[Setting], most: int = budget) -> bool:
        new = (setting for setting in proposals if not any(_same(setting, t.setting) for t in trials))
        settings = list(itertools.islice(new, min(most, budget - len(trials))))
        trials.extend(run(settings, stage) if settings else ())
        return bool(settings)

    def best() -> Setting:
        return ranked(trials, higher_is_better)[0].setting

    starts = evenly(space.rates, min(budget, max(FEWEST_STARTS, budget // 2)))
    spend("range", ({"lr": rate, **space.first} for rate in starts))
    if not space.rate_is_fixed:
        while spend("range", _scaled(best(), _factors_past_edge(best(), trials))):
            pass
        spend("half step", _scaled(best(), (2**-0.5, 2**0.5)))
    rate = best()["lr"]
    spend("grid", ({"lr": rate, **point} for point in space.variations()))
    while not space.rate_is_fixed and spend("refine", _refinements(ranked(trials, higher_is_better)), ROUND):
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


def rounded(rate: float) -> float:
    """So that it can be read and typed back in."""
    return float(f"{rate:.3g}")
