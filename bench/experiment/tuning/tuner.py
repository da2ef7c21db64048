"""What every tuner works with. It sees scores alone, so it cannot know which data or arm they came from."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias, TypeVar

from bench.core.types import Setting, Split
from bench.experiment.tuning.space import Space
from bench.experiment.turns import Asking


@dataclass(frozen=True)
class Proposal:
    """A setting that a tuner wants trained on some seeds, and scored on one split."""

    setting: Setting
    stage: str
    split: Split
    seeds: tuple[int, ...]
    share: float = field(default=1.0, kw_only=True)  # of a whole run's steps, after which it is scored


@dataclass(frozen=True)
class Trial(Proposal):
    """A proposal with its score on each seed."""

    scores: tuple[float, ...]
    tiebreak: float = 0.0  # the lower wins

    @property
    def mean(self) -> float:
        """The mean score, which is NaN if any seed diverged."""
        finite = all(map(math.isfinite, self.scores))
        return math.fsum(self.scores) / len(self.scores) if finite else math.nan


@dataclass(frozen=True)
class Choice:
    """What tuning one arm has tried, and the setting that it chose for all seeds or for each."""

    trials: Sequence[Trial] = ()
    run_off: Sequence[Trial] = ()
    shared: Setting | None = None
    by_seed: Mapping[int, Setting] = field(default_factory=dict)
    short: Sequence[Trial] = ()  # scored before their last step, and so never chosen

    def covers(self, seed: int) -> bool:
        return self.shared is not None or seed in self.by_seed

    def setting_of(self, seed: int) -> Setting:
        return self.by_seed[seed] if self.shared is None else self.shared

    @property
    def typical(self) -> Setting:
        return most_typical(list(self.by_seed.values())) if self.shared is None else self.shared

    def followed_by(self, later: "Choice") -> "Choice":
        trials, run_off = [*self.trials, *later.trials], [*self.run_off, *later.run_off]
        return Choice(
            trials, run_off, later.shared, {**self.by_seed, **later.by_seed}, [*self.short, *later.short]
        )


Result = TypeVar("Result")
Search: TypeAlias = Asking[Proposal, Trial, Result]


class Tuner(Protocol):
    """A way to spend an arm's trials."""

    def search(self, space: Space, seeds: Sequence[int], higher_is_better: bool) -> Search[Choice]:
        """Asks for rounds of trials, and returns a choice that covers these paired seeds."""

    def runs(self, space: Space, seeds: int) -> int:
        """How many runs it usually takes until so many paired seeds are trained at their settings."""

    def reachable(self, space: Space) -> list[Setting]:
        """A setting for each architecture that it may ask for, beginning with the first."""


def ranked(trials: Iterable[Trial], higher_is_better: bool) -> list[Trial]:
    """The trials with the best first. Divergence loses to any score, and the earlier trial wins a tie."""

    def badness(trial: Trial) -> tuple[int, float, float]:
        finite = [-score if higher_is_better else score for score in trial.scores if math.isfinite(score)]
        return -len(finite), math.fsum(finite) / max(len(finite), 1), trial.tiebreak

    return sorted(trials, key=badness)


def most_typical(settings: Sequence[Setting]) -> Setting:
    """The setting at the median rate, among those that agree most with the others in all but the rate."""

    def agreement(setting: Setting) -> int:
        return sum(other[name] == setting[name] for other in settings for name in setting if name != "lr")

    most = max(map(agreement, settings))
    alike = sorted((each for each in settings if agreement(each) == most), key=lambda each: each.get("lr", 0))
    return alike[(len(alike) - 1) // 2]


def rounded(rate: float) -> float:
    """A rate with three digits, so that it can be read and typed back in."""
    return float(f"{rate:.3g}")
