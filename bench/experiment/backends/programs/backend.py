"""The part of a plan that is particular to the user's own programs: what they print, and how they run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from bench.core.sweep import Axis
from bench.experiment.backends.interface import Opener, Session
from bench.experiment.plan import Plan
from bench.experiment.progress import ProgressLog
from bench.experiment.tuning.space import Space
from bench.training.external.credentials import Secrets
from bench.training.external.runner import Launch
from bench.training.external.snapshot import Trees
from bench.training.external.stored import TRACK

Program: TypeAlias = str | Callable[..., Any]


@dataclass(frozen=True)
class NamedProgram:
    name: str
    program: Program
    space: Space


@dataclass(frozen=True, kw_only=True)
class ProgramBackend:
    opener: Opener
    against: str | None
    select: str
    score: str
    higher_is_better: bool
    selects_higher: bool  # whether a higher `select` is better
    rates: tuple[float, ...]  # none, one that is fixed, or the ends of a range
    grid: Mapping[str, Axis]
    replace: tuple[str, ...]
    figure: Mapping[str, str]
    read: tuple[str, ...]
    share: tuple[str, ...]
    watch: tuple[str, ...]
    ignore: tuple[str, ...]
    jobs: int
    timeout: float | None
    retry: bool
    secrets: Secrets  # of the commands and of `replace`, which hold placeholders for them
    launch: Launch | None = None
    trees: Trees | None = None  # in place of the working tree and `against`
    must_start: bool = True  # whether an arm whose first run fails is an error, and not just a failed run
    # By role, the files that an earlier report's runs read. Until its own have run, they identify an arm.
    inputs: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def track_name(self) -> str:
        return TRACK

    def open(self, plan: Plan, log: ProgressLog) -> AbstractContextManager[Session]:
        return self.opener(plan, log)


ProgramPlan: TypeAlias = Plan[NamedProgram, ProgramBackend]
