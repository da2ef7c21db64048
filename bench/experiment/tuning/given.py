"""Tuners that take their settings from an earlier experiment."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.types import Setting
from bench.experiment.tuning.space import Space
from bench.experiment.tuning.tuner import Choice, Proposal, Search, Trial, Tuner, ranked


@dataclass(frozen=True)
class Frozen:
    """Keeps the one setting that a screen chose, and asks for no trial."""

    choice: Choice

    def search(self, space: Space, seeds: Sequence[int], higher_is_better: bool) -> Search[Choice]:
        yield from ()
        return self.choice

    def runs(self, space: Space, seeds: int) -> int:
        return seeds

    def reachable(self, space: Space) -> list[Setting]:
        return [self.choice.typical]


@dataclass(frozen=True)
class Repeated:
    """Runs each seed's stored trials again, and chooses among them anew."""

    trials: Sequence[Trial]
    otherwise: Tuner  # for a look at seeds that have none

    def search(self, space: Space, seeds: Sequence[int], higher_is_better: bool) -> Search[Choice]:
        stored = [trial for seed in seeds for trial in self.trials if trial.seeds == (seed,)]
        if {trial.seeds[0] for trial in stored} != set(seeds):
            return (yield from self.otherwise.search(space, seeds, higher_is_better))
        trials = yield [Proposal(each.setting, each.stage, "validation", each.seeds) for each in stored]
        worst_first = reversed(ranked(trials, higher_is_better))
        best = {trial.seeds[0]: trial.setting for trial in worst_first}
        return Choice(trials, by_seed={seed: best[seed] for seed in seeds})

    def runs(self, space: Space, seeds: int) -> int:
        return self.otherwise.runs(space, seeds)

    def reachable(self, space: Space) -> list[Setting]:
        return self.otherwise.reachable(space)
