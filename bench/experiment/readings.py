"""Takes a track's readings: figures that explain a score, such as the error at each step of a free run."""

import functools
import math
from collections.abc import Mapping

import jax
import numpy as np

from bench.core.model import Weights
from bench.core.types import PyTree
from bench.experiment.arm import Arm
from bench.experiment.context import RunContext
from bench.experiment.findings import Findings
from bench.experiment.references import Taken, readings_of
from bench.training.lane import Job, Lane
from bench.training.runtime import shapes_of


def readings_by_role(context: RunContext, findings: Findings) -> Mapping[str, Taken]:
    if context.plan.track.readings is None:
        return {}
    return {role: _of_arm(context, arm) for role, arm in findings.arms.items()}


def _of_arm(context: RunContext, arm: Arm) -> Taken:
    trainer, source = arm.spec.trainer, jax.device_get(context.data.source)
    calls = [
        (source, trainer.lane(arm.setting, lane.seed), context.data.examples(lane.seed, "test"), lane.weights)
        for lane in arm.lanes
    ]
    read = functools.partial(_of_lane, trainer.programs(arm.setting).job)
    program = context.runtime.compile(read, *shapes_of(calls[0])).ready()
    rows = [program(*call) for call in calls]
    return {
        name: np.stack(
            [
                row[name] if math.isfinite(score) else np.full(row[name].shape, np.nan)
                for row, score in zip(rows, arm.scores, strict=True)
            ]
        )
        for name in rows[0]
    }


def _of_lane(job: Job, source: PyTree, lane: Lane, examples: PyTree, weights: Weights) -> PyTree:
    predict = functools.partial(job.predictor(lane).predict, weights)
    return readings_of(job.track, predict, source, examples, job.budget.batch_size)
