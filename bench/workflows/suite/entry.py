"""`bench.run_suite`: one idea on several tracks, in this process."""

import inspect
from collections.abc import Iterator
from typing import Any

from bench.core.errors import unknown
from bench.core.idea import Idea
from bench.core.protocol import SUITE_SEEDS
from bench.experiment.plan import Named, Plan, make_plan
from bench.experiment.provenance import config_of
from bench.experiment.running import execute, run
from bench.report.failure import Failure, failure_from
from bench.report.record import Report
from bench.training.devices.placement import ask_for_one_device_per_core
from bench.workflows.suite.members import Suite, members, name_of
from bench.workflows.suite.record import SuiteReport
from bench.workflows.suite.summary import summarise


def run_suite(idea: Idea | Named, suite: Suite = "physics", **options: Any) -> SuiteReport:
    """Runs an idea on each track of a suite, and judges it on each and across them. Writes no report file.

    A track that fails is shown as failed, and the others still run.

    Args:
        suite: "physics", "memory", "all", or a list of tracks, each as `bench.run` takes it.
        options: Those of `bench.run`, for every track. `seeds` is 16 unless given.

    Raises:
        InputError: An argument is unusable. That shows before any track is trained.

    Example:
        >>> suite = bench.run_suite("mealy", "physics")
        >>> suite.practical_verdict, suite.reports["rollout"].curves()
    """
    known = [name for name in inspect.signature(run).parameters if name not in ("idea", "track")]
    for name in options:
        if name not in known:
            raise unknown("option of run_suite", name, known)
    progress, seeds = options.pop("progress", None), options.pop("seeds", SUITE_SEEDS)
    seeds = list(seeds) if isinstance(seeds, Iterator) else seeds  # every track reads them
    ask_for_one_device_per_core()  # before an idea's file can start JAX
    plans = {name: make_plan(idea, track, seeds=seeds, **options) for name, track in members(suite).items()}
    return summarise(name_of(suite), {name: _attempt(plan, progress) for name, plan in plans.items()})


def _attempt(plan: Plan, progress: bool | None) -> Report | Failure:
    try:
        return execute(plan, progress)
    except Exception as error:
        reason, message, details = failure_from(error)
        return Failure(
            idea=plan.idea.name,
            track=plan.track.name,
            reason=reason,
            message=message,
            details=details,
            config=config_of(plan),
        )
