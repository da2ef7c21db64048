"""Tuners that take their settings from an earlier experiment."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.record import canonical
from bench.core.sweep import Range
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
class Inherited:
    """Takes over another arm's rate, and those of its other values that this arm's space has."""

    setting: Setting  # as JSON spells it

    def search(self, space: Space, seeds: Sequence[int], higher_is_better: bool) -> Search[Choice]:
        yield from ()
        return Choice(shared=self.within(space))

    def runs(self, space: Space, seeds: int) -> int:
        return seeds

    def reachable(self, space: Space) -> list[Setting]:
        return [self.within(space)]

    def within(self, space: Space) -> Setting:
        own = dict(space.start)
        for name, value in self.setting.items():
            axis = space.axes.get(name, ())
            if name == "lr" and not space.rate_is_fixed:
                own[name] = value
            elif isinstance(axis, Range):
                own[name] = value if axis.holds(value) else own[name]
            elif alike := [each for each in axis if canonical(each) == canonical(value)]:
                own[name] = alike[0]
        return own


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
