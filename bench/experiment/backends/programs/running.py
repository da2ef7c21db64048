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
    """Tunes two training functions of any framework alike, on paired seeds, and judges the idea.

    Each takes `seed`, `lr` and any keys of `grid` by name, and returns its figures in a dict. Both may be
    commands instead, as for `pairedbench script`; the arguments from `against` to `retry` are for those.

    Args:
        select: The figure by which each seed picks its setting, from validation data. After `min:`, `max:`
            or `mean20:`, a function returns a list of values under the name.
        score: The figure on which the arms are compared, from test data.
        higher_is_better: The direction of `score`. It is needed unless the name tells, as a loss's does.
        select_higher_is_better: That of `select`. It is needed unless its name tells, or it is the
            score's metric on another split.
        lr: The ends of the range, `(1e-4, 1e-1)` unless given, or one rate that is not tuned.
        grid: For further hyperparameters, lists of values or ranges such as `{"low": 0, "high": 0.5}`. An
            arm gets those that it names.
        seeds: A count, a list, or "auto" to add seeds in rounds until the result is clear.
        trials: The settings that each seed of each arm tries. By default 6, and up to 12 with a grid.
        margin: The fraction of the baseline's score within which the arms count as equal.
        name: The idea's, in the report.
        callback: As for `bench.run`. A run's `select` is its validation score.

    Raises:
        InputError: An argument is unusable, or an arm fails at its first run.

    Example:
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
