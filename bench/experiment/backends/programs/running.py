"""`bench.run_external`: an experiment on two functions or commands, from its arguments to its report."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bench.core.protocol import SEEDS
from bench.experiment.backends.programs.backend import Program
from bench.experiment.backends.programs.request import make_plan
from bench.experiment.events import Callback, guarded
from bench.experiment.steps import execute
from bench.report.report import Report


def run_external(
    idea: Program,
    baseline: Program | None = None,
    *,
    select: str | None = None,
    score: str | None = None,
    higher_is_better: bool | None = None,
    select_higher_is_better: bool | None = None,
    lr: float | Sequence[float] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] | str = SEEDS,
    trials: int | None = None,
    margin: float | None = None,
    name: str | None = None,
    against: str | None = None,
    replace: Iterable[str] = (),
    figure: Mapping[str, str] | None = None,
    read: Iterable[str | os.PathLike[str]] = (),
    share: Iterable[str | os.PathLike[str]] = (),
    watch: Iterable[str | os.PathLike[str]] = (),
    ignore: Iterable[str | os.PathLike[str]] = (),
    jobs: int = 1,
    timeout: float | None = None,
    cache: bool = True,
    retry: bool = False,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> Report:
    """Tunes two training functions or commands equally, on paired seeds, and judges the idea.

    A function may use any framework. It takes `seed`, `lr` and any keys of `grid` by name, and returns its
    metrics in a dict. Commands are written as for `pairedbench script`. The arguments from `against` to
    `retry` apply only to commands.

    Args:
        idea: The function or command to test.
        baseline: The function or command to compare it with. With `against`, the default is the idea's.
        select: The validation metric by which each seed picks its setting. With a prefix `min:`, `max:` or
            `mean20:`, a function returns a list of values under the name.
        score: The test metric on which the arms are compared.
        higher_is_better: Whether a higher `score` is better. Needed unless its name tells, as `loss` does.
        select_higher_is_better: Whether a higher `select` is better. Needed unless its name tells, or it is
            the score's metric on another split.
        lr: The range of learning rates, by default `(1e-4, 1e-1)`, or one rate that is not tuned.
        grid: Further hyperparameters, each with a list of values or a range such as
            `{"low": 0, "high": 0.5}`. An arm gets those that it names.
        seeds: A count, a list, or "auto" to add seeds in rounds until the result is clear.
        trials: How many settings each seed of each arm tries. By default 6, and up to 12 with a grid.
        margin: The fraction of the baseline's score within which the arms count as equal.
        name: The idea's name in the report.
        against: A git revision at which the baseline runs, such as "HEAD".
        replace: Edits to each run's copy of a file, as in "train.py:1337={seed}".
        figure: Metrics by name, each with a regular expression whose one group is the number.
        read: Files that a run writes its metrics to, such as "{out}/metrics.json".
        share: Files or folders that are not copied, and that all runs may write to.
        watch: Further files or folders whose change invalidates stored runs.
        ignore: Files or folders whose change does not invalidate stored runs.
        jobs: How many runs execute at a time.
        timeout: The time limit of each run, in seconds.
        cache: Whether to use and keep stored runs.
        retry: Whether to repeat stored runs that failed.
        progress: Whether to show progress, as in `bench.run`.
        callback: A function that receives each event, as in `bench.run`. A run's validation score is its
            `select` metric.

    Raises:
        InputError: An argument is unusable, or an arm fails at its first run.

    Examples:
        >>> import math, random
        >>> def plain(seed, lr):
        ...     loss = 1 + math.log10(lr / 0.003) ** 2 + random.Random(seed).random()
        ...     return {"val_loss": loss, "test_loss": loss + 0.1}
        >>> def better(seed, lr):
        ...     return {name: 0.9 * loss for name, loss in plain(seed, lr).items()}
        >>> bench.run_external(better, plain, select="val_loss", score="test_loss").practical_verdict
        'helps'
    """
    plan = make_plan(
        idea,
        baseline,
        against=against,
        select=select,
        score=score,
        higher_is_better=higher_is_better,
        select_higher_is_better=select_higher_is_better,
        lr=lr,
        grid=grid,
        seeds=seeds,
        trials=trials,
        margin=margin,
        name=name,
        replace=replace,
        figure=figure,
        read=read,
        share=share,
        watch=watch,
        ignore=ignore,
        jobs=jobs,
        timeout=timeout,
        cache=cache,
        retry=retry,
    )
    return execute(plan, progress, callback=guarded(callback))
