"""What the loop needs of a backend: to train and score lanes, and to say what else it can measure."""

import abc
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeAlias

from bench.core.record import Json
from bench.core.types import Split
from bench.core.warning import ResultWarning
from bench.experiment.arm import Arm, Findings, Run, Spec, Trained
from bench.experiment.plan import Plan
from bench.experiment.progress import ProgressLog
from bench.experiment.tuning.tuner import Trial
from bench.report.arms import ArmRecord
from bench.report.provenance import Provenance
from bench.report.record import RunRecord, Timing
from bench.stats.pairing import Pairing


class Invalid(Exception):
    """An arm cheats, so no score of it means anything."""

    def __init__(self, warning: ResultWarning):
        self.warning = warning


# Given to a backend's record as a value, because its session is built on that record.
Opener: TypeAlias = Callable[[Plan, ProgressLog], AbstractContextManager["Session"]]


class Backend(typing.Protocol):
    """The part of a plan that says how its arms are trained."""

    @property
    def track_name(self) -> str: ...

    def open(self, plan: Plan, log: ProgressLog) -> AbstractContextManager["Session"]:
        """Takes the devices or processes that one experiment needs."""


class Training(abc.ABC, Generic[Spec, Trained]):
    """The part of a session that trains, scores and pairs, which is all that the looks need."""

    plan: Plan
    log: ProgressLog
    takes_turns = False  # whether both arms' rounds must come together, as where wall time is their cost

    @abc.abstractmethod
    def expect(self, runs: Mapping[Spec, int]) -> None:
        """Is told how many runs are about to come, for the progress that it shows."""

    @abc.abstractmethod
    def train(self, runs: Sequence[Run[Spec]]) -> list[Trained]:
        """Trains a round, or finds it stored, and returns a lane for each run."""

    @abc.abstractmethod
    def score(self, spec: Spec, lanes: Sequence[Trained], split: Split) -> list[float]:
        """Each lane's score on its own seed's data, which is not finite where it diverged."""

    @abc.abstractmethod
    def as_ranked(self, spec: Spec, trial: Trial, lanes: Sequence[Trained]) -> Trial:
        """A scored trial as the tuner is to see it."""

    @abc.abstractmethod
    def inspect(self, baseline: Arm[Spec, Trained], idea: Arm[Spec, Trained]) -> None:
        """Checks the trained arms before they are compared. May raise `Invalid`."""

    @abc.abstractmethod
    def pair(
        self, control: Arm[Spec, Trained], idea: Arm[Spec, Trained], alpha: float, main: Pairing | None
    ) -> Pairing:
        """Compares the idea with the baseline, or with a control after their `main` pairing."""


class Session(Training[Spec, Trained]):
    """A backend at work on one experiment. The methods with a body are for what it may be unable to do."""

    provenance: Provenance

    @abc.abstractmethod
    def check(self) -> tuple[Spec, Spec]:
        """Checks what needs no paired seed, and returns the baseline and the idea. May raise `Invalid`."""

    def controls(
        self,
        baseline: Arm[Spec, Trained],
        idea: Arm[Spec, Trained],
        verdict: str,
        tested: Callable[[Spec], Arm[Spec, Trained]],
    ) -> tuple[dict[str, Arm[Spec, Trained]], dict[str, str]]:
        """By role, each control that is due, and why any such could not be run."""
        return {}, {}

    @abc.abstractmethod
    def unscored(self) -> RunRecord:
        """What a report says that is known before any training."""

    @abc.abstractmethod
    def with_costs(self, record: ArmRecord, arm: Arm[Spec, Trained]) -> ArmRecord:
        """An arm's record, with what the backend knows of it besides its scores and tuning."""

    @abc.abstractmethod
    def with_measurements(self, record: RunRecord, findings: Findings[Spec, Trained]) -> RunRecord:
        """A scored report, with what else the backend can measure."""

    @abc.abstractmethod
    def timing(self) -> Timing: ...

    def own_content(self) -> Json:
        """Parts of the report that are stored under the user's own keys."""
        return {}

    def attachments(self, findings: Findings[Spec, Trained] | None) -> dict[str, Any]:
        """Further arguments of `Report`. There are no findings where the experiment was invalid."""
        return {}
