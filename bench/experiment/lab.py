"""What every step of one experiment works with."""

from dataclasses import dataclass

from bench.core.idea import Idea
from bench.experiment.journal import Journal
from bench.experiment.plan import Plan
from bench.training.data import Data
from bench.training.runtime import Runtime
from bench.training.trainer import Trainer


@dataclass(frozen=True)
class Lab:
    plan: Plan
    data: Data
    runtime: Runtime
    journal: Journal

    @property
    def higher_is_better(self) -> bool:
        return self.plan.track.metric.higher_is_better

    def trainer(self, idea: Idea) -> Trainer:
        return Trainer(idea, self.plan.protocol, self.data, self.runtime)
