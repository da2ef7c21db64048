"""What every step of one experiment works with."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from bench.core.idea import Idea
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.fingerprint.identity import provenance_of
from bench.experiment.progress import ProgressLog
from bench.experiment.tuning.space import space_for
from bench.report.provenance import Provenance
from bench.training.data import Data
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer


@dataclass(frozen=True)
class RunContext:
    plan: JaxPlan
    data: Data
    runtime: Runtime
    log: ProgressLog
    provenance: (
        Provenance  # taken first, so that a file edited during the run is not credited with its result
    )

    def trainer(self, idea: Idea) -> Trainer:
        arms = [
            (arm, space_for(arm, self.plan.backend.sweep).start)
            for arm in (self.plan.idea, self.plan.baseline)
        ]
        return Trainer(
            idea, self.plan.protocol, self.data, self.runtime, self.plan.backend.judge.is_cost, arms
        )


@contextlib.contextmanager
def context_for(plan: JaxPlan, log: ProgressLog) -> Iterator[RunContext]:
    """An experiment's context, with the plan's numerical settings and, if it caches, the store."""
    with (
        numerics(matmul=plan.backend.matmul),
        Runtime(
            choose_placement(),
            log.advance,
            plan.cache,
            keep_results=plan.cache,
            deterministic=plan.backend.deterministic,
        ) as runtime,
    ):
        data = Data(plan.backend.track, plan.backend.budget, runtime)
        data.require_room(len(plan.seeds) + plan.protocol.tuning_seeds)
        yield RunContext(plan, data, runtime, log, provenance_of(plan))
