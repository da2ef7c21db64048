"""An arm before and after its training, and what an experiment found about its arms."""

import math
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from bench.core.types import Setting
from bench.experiment.tuning.space import Space
from bench.experiment.tuning.tuner import Choice, Tuner
from bench.stats.pairing import Pairing


class Lane(typing.Protocol):
    """One seed that was trained at one setting. The rest of it is its backend's."""

    @property
    def setting(self) -> Setting: ...

    @property
    def seed(self) -> int: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class ArmSpec:
    """An arm before any training. A backend adds what it needs to train it."""

    role: str  # baseline, idea, or a key of `RunRecord.control_arms`
    name: str
    space: Space
    tuner: Tuner
    higher_is_better: bool  # for its trials' scores


Spec = TypeVar("Spec", bound=ArmSpec)
Trained = TypeVar("Trained", bound=Lane)


@dataclass(frozen=True)
class Run(Generic[Spec]):
    """A lane that the loop asks a backend to train."""

    spec: Spec
    setting: Setting
    seed: int
    stage: str
    share: float = 1.0  # of the steps to take; a backend that cannot stop early takes them all


@dataclass(frozen=True, eq=False)
class Arm(Generic[Spec, Trained]):
    """An arm on the paired seeds so far."""

    spec: Spec
    choice: Choice = field(default_factory=Choice)
    lanes: Sequence[Trained] = ()  # one for each seed, at its chosen setting
    scores: Sequence[float] = ()  # on test data; not finite where a seed diverged

    @property
    def setting(self) -> Setting:
        """The chosen setting, or the most typical where each seed chose its own."""
        return self.choice.typical

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(lane.seed for lane in self.lanes)

    @property
    def diverged(self) -> list[int]:
        return [seed for seed, score in zip(self.seeds, self.scores, strict=True) if not math.isfinite(score)]


@dataclass(frozen=True, kw_only=True)
class Findings(Generic[Spec, Trained]):
    """What an experiment found, before it is put into words and keys."""

    baseline: Arm[Spec, Trained]
    idea: Arm[Spec, Trained]
    pairing: Pairing
    # By role, in the order of `RunRecord.control_arms`: each control, and the idea compared with it.
    controls: Mapping[str, tuple[Arm[Spec, Trained], Pairing]]
    not_run: Mapping[str, str]  # by role, why a control that was due is missing

    @property
    def arms(self) -> dict[str, Arm[Spec, Trained]]:
        """Each arm once, under the first role that it has, as in `RunRecord.arms`."""
        arms = {"baseline": self.baseline, "idea": self.idea}
        for role, (control, _) in self.controls.items():
            if control not in arms.values():
                arms[role] = control
        return arms
