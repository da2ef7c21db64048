"""The part of a plan that is particular to JAX models: their track, and how they are trained and judged."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from bench.core.idea import Idea
from bench.core.judge import UNITS, Judge
from bench.core.protocol import Budget
from bench.core.sweep import Sweep
from bench.core.track import Track
from bench.experiment.backends.interface import Opener, Session
from bench.experiment.plan import Plan
from bench.experiment.progress import ProgressLog


@dataclass(frozen=True, kw_only=True)
class JaxBackend:
    opener: Opener
    track: Track
    sweep: Sweep
    budget: Budget
    judge: Judge
    match: str
    ablate: bool | None  # None runs the ablation where the idea wins
    matmul: str
    deterministic: bool
    named: Mapping[str, Mapping[str, Any]]  # of the idea, the model and the track, those given by name
    # The hashes of its programs so far, since each takes a trace.
    hashed: dict[object, str | None] = field(default_factory=dict, init=False, repr=False)

    @property
    def track_name(self) -> str:
        return self.track.name

    @property
    def metric(self) -> str:
        """The name of what the arms are compared by."""
        return f"{UNITS[self.judge.by]} to target" if self.judge.is_cost else str(self.track.metric.name)

    @property
    def higher_is_better(self) -> bool:
        return self.track.metric.higher_is_better and not self.judge.is_cost

    def open(self, plan: Plan, log: ProgressLog) -> AbstractContextManager[Session]:
        return self.opener(plan, log)


JaxPlan: TypeAlias = Plan[Idea, JaxBackend]
