"""Tells how long an experiment will take, where that is long. The clock changes nothing in it."""

import math
from collections.abc import Sequence

from bench.core.text import counted
from bench.experiment.backends.jax.arm import ModelSpec
from bench.experiment.backends.jax.context import RunContext

LONG_SECONDS = 120.0
_WORTH_TIMING = 2e12  # FLOPs in all; about a minute on two cores
_STEP_OVERHEAD = 2e6  # FLOPs that take as long as a step of the smallest model


def announce_duration(context: RunContext, specs: Sequence[ModelSpec]) -> None:
    """Estimates the duration from a few timed steps of each arm. A short experiment skips this."""
    plan, steps = context.plan, context.data.budget.steps
    settings = {spec: spec.tuner.reachable(spec.space)[0] for spec in specs}
    work = {spec: steps * spec.tuner.runs(spec.space, len(plan.seeds)) for spec in specs}
    flops = sum(
        work[spec] * (spec.trainer.programs(settings[spec]).batch_flops + _STEP_OVERHEAD) for spec in specs
    )
    if flops < _WORTH_TIMING:
        return
    seconds = sum(work[spec] * spec.trainer.step_seconds(settings[spec], plan.seeds) for spec in specs)
    if seconds >= LONG_SECONDS:
        budget = context.data.budget
        context.log.announce(
            f"This will take about {_in_words(seconds)}, less what is stored, and more with controls: each "
            f"run trains on {budget.n_train:,} examples for {counted(budget.epochs, 'epoch')}. To shorten "
            "it, lower protocol.epochs or protocol.n_train. protocol=quick only checks that it runs."
        )


def _in_words(seconds: float) -> str:
    return counted(math.ceil(seconds / 60), "minute") if seconds < 7200 else f"{seconds / 3600:.0f} hours"
