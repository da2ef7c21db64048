"""Protocol v1's tuning: every point of a fixed grid, chosen on the test data of paired seeds."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.errors import InputError
from bench.core.sweep import Range
from bench.core.types import Setting
from bench.experiment.tuning.space import Space
from bench.experiment.tuning.tuner import Choice, Proposal, Search, ranked

BASELINE_SEEDS = 4


@dataclass(frozen=True)
class WholeGrid:
    most_seeds: int | None = None  # on which it chooses; by default all

    def search(self, space: Space, seeds: Sequence[int], higher_is_better: bool) -> Search[Choice]:
        own = tuple(seeds[: self.most_seeds])
        trials = yield [Proposal(setting, "grid", "test", own) for setting in self.reachable(space)]
        return Choice(trials, shared=ranked(trials, higher_is_better)[0].setting)

    def runs(self, space: Space, seeds: int) -> int:
        return (len(self.reachable(space)) - 1) * min(seeds, self.most_seeds or seeds) + seeds

    def reachable(self, space: Space) -> list[Setting]:
        axes = {name: axis for name, axis in space.axes.items() if not isinstance(axis, Range)}
        if len(axes) < len(space.axes):
            raise InputError(
                "The v1 protocol tries every point of a grid, so it takes lists of values, not ranges."
            )
        return [
            {"lr": rate, **space.first, **dict(zip(axes, values, strict=True))}
            for rate, *values in itertools.product(space.rates, *axes.values())
        ]
