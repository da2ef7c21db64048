"""Measures an idea's signatures on its trained seeds, and on its controls."""

import functools
import math
from collections import ChainMap
from collections.abc import Mapping, Sequence

from bench.core.errors import blamed_on
from bench.core.signature import Signature, TooShort
from bench.core.types import Setting
from bench.experiment.backends.jax.arm import ModelArm, ModelSpec
from bench.experiment.backends.jax.context import RunContext
from bench.report.record import CheckRecord
from bench.signatures.compiled import CompiledSignatures, describe
from bench.training.programs import Programs
from bench.training.trainer import Trained

_NOT_FINITE = (
    "not finite on some seed: training diverged, or jacfwd disagrees with finite differences, "
    "as it does under stop_gradient or a straight-through estimator"
)


class SignatureChecker:
    """Holds the signatures of each architecture, so that they compile while the arms train."""

    def __init__(self, context: RunContext, signatures: Sequence[Signature]):
        self._context, self._signatures = context, signatures
        self._compiled: dict[Programs, CompiledSignatures] = {}
        self._on_arm = functools.cache(lambda arm: self.measure(arm.spec, arm.lanes))

    def compiled_for(self, spec: ModelSpec, setting: Setting) -> CompiledSignatures:
        programs = spec.trainer.programs(setting)
        if programs not in self._compiled:
            self._compiled[programs] = CompiledSignatures(
                self._signatures, programs, self._context.data, self._context.runtime
            )
        return self._compiled[programs]

    def require_measurable(self, spec: ModelSpec) -> None:
        for at, obstacle in self.compiled_for(spec, spec.space.start).obstacles.items():
            if isinstance(obstacle, TooShort):
                continue
            with blamed_on(f"The signature {self._signatures[at].name!r} of {spec.name}"):
                raise obstacle

    def measure(self, spec: ModelSpec, lanes: Sequence[Trained]) -> list[list[float] | None]:
        """Each signature's value on each run, or None for a signature that cannot be measured."""
        rows = [
            self.compiled_for(spec, lane.setting).measure(
                spec.trainer.lane(lane.setting, lane.seed),
                lane.weights,
                lane.diagnostics,
                self._context.data.examples(lane.seed, "validation"),
            )
            for lane in lanes
        ]
        obstacles = self._obstacles(spec, lanes)
        return [None if at in obstacles else [row[at] for row in rows] for at in range(len(self._signatures))]

    def _obstacles(self, spec: ModelSpec, lanes: Sequence[Trained]) -> Mapping[int, Exception]:
        return ChainMap(*(self.compiled_for(spec, lane.setting).obstacles for lane in lanes))

    def checks(
        self, idea: ModelArm, baseline: ModelArm, controls: Mapping[str, ModelArm]
    ) -> list[CheckRecord]:
        on_idea, on_baseline = self._on_arm(idea), self._on_arm(baseline)
        on_controls = {role: self._on_arm(arm) for role, arm in controls.items()}
        obstacles = self._obstacles(idea.spec, idea.lanes)

        def note(at: int) -> str | None:
            if at in obstacles:
                return f"not measured: {describe(obstacles[at])}"
            return None if all(map(math.isfinite, on_idea[at] or ())) else _NOT_FINITE

        return [
            judged(signature, on_idea[at], on_baseline[at]).replace(
                controls_per_seed={role: found for role, rows in on_controls.items() if (found := rows[at])},
                note=note(at),
            )
            for at, signature in enumerate(self._signatures)
        ]


def judged(signature: Signature, idea: list[float] | None, baseline: list[float] | None) -> CheckRecord:
    check = CheckRecord(
        name=signature.name, low=signature.low, high=signature.high, per_seed=idea, baseline_per_seed=baseline
    )
    if not check.bounded:
        return check
    # A seed that diverged says nothing about what a trained baseline does.
    trained = list(filter(math.isfinite, baseline or ()))
    return check.replace(
        confirmed=check.holds_on(idea), distinguishes=not check.holds_on(trained) if trained else None
    )
