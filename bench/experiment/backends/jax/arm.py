"""An arm whose model the kit traces and trains."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from bench.core.idea import Idea
from bench.experiment.arm import Arm, ArmSpec
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.backends.jax.target import Target
from bench.experiment.tuning.space import space_for
from bench.training.trainer import Trained, Trainer


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelSpec(ArmSpec):
    trainer: Trainer
    target: Target | None = None  # with one, tuning aims at the cost of reaching it


ModelArm: TypeAlias = Arm[ModelSpec, Trained]


def prepare_arm(context: RunContext, role: str, idea: Idea, target: Target | None = None) -> ModelSpec:
    """Traces every architecture that tuning can reach, so that one that is faulty or too large fails now."""
    plan = context.plan
    spec = ModelSpec(
        role=role,
        name=idea.name,
        space=space_for(idea, plan.backend.sweep),
        tuner=plan.tuner_for(role, idea.name),
        higher_is_better=plan.backend.higher_is_better,
        trainer=context.trainer(idea),
        target=target,
    )
    settings = spec.tuner.reachable(spec.space)
    spec.trainer.programs(settings[0]).prepare()
    for setting in settings:
        spec.trainer.programs(setting).fit()
    return spec


def steps_to(target: Target, arm: ModelArm) -> list[float]:
    """Each seed's steps to the target, which are infinite where it never arrives or diverges."""
    return [math.inf if lane.seed in arm.diverged else target.steps_to_reach(lane) for lane in arm.lanes]
