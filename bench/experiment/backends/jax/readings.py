"""Takes a track's readings: metrics that explain a score, such as the error at each step of a free run."""

import functools
import math
from collections.abc import Mapping

import jax
import numpy as np

from bench.core.model import Weights
from bench.core.types import PyTree
from bench.experiment.arm import Findings
from bench.experiment.backends.jax.arm import ModelArm
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.backends.jax.references import Taken, readings_of
from bench.training.lane import Job, Lane
from bench.training.runtime import Program, shapes_of


def readings_by_role(context: RunContext, findings: Findings) -> Mapping[str, Taken]:
    return {role: _of_arm(context, arm) for role, arm in findings.arms.items()}


def _of_arm(context: RunContext, arm: ModelArm) -> Taken:
    trainer, source = arm.spec.trainer, jax.device_get(context.data.source)
    compiled, rows = dict[Job, Program](), []
    for lane in arm.lanes:
        job, examples = trainer.programs(lane.setting).job, context.data.examples(lane.seed, "test")
        call = source, trainer.lane(lane.setting, lane.seed), examples, lane.weights
        if job not in compiled:
            compiled[job] = context.runtime.compile(functools.partial(_of_lane, job), *shapes_of(call))
        rows.append(compiled[job].ready()(*call))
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
