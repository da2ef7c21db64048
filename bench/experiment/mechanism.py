"""Checks an idea's claims: its identities and causality before training, its signatures after."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench.core.errors import InputError, blamed_on
from bench.core.idea import Idea
from bench.core.signature import Signature, TooShort
from bench.core.types import Setting
from bench.experiment.arm import Arm, ArmSpec
from bench.experiment.context import RunContext
from bench.report.record import CheckRecord
from bench.signatures.compiled import CompiledSignatures, describe
from bench.signatures.invariants import causality
from bench.training.programs import Programs
from bench.training.trainer import Trained

_CAUSALITY = causality()
_NOT_FINITE = (
    "not finite on some seed: training diverged, or jacfwd disagrees with finite differences, "
    "as it does under stop_gradient or a straight-through estimator"
)


def identities_of(idea: Idea) -> Mapping[str, Any] | None:
    if idea.identities is None:
        return None
    with blamed_on(f"The identities of {idea.name}"):
        return {name: np.asarray(value).tolist() for name, value in idea.identities().items()}


class SignatureChecker:
    """Holds the signatures of each architecture, so that they compile while the arms train."""

    def __init__(self, context: RunContext, signatures: Sequence[Signature]):
        self._context, self._signatures = context, signatures
        self._compiled: dict[Programs, CompiledSignatures] = {}

    def compiled_for(self, spec: ArmSpec, setting: Setting) -> CompiledSignatures:
        programs = spec.trainer.programs(setting)
        if programs not in self._compiled:
            self._compiled[programs] = CompiledSignatures(
                self._signatures, programs, self._context.data, self._context.runtime
            )
        return self._compiled[programs]

    def require_measurable(self, spec: ArmSpec) -> None:
        for at, obstacle in self.compiled_for(spec, spec.space.start).obstacles.items():
            if isinstance(obstacle, TooShort):
                continue
            with blamed_on(f"The signature {self._signatures[at].name!r} of {spec.name}"):
                raise obstacle

    def measure(self, spec: ArmSpec, lanes: Sequence[Trained]) -> list[list[float] | None]:
        """For each signature, its value on each lane."""
        compiled = self.compiled_for(spec, lanes[0].setting)
        rows = [
            compiled.measure(
                spec.trainer.lane(lane.setting, lane.seed),
                lane.weights,
                lane.diagnostics,
                self._context.data.examples(lane.seed, "validation"),
            )
            for lane in lanes
        ]
        return [
            None if at in compiled.obstacles else [row[at] for row in rows]
            for at in range(len(self._signatures))
        ]

    def checks(self, baseline: Arm, idea: Arm) -> list[CheckRecord]:
        on_idea, on_baseline = (self.measure(arm.spec, arm.lanes) for arm in (idea, baseline))
        obstacles = self.compiled_for(idea.spec, idea.setting).obstacles

        def note(at: int) -> str | None:
            if at in obstacles:
                return f"not measured: {describe(obstacles[at])}"
            return None if all(map(math.isfinite, on_idea[at] or ())) else _NOT_FINITE

        return [
            _judged(signature, on_idea[at], on_baseline[at], note(at))
            for at, signature in enumerate(self._signatures)
        ]


def _judged(
    signature: Signature, idea: list[float] | None, baseline: list[float] | None, note: str | None
) -> CheckRecord:
    check = CheckRecord(
        name=signature.name,
        low=signature.low,
        high=signature.high,
        per_seed=idea,
        baseline_per_seed=baseline,
        note=note,
    )
    if not check.bounded:
        return check
    # A seed that diverged says nothing about what a trained baseline does.
    trained = list(filter(math.isfinite, baseline or ()))
    return check.replace(
        confirmed=check.holds_on(idea), distinguishes=not check.holds_on(trained) if trained else None
    )


class LeakTest:
    """Finds a model that reads the future, on a track where that would be cheating."""

    def __init__(self, context: RunContext):
        self._context, self._checker = context, SignatureChecker(context, [_CAUSALITY])

    def before_training(self, spec: ArmSpec) -> float | None:
        if not self._context.plan.track.needs_causality:
            return None
        self._checker.require_measurable(spec)
        lane = spec.trainer.untrained(spec.space.start, self._context.plan.seeds[0])
        generator = np.random.default_rng(0)

        def shaken(leaf: np.ndarray) -> np.ndarray:
            """A gate that starts at zero would hide the leak behind it."""
            is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
            return (leaf + 0.05 * generator.normal(size=leaf.shape)).astype(leaf.dtype) if is_float else leaf

        weights = lane.weights._replace(params=jax.tree.map(shaken, lane.weights.params))
        return self._leak(spec, [Trained(lane.setting, lane.seed, weights, lane.diagnostics, math.nan)])

    def after_training(self, arm: Arm) -> float | None:
        """Tuning may have chosen another architecture than the one that was checked."""
        return self._leak(arm.spec, arm.lanes) if self._context.plan.track.needs_causality else None

    def _leak(self, spec: ArmSpec, lanes: Sequence[Trained]) -> float | None:
        """How strongly later inputs move earlier outputs, or None if they do not."""
        (effects,) = self._checker.measure(spec, lanes)
        if effects is None:
            raise InputError(f"{spec.name} does not run in float64, so its causality cannot be checked.")
        return max((effect for effect in effects if _CAUSALITY.excess(effect) > 0), default=None)
