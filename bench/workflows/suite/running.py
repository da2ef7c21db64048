"""`bench.run_suite`: one idea on several tracks, in this process."""

import inspect
from collections.abc import Iterator
from typing import Any

from bench.core.catalog import Named
from bench.core.errors import unknown
from bench.core.idea import Idea
from bench.core.protocol import SUITE_SEEDS
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.backends.jax.running import run
from bench.experiment.events import Callback, guarded
from bench.experiment.fingerprint.identity import config_of
from bench.experiment.steps import execute
from bench.report.failure import Failure
from bench.report.report import Report, record_of
from bench.workflows.suite.judging import judge_suite
from bench.workflows.suite.members import Suite, members, name_of
from bench.workflows.suite.report import SuiteReport


def run_suite(idea: Idea | Named, suite: Suite = "physics", **options: Any) -> SuiteReport:
    """Runs an idea on each track of a suite, and judges it on each track and across them.

    A track that fails is shown as failed, and the others still run. No report is saved until you call `save`.

    Args:
        idea: The idea, as `bench.run` takes it.
        suite: "physics", "memory", "hard", "all", or a list of tracks, each as `bench.run` takes it.
        **options: Further arguments of `bench.run`, for every track. `seeds` is 16 by default. A `callback`
            gets each track's events, under the track's name in `reports`.

    Raises:
        InputError: An argument is unusable. This is raised before any track is trained.

    Examples:
        >>> suite = bench.run_suite("mlp", ["dynamics"], baseline="mlp", protocol="quick", seeds=2)
        >>> suite.practical_verdict, suite.reports["dynamics"].practical_verdict
        ('inconclusive', 'inconclusive')
    """
    known = [name for name in inspect.signature(run).parameters if name not in ("idea", "track")]
    for name in options:
        if name not in known:
            raise unknown("option of run_suite", name, known)
    progress, seeds = options.pop("progress", None), options.pop("seeds", SUITE_SEEDS)
    callback = guarded(options.pop("callback", None))
    seeds = list(seeds) if isinstance(seeds, Iterator) else seeds  # every track reads them
    plans = {name: make_plan(idea, track, seeds=seeds, **options) for name, track in members(suite).items()}
    outcomes = {name: _attempt(name, plan, progress, callback) for name, plan in plans.items()}
    records = {name: record_of(each) if isinstance(each, Report) else each for name, each in outcomes.items()}
    return SuiteReport(judge_suite(name_of(suite), records).to_dict(), outcomes)


def _attempt(track: str, plan: JaxPlan, progress: bool | None, callback: Callback | None) -> Report | Failure:
    try:
        return execute(plan, progress, callback=callback, track=track)
    except Exception as error:
        return Failure.from_error(config_of(plan), error).replace(
            idea=plan.idea.name, track=plan.backend.track.name
        )
