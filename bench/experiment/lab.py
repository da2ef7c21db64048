"""What every step of one experiment works with."""

from dataclasses import dataclass, field

from bench.core.idea import Idea
from bench.experiment.journal import Journal
from bench.planning.plan import Plan
from bench.planning.provenance import provenance_of
from bench.report.strict import Json
from bench.training.data import Data
from bench.training.runtime import Runtime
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
