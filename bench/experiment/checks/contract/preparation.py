"""Rehearses what an experiment does before training, at its real sizes, and compiles almost nothing."""

import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from bench.core.errors import blamed_on
from bench.experiment.backends.jax.arm import prepare_arm
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.context import context_for
from bench.experiment.backends.jax.references import References
from bench.experiment.checks.leaks import LeakTest
from bench.experiment.checks.mechanism import SignatureChecker
from bench.experiment.progress import ProgressLog
from bench.training.devices.placement import Placement
from bench.training.runtime import Runtime


def prepare_run(plan: JaxPlan) -> None:
    """Raises any `InputError` that would stop the experiment before training."""
    with (
        blamed_on(plan.idea.name),
        context_for(replace(plan, cache=False), ProgressLog()) as eager,
        _LazyRuntime(eager.runtime.placement) as runtime,
    ):
        context = replace(eager, runtime=runtime)
        baseline, idea = (
            prepare_arm(context, "baseline", plan.baseline),
            prepare_arm(context, "idea", plan.idea),
        )
        if plan.idea.signatures:
            SignatureChecker(context, plan.idea.signatures).require_measurable(idea)
        References(context.data, runtime)
        for spec in (idea, baseline):
            LeakTest(context).require_measurable(spec)


class _LazyRuntime(Runtime):
    """Lowers each program, and compiles it only when asked for the memory that it needs."""

    def __init__(self, placement: Placement):
        super().__init__(placement, cache=False)
        self._compilers = _LazyExecutor()


class _LazyExecutor(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        return _LazyFuture(functools.partial(function, *args, **kwargs))


class _LazyFuture(Future):
    def __init__(self, work: Callable[[], Any]):
        super().__init__()
        self._work = functools.cache(work)

    def result(self, timeout: float | None = None) -> Any:
        return self._work()
