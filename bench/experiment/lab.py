"""What every step of one experiment works with."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from bench.core.idea import Idea
from bench.devices.placement import choose_placement
from bench.experiment.journal import Journal
from bench.planning.plan import Plan
from bench.planning.provenance import provenance_of
from bench.report.strict import Json
from bench.training.data import Data
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer


@dataclass(frozen=True)
class Lab:
    plan: Plan
    data: Data
    runtime: Runtime
    journal: Journal
    provenance: Json = field(init=False)

    def __post_init__(self) -> None:
        # Taken now, so that a file edited during the run is not credited with its result.
        object.__setattr__(self, "provenance", provenance_of(self.plan, self.runtime.placement))

    @property
    def higher_is_better(self) -> bool:
        return self.plan.track.metric.higher_is_better

    def trainer(self, idea: Idea) -> Trainer:
        return Trainer(idea, self.plan.protocol, self.data, self.runtime)


@contextlib.contextmanager
def lab_for(plan: Plan, journal: Journal) -> Iterator[Lab]:
    """With the plan's numerical settings in force, and the store if the plan uses the cache."""
    with (
        numerics(matmul=plan.matmul),
        Runtime(
            choose_placement(),
            journal.advance,
            plan.cache,
            keep_results=plan.cache,
            deterministic=plan.deterministic,
        ) as runtime,
    ):
        data = Data(plan.track, plan.budget, runtime)
        data.require_room(len(plan.seeds) + plan.protocol.tuning_seeds)
        yield Lab(plan, data, runtime, journal)
