"""Measures what one seed of an arm costs.

An experiment packs as many seeds into a call as suits the model's size and the memory, so its costs are not
comparable along a curve. One seed alone on one device means the same at every size.
"""

import time

import jax
import numpy as np

from bench.core.idea import Idea
from bench.core.types import Setting
from bench.experiment.backends.jax.backend import JaxPlan
from bench.training.data import Data
from bench.training.devices.memory import bytes_of
from bench.training.devices.placement import Placement, choose_placement
from bench.training.lane import Lane
from bench.training.programs import Programs
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer
from bench.workflows.scale.record import Cost

CHUNK_SECONDS, MOST_CHUNKS = 0.2, 8
ENOUGH_SECONDS = 4.0  # after which two chunks will do


def cost_of(plan: JaxPlan, idea: Idea, setting: Setting) -> Cost:
    """The cost of one seed, from a few training steps. It neither reads nor writes the result store.

    Raises:
        TooLarge: Before any data is made or any step is taken.
    """
    alone = Placement(choose_placement().local_devices[:1], lanes=1)
    with (
        numerics(matmul=plan.backend.matmul),
        Runtime(alone, cache=plan.cache, deterministic=plan.backend.deterministic) as runtime,
    ):
        data = Data(plan.backend.track, plan.backend.budget, runtime)
        data.require_room(seeds=1)
        trainer = Trainer(idea, plan.protocol, data, runtime)
        programs = trainer.programs(setting)
        for program in programs.prepare():
            program.memory_bytes()  # waits, since a compiler in the background would slow the timed steps
        programs.fit()
        try:
            step_s, step_cpu_s = _timed(programs, data, trainer.lane(setting, plan.seeds[0]))
        except Exception as error:
            programs.shrink_after(error)  # with one lane, this only explains an out-of-memory error
            raise
        return Cost(
            params=programs.parameters,
            flops=programs.batch_flops,
            step_s=step_s * programs.steps_per_batch,
            step_cpu_s=step_cpu_s * programs.steps_per_batch,
            memory_bytes=programs.memory_bytes,
            data_bytes=bytes_of((data.source, data.shapes("train"))),
        )


def _timed(programs: Programs, data: Data, lane: Lane) -> tuple[float, float]:
    """Seconds for a step in the fastest chunk: by the wall clock, and of all threads' CPU time."""
    placement, advance = programs.placement, programs.advance.ready()
    own = placement.stack([lane]), placement.stack([data.examples(int(lane.seed), "train")])
    progress = jax.block_until_ready(programs.start.ready()((data.source,), own))
    walls: list[float] = []
    cpus: list[float] = []
    count, spent = 1, 0.0
    while len(walls) < (2 if spent > ENOUGH_SECONDS else MOST_CHUNKS):
        span = placement.put(np.array([0, count], np.int32))
        wall, cpu = time.perf_counter(), time.process_time()
        jax.block_until_ready(advance((data.source, span), (*own, progress)))
        walls.append((time.perf_counter() - wall) / count)
        cpus.append((time.process_time() - cpu) / count)
        spent += count * walls[-1]
        count = min(max(1, int(CHUNK_SECONDS / min(walls))), programs.job.budget.steps)
    return min(walls), min(cpus)
