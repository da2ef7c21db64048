"""What an experiment found, before it is put into words and keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench.experiment.arm import Arm
from bench.experiment.backends.jax.references import Taken
from bench.experiment.pairing import Pairing
from bench.report.record import CheckRecord


@dataclass(frozen=True)
class ControlArm:
    """An arm that tests another explanation of the result, and the idea compared with it."""

    arm: Arm
    pairing: Pairing


@dataclass(frozen=True, kw_only=True)
class Findings:
    baseline: Arm
    idea: Arm
    pairing: Pairing
    identities: Mapping[str, Any] | None
    controls: Mapping[str, ControlArm]  # by role, in the order of `RunRecord.control_arms`
    not_run: Mapping[str, str]  # by role, why a control that was due is missing
    references: Mapping[str, Sequence[float]]
    reference_readings: Mapping[str, Taken]
    checks: Sequence[CheckRecord]

    @property
    def arms(self) -> dict[str, Arm]:
        """Each arm once, under the first role that it has, as in `RunRecord.arms`."""
        arms = {"baseline": self.baseline, "idea": self.idea}
        for role, control in self.controls.items():
            if not any(control.arm is known for known in arms.values()):
                arms[role] = control.arm
        return arms


@dataclass(frozen=True)
class Leak:
    """An arm reads the future, so no score of it means anything."""

    name: str
    effect: float
    identities: Mapping[str, Any] | None
