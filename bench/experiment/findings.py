"""What an experiment found, before it is put into words and keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.core.identities import is_broken
from bench.core.record import json_safe
from bench.experiment.arm import Arm
from bench.experiment.pairing import Pairing
from bench.experiment.references import Taken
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
    advantages: Mapping[str, float]  # by measure, how many times the loser's cost the winner has
    matched: Mapping[str, ControlArm] = field(default_factory=dict)
    unmatched: Mapping[str, str] = field(default_factory=dict)  # by measure, why no baseline fits
    ablation: ControlArm | None = None
    references: Mapping[str, Sequence[float]]
    reference_readings: Mapping[str, Taken] = field(default_factory=dict)
    checks: Sequence[CheckRecord]

    @property
    def controls(self) -> dict[str, ControlArm]:
        """By role: the baseline at the idea's cost, and the idea without its mechanism."""
        matched = {f"matched_{measure}": control for measure, control in self.matched.items()}
        return matched | ({"ablation": self.ablation} if self.ablation else {})

    @property
    def arms(self) -> dict[str, Arm]:
        """Each arm once, under the first role that it has, as in `RunRecord.arms`."""
        arms = {"baseline": self.baseline, "idea": self.idea}
        for role, control in self.controls.items():
            if not any(control.arm is known for known in arms.values()):
                arms[role] = control.arm
        return arms

    @property
    def mechanism_confirmed(self) -> bool:
        verdicts = [check.confirmed for check in self.checks if check.confirmed is not None]
        return bool(verdicts) and all(verdicts) and not self.broken_identities

    @property
    def broken_identities(self) -> list[str]:
        return [name for name, value in (self.identities or {}).items() if is_broken(json_safe(value))]


@dataclass(frozen=True)
class Leak:
    """An arm reads the future, so no score of it means anything."""

    name: str
    effect: float
    identities: Mapping[str, Any] | None
